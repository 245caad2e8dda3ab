import { messageOf } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import { EVENTS, isApiError, listAll, pathOf, type Kube, type ResourceType } from '@podtender/kube';
import { readSituation, type Situation } from '@podtender/migrations';
import type * as z from 'zod';
import { claimsOf, eventSchema, podSchema, TYPES, type KubeEvent, type Pod } from './objects.ts';

/** A read that was refused or failed. It is no absence. */
export const UNSEEN = Symbol('unseen');

export interface Listing<T> {
  namespace: string | undefined;
  labelSelector?: string;
  fieldSelector?: string;
  /** What is not kept takes no memory. */
  keep?: (item: T) => boolean;
}

/** Gives the same promise for the same key. */
export function once<T>(compute: (key: string) => Promise<T>): (key: string) => Promise<T> {
  const known = new Map<string, Promise<T>>();
  return (key) => {
    const found = known.get(key) ?? compute(key);
    known.set(key, found);
    return found;
  };
}

/** The API server with the user's rights. It only reads, and notes what it could not, so that the rest is still told. */
export class ClusterReader {
  readonly gaps = new Set<string>();
  readonly #read = once((path) => this.kube.send({ path, signal: this.signal }));
  readonly #migrations = once((key) => {
    const [namespace, ...name] = key.split('/');
    return this.attempt('migrators and their Jobs', () =>
      readSituation(this.kube, { namespace, name: name.join('/') }, this.signal),
    );
  });
  readonly podsWithClaims: (namespace: string) => Promise<Pod[]> = once((namespace) =>
    this.listIfAllowed(TYPES.pod, podSchema, { namespace, keep: (pod) => claimsOf(pod).length > 0 }),
  );
  readonly #warnings = once(async () => {
    const byUid = new Map<string | undefined, KubeEvent[]>();
    const listing = { namespace: this.namespace, fieldSelector: 'type=Warning' };
    for (const event of await this.listIfAllowed(EVENTS, eventSchema, listing)) {
      byUid.set(event.uid, [...(byUid.get(event.uid) ?? []), event]);
    }
    return byUid;
  });

  constructor(
    readonly kube: Kube,
    /** Undefined for all. */
    readonly namespace: string | undefined,
    readonly signal: AbortSignal,
  ) {}

  async attempt<T>(what: string, read: () => Promise<T>): Promise<T | typeof UNSEEN> {
    try {
      return await read();
    } catch (error) {
      this.signal.throwIfAborted();
      const why = isApiError(error, 403) ? `you may not read ${what}` : `cannot read ${what}: ${messageOf(error)}`;
      this.gaps.add(why);
      return UNSEEN;
    }
  }

  /** Undefined when there is no such object. */
  get<T>(
    type: ResourceType,
    schema: z.ZodType<T>,
    { namespace, name }: { namespace?: string; name: string },
  ): Promise<T | undefined | typeof UNSEEN> {
    return this.attempt(type.plural, async () => {
      try {
        return schema.parse(JSON.parse(await this.#read(pathOf(type, namespace, name))));
      } catch (error) {
        if (isApiError(error, 404)) return undefined;
        throw error;
      }
    });
  }

  list<T>(type: ResourceType, schema: z.ZodType<T>, { namespace, keep, ...selectors }: Listing<T>): Promise<T[]> {
    const select = (item: unknown): T | undefined => {
      const { data, error } = schema.safeParse(item);
      if (error) return void this.gaps.add(`some ${type.plural} are not as expected: ${firstIssue(error)}`);
      return (keep?.(data) ?? true) ? data : undefined;
    };
    return listAll(this.kube, { path: pathOf(type, namespace), ...selectors }, select, this.signal);
  }

  async listIfAllowed<T>(type: ResourceType, schema: z.ZodType<T>, listing: Listing<T>): Promise<T[]> {
    const found = await this.attempt(type.plural, () => this.list(type, schema, listing));
    return found === UNSEEN ? [] : found;
  }

  /** Undefined when there is no such Migrator. */
  migration(namespace: string, name: string): Promise<Situation | undefined | typeof UNSEEN> {
    return this.#migrations(`${namespace}/${name}`);
  }

  /** An object's latest Warning with one of these reasons, about this container if one is named. */
  async warning({ uid }: { uid: string }, reasons: RegExp, container?: string): Promise<KubeEvent | undefined> {
    const events = (await this.#warnings('')).get(uid) ?? [];
    const fits = ({ reason, fieldPath }: KubeEvent): boolean =>
      reasons.test(reason) && (container === undefined || fieldPath?.endsWith(`{${container}}`) === true);
    return events
      .filter(fits)
      .sort((a, b) => Date.parse(a.time) - Date.parse(b.time))
      .at(-1);
  }
}
