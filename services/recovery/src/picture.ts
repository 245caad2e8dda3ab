import { keyOf, type State } from '@podtender/contracts';
import { applicationIdOf, type Grouping } from './grouping.ts';
import { departed, isSame, memberOf, newsOf, requestsOf, type Evidence, type Member, type News } from './member.ts';
import type { Pod } from './pod.ts';
import type { Counted } from './summary.ts';

/** One application's pods. */
export interface Group {
  namespace: string;
  id: string;
  seats: Set<Seat>;
  /** The stored pages that are out of date. */
  changedPages: Set<number> | undefined;
}

export interface Seat extends Counted {
  group: Group;
  /** The page that it is stored on, once it has one. */
  page: number | undefined;
  /** False for a stored pod that the stream has not shown yet. */
  confirmed: boolean;
}

export interface Occasion {
  sequence: number;
  at: number;
}

export interface PictureOptions extends Grouping {
  keepFinished: number;
  maxDepartedPods: number;
  onNews(seat: Seat, news: News[], sequence: number): void;
}

const UNSEEN: Evidence = { inferred: true };

/** Every application's pods. What is stored, a replay and live changes all come in by the same idempotent path. */
export class Picture {
  readonly groups = new Map<string, Group>();
  /** The groups whose published state may be out of date. */
  readonly changed = new Set<Group>();
  readonly #seats = new Map<string, Seat>();
  readonly #departed = new Set<Seat>();

  constructor(private readonly options: PictureOptions) {}

  groupOf(namespace: string, id: string): Group {
    const key = keyOf({ namespace, name: id });
    let group = this.groups.get(key);
    if (!group) {
      this.groups.set(key, (group = { namespace, id, seats: new Set(), changedPages: undefined }));
      this.changed.add(group);
    }
    return group;
  }

  restore(group: Group, page: number, member: Member): void {
    // A crash while a pod moved between applications leaves it on two pages.
    const twin = this.#seats.get(member.uid);
    if (twin) this.#forget(twin);
    this.#seat({ member, requests: undefined, group, page, confirmed: false });
  }

  apply({ object, deleted, replaced, oversize }: State<Pod>, occasion: Occasion): void {
    if (replaced) this.depart(replaced.uid, replaced, occasion);
    const { uid } = object.metadata;
    const known = this.#seats.get(uid);
    if (known) known.confirmed = true;
    if (deleted && (known ? known.member.left : this.#hasExpired(occasion.at))) return;
    if (oversize) return deleted && this.depart(uid, deleted, occasion);
    const member = memberOf(object, known?.member, this.options);
    this.#place(object, known, deleted ? departed(member, deleted, occasion.at) : member, occasion);
  }

  depart(uid: string, evidence: Evidence | undefined, { at, sequence }: Occasion): void {
    const seat = this.#seats.get(uid);
    if (seat && !seat.member.left) this.update(seat, departed(seat.member, evidence ?? UNSEEN, at), sequence);
  }

  /** Only at the marker: a stored pod that the whole stream did not show has gone, unless it is no longer watched. */
  sweep(isWatched: (namespace: string) => boolean, occasion: Occasion): void {
    for (const [uid, seat] of this.#seats) {
      if (!isWatched(seat.group.namespace)) this.#forget(seat);
      else if (!seat.confirmed) this.depart(uid, undefined, occasion);
    }
  }

  /** Forgets the pods that left long ago, and the oldest beyond the bound. */
  expire(): void {
    const leftAt = ({ member }: Seat): number => member.left?.at ?? 0;
    for (const seat of this.#departed) if (this.#hasExpired(leftAt(seat))) this.#forget(seat);
    const excess = this.#departed.size - this.options.maxDepartedPods;
    if (excess <= 0) return;
    for (const seat of [...this.#departed].sort((a, b) => leftAt(a) - leftAt(b)).slice(0, excess)) this.#forget(seat);
  }

  update(seat: Seat, member: Member, sequence: number): void {
    if (isSame(seat.member, member) || this.#seats.get(member.uid) !== seat) return;
    this.options.onNews(seat, newsOf(seat.member, member), sequence);
    seat.member = member;
    if (member.left) this.#departed.add(seat);
    else this.#departed.delete(seat);
    this.#touch(seat);
  }

  #place(pod: Pod, known: Seat | undefined, member: Member, { sequence }: Occasion): void {
    const id = applicationIdOf(pod.metadata, this.options);
    const requests = requestsOf(pod);
    if (known?.group.id === id) {
      if (known.requests !== requests) this.changed.add(known.group);
      known.requests = requests;
      return this.update(known, member, sequence);
    }
    if (known) this.#forget(known);
    const seat = {
      member,
      requests,
      group: this.groupOf(pod.metadata.namespace, id),
      page: undefined,
      confirmed: true,
    };
    this.#seat(seat);
    this.#touch(seat);
    this.options.onNews(seat, newsOf(known?.member, member), sequence);
  }

  #hasExpired(leftAt: number): boolean {
    return leftAt < Date.now() - this.options.keepFinished;
  }

  #seat(seat: Seat): void {
    this.#seats.set(seat.member.uid, seat);
    seat.group.seats.add(seat);
    if (seat.member.left) this.#departed.add(seat);
  }

  #forget(seat: Seat): void {
    this.#seats.delete(seat.member.uid);
    seat.group.seats.delete(seat);
    this.#departed.delete(seat);
    this.#touch(seat);
  }

  #touch({ group, page }: Seat): void {
    this.changed.add(group);
    if (page !== undefined) (group.changedPages ??= new Set()).add(page);
  }
}
