import { keyOf, type State } from '@podtender/contracts';
import { applicationIdOf, type Grouping } from './grouping.ts';
import { departed, isSame, memberOf, newsOf, requestsOf, type Evidence, type Member, type News } from './member.ts';
import type { Pod } from './pod.ts';
import type { Counted } from './summary.ts';

/** One application's pods. */
export interface Group {
  namespace: string;
  id: string;
  pods: Set<TrackedPod>;
  /** The stored pages that are out of date. */
  changedPages: Set<number> | undefined;
}

export interface TrackedPod extends Counted {
  group: Group;
  /** The page that it is stored on, once it has one. */
  page: number | undefined;
  /** False for a stored pod that the stream has not shown yet. */
  confirmed: boolean;
}

export interface StreamPosition {
  sequence: number;
  at: number;
}

export interface IndexOptions extends Grouping {
  keepFinished: number;
  maxDepartedPods: number;
  onNews(tracked: TrackedPod, news: News[], sequence: number): void;
}

const UNSEEN: Evidence = { inferred: true };

/** Every application's pods. Stored state, replays and live changes are all applied by the same idempotent code. */
export class ApplicationIndex {
  readonly groups = new Map<string, Group>();
  /** The groups whose published state may be out of date. */
  readonly changed = new Set<Group>();
  readonly #pods = new Map<string, TrackedPod>();
  readonly #departed = new Set<TrackedPod>();

  constructor(private readonly options: IndexOptions) {}

  groupOf(namespace: string, id: string): Group {
    const key = keyOf({ namespace, name: id });
    let group = this.groups.get(key);
    if (!group) {
      this.groups.set(key, (group = { namespace, id, pods: new Set(), changedPages: undefined }));
      this.changed.add(group);
    }
    return group;
  }

  restore(group: Group, page: number, member: Member): void {
    // A crash while a pod moved between applications leaves it on two pages.
    const twin = this.#pods.get(member.uid);
    if (twin) this.#forget(twin);
    this.#track({ member, requests: undefined, group, page, confirmed: false });
  }

  apply({ object, deleted, replaced, oversize }: State<Pod>, position: StreamPosition): void {
    if (replaced) this.depart(replaced.uid, replaced, position);
    const { uid } = object.metadata;
    const known = this.#pods.get(uid);
    if (known) known.confirmed = true;
    if (deleted && (known ? known.member.left : this.#hasExpired(position.at))) return;
    if (oversize) return deleted && this.depart(uid, deleted, position);
    const member = memberOf(object, known?.member, this.options);
    this.#place(object, known, deleted ? departed(member, deleted, position.at) : member, position);
  }

  depart(uid: string, evidence: Evidence | undefined, { at, sequence }: StreamPosition): void {
    const tracked = this.#pods.get(uid);
    if (tracked && !tracked.member.left)
      this.update(tracked, departed(tracked.member, evidence ?? UNSEEN, at), sequence);
  }

  /** Marks a pod whose message is too large or unreadable. It keeps its state until the bus shows it or its absence. */
  doubt(uid: string): void {
    const tracked = this.#pods.get(uid);
    if (tracked) tracked.confirmed = false;
  }

  /** Marks as departed the pods that a full replay did not show, and forgets unwatched ones. Needs a fresh view. */
  dropMissing(
    view: { covers(namespace: string): boolean; unknown: ReadonlyMap<string, string> },
    position: StreamPosition,
  ): void {
    for (const [uid, tracked] of this.#pods) {
      const { namespace } = tracked.group;
      if (!view.covers(namespace)) this.#forget(tracked);
      else if (!tracked.confirmed && !view.unknown.has(keyOf({ namespace, name: tracked.member.name })))
        this.depart(uid, undefined, position);
    }
  }

  /** Forgets the pods that departed over `keepFinished` ago, and the oldest ones beyond `maxDepartedPods`. */
  expire(): void {
    const leftAt = ({ member }: TrackedPod): number => member.left?.at ?? 0;
    for (const tracked of this.#departed) if (this.#hasExpired(leftAt(tracked))) this.#forget(tracked);
    const excess = this.#departed.size - this.options.maxDepartedPods;
    if (excess <= 0) return;
    for (const tracked of [...this.#departed].sort((a, b) => leftAt(a) - leftAt(b)).slice(0, excess))
      this.#forget(tracked);
  }

  update(tracked: TrackedPod, member: Member, sequence: number): void {
    if (isSame(tracked.member, member) || this.#pods.get(member.uid) !== tracked) return;
    this.options.onNews(tracked, newsOf(tracked.member, member), sequence);
    tracked.member = member;
    if (member.left) this.#departed.add(tracked);
    else this.#departed.delete(tracked);
    this.#touch(tracked);
  }

  #place(pod: Pod, known: TrackedPod | undefined, member: Member, { sequence }: StreamPosition): void {
    const id = applicationIdOf(pod.metadata, this.options);
    const requests = requestsOf(pod);
    if (known?.group.id === id) {
      if (known.requests !== requests) this.changed.add(known.group);
      known.requests = requests;
      return this.update(known, member, sequence);
    }
    if (known) this.#forget(known);
    const tracked = {
      member,
      requests,
      group: this.groupOf(pod.metadata.namespace, id),
      page: undefined,
      confirmed: true,
    };
    this.#track(tracked);
    this.#touch(tracked);
    this.options.onNews(tracked, newsOf(known?.member, member), sequence);
  }

  #hasExpired(leftAt: number): boolean {
    return leftAt < Date.now() - this.options.keepFinished;
  }

  #track(tracked: TrackedPod): void {
    this.#pods.set(tracked.member.uid, tracked);
    tracked.group.pods.add(tracked);
    if (tracked.member.left) this.#departed.add(tracked);
  }

  #forget(tracked: TrackedPod): void {
    this.#pods.delete(tracked.member.uid);
    tracked.group.pods.delete(tracked);
    this.#departed.delete(tracked);
    this.#touch(tracked);
  }

  #touch({ group, page }: TrackedPod): void {
    this.changed.add(group);
    if (page !== undefined) (group.changedPages ??= new Set()).add(page);
  }
}
