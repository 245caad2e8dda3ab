// The views of the cluster, reduced to their suspects and sorted by namespace and group.
import { untilAborted } from '@podtender/async';
import { kubeObjectSchema, nameOf, type KubeObject } from '@podtender/contracts';
import { isNamespaced, resourceOf, TYPES, type Kind } from '@podtender/diagnosis';
import type { Change, Manager, Source, View } from '@podtender/runtime';
import type { Settings } from './config.ts';
import { suspectOf, unknownSuspect, WATCHED_KINDS, type Suspect } from './suspects.ts';

export const READS: string[] = WATCHED_KINDS.map((kind) => resourceOf(TYPES[kind]));

export interface TrackedSuspect extends Suspect {
  /** Since when it has been in its state, in milliseconds since 1970. */
  since: number;
}

/** By group, and then by KIND/NAME. */
export type Groups = ReadonlyMap<string, ReadonlyMap<string, TrackedSuspect>>;

/** A change to an object of these kinds may change another object's cause. */
const DEPENDED_ON: Kind[] = ['pvc', 'migrator', 'job'];

function touchedBy(kind: Kind, object: KubeObject | undefined): string[] {
  const { uid = '', ownerReferences = [] } = object?.metadata ?? {};
  return DEPENDED_ON.includes(kind) ? [kind, uid, ...ownerReferences.map((owner) => owner.uid)] : [];
}

/** Uses the message's publish time, so that a new leader does not restart the wait before opening an incident. */
function seenAt(message: Change<KubeObject, Suspect>['message']): number {
  return Math.min(Date.now(), message?.time() ?? Infinity);
}

export interface SuspectListener {
  /** `touched` has the changed object's kind, its uid and its owner's, if others may depend on it. */
  (scope: string, touched: string[]): void;
}

export class SuspectIndex {
  readonly #scopes = new Map<string, Map<string, Map<string, TrackedSuspect>>>();
  readonly #groupOf = new Map<string, string>();
  readonly #views: View<KubeObject, Suspect>[];
  readonly #listeners = new Set<SuspectListener>();

  constructor(private readonly manager: Manager<Settings>) {
    const kinds = WATCHED_KINDS.filter((kind) => isNamespaced(kind) || manager.settings.namespaces.length === 0);
    this.#views = kinds.map((kind) =>
      manager.view<KubeObject, Suspect>({
        resource: resourceOf(TYPES[kind]),
        schema: kubeObjectSchema,
        select: (object) => suspectOf(kind, object),
        onChange: (change) => this.#apply(kind, change),
      }),
    );
  }

  /** Why the index may be incomplete; undefined when it is up to date. */
  whyStale(): string | undefined {
    return this.#views.map((view) => (view.isUnused ? undefined : view.whyStale())).find(Boolean);
  }

  /** The namespaces that have suspects. The empty name stands for cluster-scoped kinds. */
  get scopes(): string[] {
    return [...this.#scopes.keys()];
  }

  groupsIn(scope: string): Groups {
    return this.#scopes.get(scope) ?? new Map<string, Map<string, TrackedSuspect>>();
  }

  /** Queues a scope shortly after each change in it, so that a burst causes one reconcile. */
  source(pauseMs: number, onTouch: SuspectListener): Source<string> {
    return {
      whyStale: () => this.whyStale(),
      run: async (controller, signal) => {
        const listener: SuspectListener = (scope, touched) => {
          onTouch(scope, touched);
          controller.addAfter(scope, pauseMs);
        };
        this.#listeners.add(listener);
        await untilAborted(signal);
        this.#listeners.delete(listener);
      },
    };
  }

  #apply(kind: Kind, { key, after, state, message, unknown }: Change<KubeObject, Suspect>): void {
    const named = nameOf(key);
    const { namespace: scope = '', name } = named;
    const { namespaces } = this.manager.settings;
    if (namespaces.length > 0 && !namespaces.includes(scope)) return;
    const suspect = after ?? (unknown ? unknownSuspect(kind, named) : undefined);
    const before = this.#remove(scope, `${kind}/${name}`);
    if (suspect) this.#add({ ...suspect, since: before?.state === suspect.state ? before.since : seenAt(message) });
    const touched = touchedBy(kind, state?.object);
    const isNews = Boolean(before ?? suspect) || (touched.length > 0 && this.#scopes.has(scope));
    if (isNews) for (const listener of this.#listeners) listener(scope, touched);
  }

  #add(suspect: TrackedSuspect): void {
    const { kind, namespace, name, group } = suspect;
    const groups = this.#scopes.get(namespace) ?? new Map<string, Map<string, TrackedSuspect>>();
    const members = groups.get(group) ?? new Map<string, TrackedSuspect>();
    this.#scopes.set(namespace, groups.set(group, members.set(`${kind}/${name}`, suspect)));
    this.#groupOf.set(`${namespace} ${kind}/${name}`, group);
  }

  #remove(scope: string, label: string): TrackedSuspect | undefined {
    const group = this.#groupOf.get(`${scope} ${label}`);
    if (group === undefined) return undefined;
    const groups = this.#scopes.get(scope);
    const members = groups?.get(group);
    const before = members?.get(label);
    this.#groupOf.delete(`${scope} ${label}`);
    members?.delete(label);
    if (members?.size === 0) groups?.delete(group);
    if (groups?.size === 0) this.#scopes.delete(scope);
    return before;
  }
}
