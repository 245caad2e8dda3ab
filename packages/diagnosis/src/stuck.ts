// Everything that is stuck. Each cause is listed once: a pod's under the pod, and a workload's own under the workload.
import { claimSchema, volumeSchema } from '@podtender/contracts';
import { PODS } from '@podtender/kube';
import { migratorSchema, type Migrator } from '@podtender/migrations';
import type * as z from 'zod';
import { DISK_TROUBLE } from './causes/serving.ts';
import { cronJobSchema, currentJobs, explainCronJob, isOverdue } from './cron-jobs.ts';
import { heldBy, type Explanation, type Held } from './explanation.ts';
import type { Sources } from './finding.ts';
import { withNextHops } from './hops/follow.ts';
import { isNamespaced, KIND_NAMES, TYPES, WORKLOAD_KINDS, type Kind, type WorkloadKind } from './kinds.ts';
import { ListedWorkloads } from './listed-workloads.ts';
import { explainMigrator, migratorLooksHealthy } from './migrators.ts';
import { explainNamespace, namespaceSchema } from './namespaces.ts';
import { explainNode, isDraining } from './nodes.ts';
import {
  controllerOf,
  nodeSchema,
  podSchema,
  workloadSchema,
  type Metadata,
  type Pod,
  type Workload,
} from './objects.ts';
import { explainClaim, explainPod } from './pods.ts';
import { fewAtATime, seen } from './reader.ts';
import { claimLooksHealthy, looksHealthy, suspectUntil, workloadLooksHealthy } from './suspects.ts';
import { UnrunMigrators } from './unrun-migrators.ts';
import { explainVolume, volumeLooksHealthy } from './volumes.ts';
import { explainWorkload } from './workloads.ts';

export interface Search {
  /** By default, every namespaced kind, and the cluster-scoped kinds too when all namespaces are searched. */
  kinds?: Kind[] | undefined;
  labelSelector?: string | undefined;
  /** The only objects to look at, if those are known. It saves listing the rest. */
  only?: { kind: Kind; name: string }[] | undefined;
}

export interface StuckObjects {
  /** The stuck objects, longest stuck first. */
  items: Explanation[];
  /** Those that wait for something, and do not count as stuck yet. */
  waiting: Explanation[];
  held: Held;
  /** The metadata of the pods and workloads that were examined, by uid. */
  suspects: Map<string, Metadata>;
}

class Finder {
  readonly kinds: Kind[];

  constructor(
    private readonly sources: Sources,
    private readonly search: Search,
  ) {
    const inScope = (kind: Kind): boolean => isNamespaced(kind) || sources.reader.namespace === undefined;
    this.kinds = search.kinds ?? KIND_NAMES.filter(inScope);
  }

  /** The names to look at for this kind. Undefined for all. */
  #namesOf(kind: Kind): Set<string> | undefined {
    const { only } = this.search;
    if (!this.kinds.includes(kind)) return new Set();
    return only && new Set(only.flatMap((each) => (each.kind === kind ? each.name : [])));
  }

  async list<T>(kind: Kind, schema: z.ZodType<T>, keep: (item: T) => boolean): Promise<T[]> {
    const { reader } = this.sources;
    const [names, namespace] = [this.#namesOf(kind), isNamespaced(kind) ? reader.namespace : undefined];
    if (names) {
      const found = await fewAtATime([...names], (name) => reader.get(TYPES[kind], schema, { namespace, name }));
      return found.flatMap((each) => seen(each) ?? []).filter(keep);
    }
    return reader.listIfAllowed(TYPES[kind], schema, { namespace, labelSelector: this.search.labelSelector, keep });
  }

  /** The Migrators whose status shows trouble, or all of them if no runner keeps that status current. */
  migrators(): Promise<Migrator[]> {
    const isUnrun = this.sources.podtender.installed === false;
    return this.list('migrator', migratorSchema, (each) => isUnrun || !migratorLooksHealthy(each));
  }

  /** Tracks which healthy-looking Migrators may have a stale status. Undefined unless the search lists every pod. */
  unrunAmong(migrators: Migrator[]): UnrunMigrators | undefined {
    const seesAll = !this.#namesOf('pod') && !this.search.labelSelector;
    return seesAll && migrators.some(migratorLooksHealthy) ? new UnrunMigrators(migrators) : undefined;
  }

  async pods(unrun: UnrunMigrators | undefined): Promise<Pod[]> {
    const { reader, now, podtender } = this.sources;
    if (this.#namesOf('pod')) return this.list('pod', podSchema, (pod) => suspectUntil(pod) > now);
    // A pod whose disk has failed may look healthy.
    const warned = podtender.installed === false ? [] : await reader.allWarnings(DISK_TROUBLE);
    const uids = new Set(warned.map(({ uid }) => uid));
    const skip = (item: unknown): boolean => {
      unrun?.notePod(item);
      return looksHealthy(item, now, uids);
    };
    return reader.list(PODS, podSchema, {
      namespace: reader.namespace,
      labelSelector: this.search.labelSelector,
      skip,
    });
  }

  /** The unhealthy workloads, except a Deployment's ReplicaSets, a Migrator's Jobs, and a CronJob's superseded Jobs. */
  async workloads(kind: WorkloadKind): Promise<Workload[]> {
    const { reader } = this.sources;
    const ownerOf = ({ metadata }: Workload) => controllerOf(metadata);
    const isRun = (each: Workload): boolean => ownerOf(each)?.kind === 'CronJob';
    const found = await this.list(kind, workloadSchema, (each) => !workloadLooksHealthy(kind, each) || isRun(each));
    const runs =
      this.search.only && found.some(isRun)
        ? await reader.listIfAllowed(TYPES.job, workloadSchema, { namespace: reader.namespace, keep: isRun })
        : found;
    return found.filter((workload) => {
      const owner = ownerOf(workload);
      if (workloadLooksHealthy(kind, workload) || /^(Deployment|Migrator)$/.test(owner?.kind ?? '')) return false;
      const current = isRun(workload)
        ? currentJobs(runs.filter((each) => ownerOf(each)?.uid === owner?.uid))
        : [workload];
      return current.some(({ metadata }) => metadata.uid === workload.metadata.uid);
    });
  }

  async others(migrators: Migrator[]): Promise<Explanation[]> {
    const { now } = this.sources;
    const among = async <T>(
      kind: Kind,
      schema: z.ZodType<T>,
      keep: (item: T) => boolean,
      explain: (item: T, sources: Sources) => Promise<Explanation>,
    ): Promise<Explanation[]> => fewAtATime(await this.list(kind, schema, keep), (item) => explain(item, this.sources));
    const isDeleted = ({ metadata }: { metadata: Metadata }): boolean => metadata.deletionTimestamp !== undefined;
    const all = await Promise.all([
      among('cronjob', cronJobSchema, (each) => isOverdue(each, now) || isDeleted(each), explainCronJob),
      among('pvc', claimSchema, (each) => !claimLooksHealthy(each), explainClaim),
      fewAtATime(migrators, (each) => explainMigrator(each, this.sources, { withPods: !this.kinds.includes('pod') })),
      among('pv', volumeSchema, (each) => !volumeLooksHealthy(each), explainVolume),
      among('namespace', namespaceSchema, isDeleted, explainNamespace),
      among('node', nodeSchema, isDraining, explainNode),
    ]);
    return all.flat();
  }
}

export async function findStuck(sources: Sources, search: Search = {}): Promise<StuckObjects> {
  const finder = new Finder(sources, search);
  const listed = await finder.migrators();
  const unrun = finder.unrunAmong(listed);
  const pods = await finder.pods(unrun);
  const migrators = listed.filter((each) => !migratorLooksHealthy(each) || (unrun?.mayBeBehind(each) ?? true));
  const explained = await fewAtATime(pods, async (pod) => ({ pod, told: await explainPod(pod, sources) }));
  const workloads = new ListedWorkloads(explained, sources);
  const suspects = new Map(pods.map(({ metadata }) => [metadata.uid, metadata]));
  const ofKind = async (kind: WorkloadKind): Promise<Explanation[]> =>
    fewAtATime(await finder.workloads(kind), async (workload) => {
      suspects.set(workload.metadata.uid, workload.metadata);
      // A label selector may match a workload but not its pods, whose findings must then be reported with the workload.
      const hasPods =
        finder.kinds.includes('pod') && (!search.labelSelector || workloads.suspectsOf(kind, workload).length > 0);
      return hasPods ? workloads.ownTrouble(kind, workload) : explainWorkload(kind, workload, undefined, sources);
    });
  const others = await Promise.all([...WORKLOAD_KINDS.map(ofKind), finder.others(migrators)]);
  const unhealthy = [...explained.map(({ told }) => told), ...others.flat()].filter(
    ({ findings }) => findings.length > 0,
  );
  const all = await fewAtATime(unhealthy, (told) => withNextHops(told, sources));
  const order = ({ since, namespace, name }: Explanation): string => `${since ?? '~'} ${namespace} ${name}`;
  const items = all.filter(({ stuck }) => stuck).sort((a, b) => (order(a) < order(b) ? -1 : 1));
  const stuckUids = new Set(items.map(({ uid }) => uid));
  const held = heldBy(pods.filter(({ metadata }) => stuckUids.has(metadata.uid)));
  return { items, waiting: all.filter(({ stuck }) => !stuck), held, suspects };
}
