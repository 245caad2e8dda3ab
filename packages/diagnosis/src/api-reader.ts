import { messageOf } from '@podtender/async';
import { firstIssue } from '@podtender/contracts';
import {
  discover,
  discoverKind,
  EVENTS,
  isApiError,
  pathOf,
  PODS,
  readingOnce,
  sharingLists,
  unless,
  type Kube,
  type KubeReads,
  type ResourceType,
} from '@podtender/kube';
import { MIGRATION_POD, MIGRATOR_TYPE, readSnapshot, type Snapshot } from '@podtender/migrations';
import * as z from 'zod';
import { claimsOf, eventSchema, isAbout, podSchema, type KubeEvent, type Pod } from './objects.ts';
import {
  once,
  seen,
  UNSEEN,
  type ContainerLog,
  type Listing,
  type Named,
  type Reader,
  type Subject,
} from './reader.ts';

const volumesSchema = z.object({ spec: podSchema.shape.spec.pick({ volumes: true }).strip() });

/** With more Migrators than this in a namespace, lists that are the same for each Migrator are read once and shared. */
const FEW_MIGRATORS = 4;
const LOG_LINES = 10;
const MAX_LINE = 300;
const MAX_LOG_BYTES = 1_000_000;

function hasNoClaim(pod: unknown): boolean {
  const volumes = volumesSchema.safeParse(pod).data?.spec.volumes;
  return volumes?.every(({ persistentVolumeClaim, ephemeral }) => !persistentVolumeClaim && !ephemeral) ?? false;
}

/** Times are in whole seconds, so the resourceVersion breaks ties. */
function inOrder(events: KubeEvent[]): KubeEvent[] {
  return events.sort(
    (a, b) => Date.parse(a.time) - Date.parse(b.time) || Number(a.resourceVersion) - Number(b.resourceVersion),
  );
}

export interface ApiReaderOptions {
  /** Where objects come from, if not straight from the API server. */
  reads?: KubeReads;
  /** Reads Events per object instead of per namespace, for a diagnosis of only a few objects. */
  isNarrow?: boolean;
  /** The logs that earlier diagnoses have read, by container and run. */
  logs?: Map<string, Promise<string | undefined>>;
}

/**
 * Reads from the API server for one diagnosis, each object only once. Failed reads are noted in `gaps`, so that the
 * rest can still be reported.
 */
export class ApiReader implements Reader {
  readonly gaps = new Set<string>();
  /** A read failed for another reason than RBAC, so a retry may succeed. */
  failure: string | undefined;
  readonly #reads: KubeReads;
  readonly #logs: NonNullable<ApiReaderOptions['logs']>;
  readonly #sharedReads: KubeReads;
  readonly #migratorsRead = new Map<string, number>();
  readonly #migrations = once((key) => {
    const [namespace = '', ...name] = key.split('/');
    const count = (this.#migratorsRead.get(namespace) ?? 0) + 1;
    this.#migratorsRead.set(namespace, count);
    const many = count > FEW_MIGRATORS;
    const reads = many ? this.#sharedReads : (this.options.reads ?? this.kube);
    return this.attempt('migrators and their Jobs', () =>
      readSnapshot(reads, { namespace, name: name.join('/') }, this.signal, { cached: true, many }),
    );
  });
  readonly podsWithClaims: (namespace: string) => Promise<Pod[]> = once((namespace) =>
    this.listIfAllowed(PODS, podSchema, { namespace, skip: hasNoClaim, keep: (pod) => claimsOf(pod).length > 0 }),
  );
  readonly #warnings = once(async (namespace) => {
    const byUid = new Map<string | undefined, KubeEvent[]>();
    const listing = { namespace: namespace || undefined, fieldSelector: 'type=Warning' };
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
    private readonly options: ApiReaderOptions = {},
  ) {
    this.#reads = readingOnce(options.reads ?? kube);
    this.#sharedReads = sharingLists(
      options.reads ?? kube,
      ({ path, labelSelector }) => labelSelector === MIGRATION_POD || path.endsWith('/cronjobs'),
    );
    this.#logs = options.logs ?? new Map<string, Promise<string | undefined>>();
  }

  async attempt<T>(what: string, read: () => Promise<T>): Promise<T | typeof UNSEEN> {
    try {
      return await read();
    } catch (error) {
      this.signal.throwIfAborted();
      const refused = isApiError(error, 403);
      const why = refused ? `you may not read ${what}` : `cannot read ${what}: ${messageOf(error)}`;
      this.gaps.add(why);
      // A failed log read is no reason to retry: logs come from the node, which may be down for a long time.
      if (!refused && !(error instanceof z.ZodError) && what !== 'logs') this.failure = why;
      return UNSEEN;
    }
  }

  require<T>(type: ResourceType, schema: z.ZodType<T>, { namespace, name }: Named): Promise<T | undefined> {
    return this.#reads.get(pathOf(type, namespace, name), schema, this.signal);
  }

  get<T>(type: ResourceType, schema: z.ZodType<T>, named: Named): Promise<T | undefined | typeof UNSEEN> {
    return this.attempt(type.plural, () => this.require(type, schema, named));
  }

  async list<T>(type: ResourceType, schema: z.ZodType<T>, listing: Listing<T>): Promise<T[]> {
    const { namespace, skip, keep, ...selectors } = listing;
    const select = (item: unknown): T | undefined => {
      if (skip?.(item)) return undefined;
      const { data, error } = schema.safeParse(item);
      if (error) return void this.gaps.add(`some ${type.plural} are not as expected: ${firstIssue(error)}`);
      return (keep?.(data) ?? true) ? data : undefined;
    };
    const all = this.#reads.list({ path: pathOf(type, namespace), ...selectors }, select, this.signal);
    // A 404 for Migrators means that the CRD is missing. For a built-in kind it means that this is no API server.
    return type === MIGRATOR_TYPE ? ((await unless(all, 404)) ?? []) : all;
  }

  async listIfAllowed<T>(type: ResourceType, schema: z.ZodType<T>, listing: Listing<T>): Promise<T[]> {
    return seen(await this.attempt(type.plural, () => this.list(type, schema, listing))) ?? [];
  }

  async typeOf(resource: string): Promise<ResourceType | undefined> {
    return seen(await this.attempt(resource, () => discover(this.#reads, resource, this.signal)));
  }

  async typeOfKind(apiVersion: string, kind: string): Promise<ResourceType | undefined> {
    return seen(await this.attempt(apiVersion, () => discoverKind(this.#reads, apiVersion, kind, this.signal)));
  }

  migration(namespace: string, name: string): Promise<Snapshot | undefined | typeof UNSEEN> {
    return this.#migrations(`${namespace}/${name}`);
  }

  async warnings({ namespace = '', uid }: Subject, reasons: RegExp, container?: string): Promise<KubeEvent[]> {
    const events = this.options.isNarrow
      ? (await this.events({ namespace, uid })).filter(({ type }) => type === 'Warning')
      : ((await this.#warnings(this.namespace ? namespace || this.namespace : '')).get(uid) ?? []);
    const fits = (event: KubeEvent): boolean =>
      reasons.test(event.reason) && (container === undefined || isAbout(event, container));
    return inOrder(events.filter(fits));
  }

  async warning(object: Subject, reasons: RegExp, container?: string): Promise<KubeEvent | undefined> {
    return (await this.warnings(object, reasons, container)).at(-1);
  }

  async allWarnings(reasons: RegExp): Promise<KubeEvent[]> {
    return [...(await this.#warnings(this.namespace ?? '')).values()]
      .flat()
      .filter(({ reason }) => reasons.test(reason));
  }

  events({ namespace = '', uid }: Subject): Promise<KubeEvent[]> {
    return this.#events(`${namespace}/${uid}`);
  }

  async log({ namespace, pod, container, previous = false, run = '' }: ContainerLog): Promise<string[] | undefined> {
    const path = `${pathOf(PODS, namespace, pod)}/log`;
    const query = { container, previous: String(previous), tailLines: LOG_LINES, limitBytes: MAX_LOG_BYTES };
    const key = `${path} ${container} ${run}`;
    // 400: the container has not run, or its log is gone.
    const reading = this.#logs.get(key) ?? unless(this.kube.send({ path, query, signal: this.signal }), 400, 404);
    this.#logs.set(key, reading);
    const text = await this.attempt('logs', () => reading);
    // When the kubelet has lost a log, it returns an error message as the log's text.
    if (text === UNSEEN || !text?.trim() || text.startsWith('unable to retrieve container logs')) return undefined;
    const lines = text.trimEnd().split(/\r?\n/).slice(-LOG_LINES);
    return lines.map((line) => (line.length > MAX_LINE ? `${line.slice(0, MAX_LINE)}…` : line));
  }
}
