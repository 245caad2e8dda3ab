import { messageOf } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import {
  discover,
  EVENTS,
  isApiError,
  listAll,
  pathOf,
  PODS,
  unless,
  type Kube,
  type ResourceType,
} from '@podtender/kube';
import { readSnapshot, type Snapshot } from '@podtender/migrations';
import * as z from 'zod';
import { claimsOf, eventSchema, isAbout, podSchema, type KubeEvent, type Pod } from './objects.ts';
import { once, seen, UNSEEN, type Listing, type Named, type Reader } from './reader.ts';

const volumesSchema = z.object({ spec: podSchema.shape.spec.pick({ volumes: true }).strip() });

function hasNoClaim(pod: unknown): boolean {
  const volumes = volumesSchema.safeParse(pod).data?.spec.volumes;
  return volumes?.every(({ persistentVolumeClaim, ephemeral }) => !persistentVolumeClaim && !ephemeral) ?? false;
}

/** The times are in whole seconds, and within one the version tells. */
function inOrder(events: KubeEvent[]): KubeEvent[] {
  return events.sort(
    (a, b) => Date.parse(a.time) - Date.parse(b.time) || Number(a.resourceVersion) - Number(b.resourceVersion),
  );
}

/** The API server, for one inquiry. It only reads, each object once, and notes what it could not, so that the rest is still told. */
export class ApiReader implements Reader {
  readonly gaps = new Set<string>();
  /** A gap that was no refusal, so that asking again may give another answer. */
  failure: string | undefined;
  readonly #read = once((path) => unless(this.kube.send({ path, signal: this.signal }), 404));
  readonly #migrations = once((key) => {
    const [namespace, ...name] = key.split('/');
    return this.attempt('migrators and their Jobs', () =>
      readSnapshot(this.kube, { namespace, name: name.join('/') }, this.signal, { cached: true }),
    );
  });
  readonly podsWithClaims: (namespace: string) => Promise<Pod[]> = once((namespace) =>
    this.listIfAllowed(PODS, podSchema, { namespace, skip: hasNoClaim, keep: (pod) => claimsOf(pod).length > 0 }),
  );
  readonly #warnings = once(async () => {
    const byUid = new Map<string | undefined, KubeEvent[]>();
    const listing = { namespace: this.namespace, fieldSelector: 'type=Warning' };
    for (const event of await this.listIfAllowed(EVENTS, eventSchema, listing)) {
      byUid.set(event.uid, [...(byUid.get(event.uid) ?? []), event]);
    }
    return byUid;
  });
  readonly #events = once(async (key) => {
    const [namespace, uid = ''] = key.split('/');
    const listing = { namespace: namespace || undefined, fieldSelector: `involvedObject.uid=${uid}` };
    return inOrder(await this.listIfAllowed(EVENTS, eventSchema, listing));
  });

  constructor(
    readonly kube: Kube,
    readonly namespace: string | undefined,
    readonly signal: AbortSignal,
  ) {}

  async attempt<T>(what: string, read: () => Promise<T>): Promise<T | typeof UNSEEN> {
    try {
      return await read();
    } catch (error) {
      this.signal.throwIfAborted();
      const refused = isApiError(error, 403);
      const why = refused ? `you may not read ${what}` : `cannot read ${what}: ${messageOf(error)}`;
      this.gaps.add(why);
      if (!refused && !(error instanceof z.ZodError)) this.failure = why;
      return UNSEEN;
    }
  }

  async require<T>(type: ResourceType, schema: z.ZodType<T>, { namespace, name }: Named): Promise<T | undefined> {
    const text = await this.#read(pathOf(type, namespace, name));
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  }

  get<T>(type: ResourceType, schema: z.ZodType<T>, named: Named): Promise<T | undefined | typeof UNSEEN> {
    return this.attempt(type.plural, () => this.require(type, schema, named));
  }

  /** A kind that the cluster does not have has no objects. */
  async list<T>(type: ResourceType, schema: z.ZodType<T>, listing: Listing<T>): Promise<T[]> {
    const { namespace, skip, keep, ...selectors } = listing;
    const select = (item: unknown): T | undefined => {
      if (skip?.(item)) return undefined;
      const { data, error } = schema.safeParse(item);
      if (error) return void this.gaps.add(`some ${type.plural} are not as expected: ${firstIssue(error)}`);
      return (keep?.(data) ?? true) ? data : undefined;
    };
    const collection = { path: pathOf(type, namespace), ...selectors };
    return (await unless(listAll(this.kube, collection, select, this.signal), 404)) ?? [];
  }

  async listIfAllowed<T>(type: ResourceType, schema: z.ZodType<T>, listing: Listing<T>): Promise<T[]> {
    return seen(await this.attempt(type.plural, () => this.list(type, schema, listing))) ?? [];
  }

  async typeOf(resource: string): Promise<ResourceType | undefined> {
    return seen(await this.attempt(resource, () => discover(this.kube, resource, this.signal)));
  }

  migration(namespace: string, name: string): Promise<Snapshot | undefined | typeof UNSEEN> {
    return this.#migrations(`${namespace}/${name}`);
  }

  async warning({ uid }: { uid: string }, reasons: RegExp, container?: string): Promise<KubeEvent | undefined> {
    const events = (await this.#warnings('')).get(uid) ?? [];
    const fits = (event: KubeEvent): boolean =>
      reasons.test(event.reason) && (container === undefined || isAbout(event, container));
    return inOrder(events.filter(fits)).at(-1);
  }

  events({ namespace, uid }: { namespace: string; uid: string }): Promise<KubeEvent[]> {
    return this.#events(`${namespace}/${uid}`);
  }
}
