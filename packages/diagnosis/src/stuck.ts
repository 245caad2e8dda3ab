// Everything that is stuck. Each cause is listed where it is: a pod speaks for itself, and its workload for what is its own.
import { claimSchema, volumeSchema } from '@podtender/contracts';
import { PODS } from '@podtender/kube';
import { migratorSchema } from '@podtender/migrations';
import type * as z from 'zod';
import { cronJobSchema, currentJobs, explainCronJob, isOverdue } from './cron-jobs.ts';
import { heldBy, type Explanation, type Held } from './explanation.ts';
import type { Sources } from './finding.ts';
import { isNamespaced, KIND_NAMES, TYPES, WORKLOAD_KINDS, type Kind, type WorkloadKind } from './kinds.ts';
import { ListedWorkloads } from './listed-workloads.ts';
import { explainMigrator, migratorLooksWell } from './migrators.ts';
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
import { inBatches } from './reader.ts';
import { claimLooksWell, glanceSchema, suspectUntil, workloadLooksWell } from './suspects.ts';
import { explainVolume, volumeLooksWell } from './volumes.ts';
import { explainWorkload, podsOf } from './workloads.ts';

export interface Search {
  /** By default all of the inquiry's namespace, or all that there are. */
  kinds?: Kind[] | undefined;
  labelSelector?: string | undefined;
  /** The only pods of the namespace that may be stuck, if that is known. It saves listing the rest. */
  podNames?: string[] | undefined;
}

export interface StuckObjects {
  /** Longest first. */
  items: Explanation[];
  held: Held;
  /** Of the pods and the workloads that were looked at, by uid. */
  suspects: Map<string, Metadata>;
  /** The pods that are stuck, or waiting. */
  podNames: string[];
}

async function suspectPods({ labelSelector, podNames }: Search, { reader, now }: Sources): Promise<Pod[]> {
  const { namespace } = reader;
  const skip = (item: unknown): boolean => {
    const pod = glanceSchema.safeParse(item).data;
    return pod !== undefined && suspectUntil(pod) <= now;
  };
  if (!podNames) return reader.list(PODS, podSchema, { namespace, labelSelector, skip });
  const pods = await inBatches(podNames, (name) => reader.require(PODS, podSchema, { namespace, name }));
  return pods.flatMap((pod) => (pod && !skip(pod) ? pod : []));
}

/** A Deployment speaks for its ReplicaSets, a Migrator's pods for its Job, and a CronJob's later run ends an earlier failure. */
function worthALook(kind: WorkloadKind, all: Workload[]): Workload[] {
  const ownerOf = ({ metadata }: Workload) => controllerOf(metadata);
  return all.filter((workload) => {
    const owner = ownerOf(workload);
    if (workloadLooksWell(kind, workload) || /^(Deployment|Migrator)$/.test(owner?.kind ?? '')) return false;
    return (
      owner?.kind !== 'CronJob' ||
      currentJobs(all.filter((each) => ownerOf(each)?.uid === owner.uid)).includes(workload)
    );
  });
}

export async function findStuck(sources: Sources, search: Search = {}): Promise<StuckObjects> {
  const { reader, now } = sources;
  const { labelSelector, kinds = KIND_NAMES.filter((kind) => isNamespaced(kind) || reader.namespace === undefined) } =
    search;
  const list = <T>(kind: Kind, schema: z.ZodType<T>, keep: (item: T) => boolean): Promise<T[]> | T[] =>
    kinds.includes(kind)
      ? reader.listIfAllowed(TYPES[kind], schema, {
          namespace: isNamespaced(kind) ? reader.namespace : undefined,
          labelSelector,
          keep,
        })
      : [];
  const pods = kinds.includes('pod') ? await suspectPods(search, sources) : [];
  const explained = await inBatches(pods, async (pod) => ({ pod, told: await explainPod(pod, sources) }));
  const told = explained.map((each) => each.told);
  const workloads = new ListedWorkloads(explained, sources);
  const suspects = new Map(pods.map(({ metadata }) => [metadata.uid, metadata]));
  const ofKind = async (kind: WorkloadKind): Promise<Explanation[]> => {
    const keep = (each: Workload): boolean =>
      !workloadLooksWell(kind, each) || controllerOf(each.metadata)?.kind === 'CronJob';
    return inBatches(worthALook(kind, await list(kind, workloadSchema, keep)), async (workload) => {
      suspects.set(workload.metadata.uid, workload.metadata);
      // A selector may fit a workload and not its pods, and then they cannot speak for themselves.
      const hasPods = kinds.includes('pod') && (!labelSelector || workloads.suspectsOf(kind, workload).length > 0);
      return hasPods
        ? workloads.ownTrouble(kind, workload)
        : explainWorkload(kind, workload, await podsOf(kind, workload, sources), sources);
    });
  };
  const among = async <T>(
    kind: Kind,
    schema: z.ZodType<T>,
    keep: (item: T) => boolean,
    explain: (item: T, sources: Sources) => Promise<Explanation>,
  ): Promise<Explanation[]> => inBatches(await list(kind, schema, keep), (item) => explain(item, sources));
  const others = await Promise.all([
    ...WORKLOAD_KINDS.map(ofKind),
    among(
      'cronjob',
      cronJobSchema,
      (each) => isOverdue(each, now) || each.metadata.deletionTimestamp !== undefined,
      explainCronJob,
    ),
    among('pvc', claimSchema, (each) => !claimLooksWell(each), explainClaim),
    among(
      'migrator',
      migratorSchema,
      // With no runner, its status may be out of date.
      (each) => !migratorLooksWell(each) || sources.podtender.installed === false,
      (each) => explainMigrator(each, sources, { withPods: !kinds.includes('pod') }),
    ),
    among('pv', volumeSchema, (each) => !volumeLooksWell(each), explainVolume),
    among('namespace', namespaceSchema, ({ metadata }) => metadata.deletionTimestamp !== undefined, explainNamespace),
    among('node', nodeSchema, isDraining, explainNode),
  ]);
  const order = ({ since, namespace, name }: Explanation): string => `${since ?? '~'} ${namespace} ${name}`;
  return {
    items: [...told, ...others.flat()].filter(({ stuck }) => stuck).sort((a, b) => (order(a) < order(b) ? -1 : 1)),
    held: heldBy(pods.filter((_, index) => told[index]?.stuck)),
    suspects,
    podNames: told.flatMap(({ name, findings }) => (findings.length > 0 ? name : [])),
  };
}
