// Reads the pods and workloads that a selector matches.
import { hasEnded, podSchema, type Pod } from '@podtender/contracts';
import { parseSelector, pathOf, PODS, type KubeReads } from '@podtender/kube';
import * as z from 'zod';
import { MIGRATION_POD } from '../api/names.ts';
import type { Snapshot } from '../context.ts';
import {
  CONTROLLER_REVISIONS,
  controllerOf,
  kindOf,
  revisionSchema,
  WORKLOAD_TYPES,
  workloadFrom,
  type Owner,
  type Revision,
  type Workload,
  type WorkloadKind,
} from './workloads.ts';

export interface Reading {
  kube: KubeReads;
  namespace: string;
  signal: AbortSignal;
  /** Lists from the API server's cache, which may be a moment behind. */
  cached?: boolean;
  /** Many Migrators are read, so the pods of their Jobs come from one list that is the same for each. */
  many?: boolean;
}

const MAX_OWNERS = 50;

/** Drops managedFields, which are half of a pod's size, since a Migrator may select thousands of pods. */
const leanPodSchema = z.compile(podSchema).transform((pod): Pod => ({
  ...pod,
  metadata: { ...pod.metadata, managedFields: undefined },
}));

/** Lists pods and keeps only what `select` returns, so that the rest take no memory. */
export function scanPods<T>(
  { kube, namespace, signal, cached }: Reading,
  labelSelector: string | undefined,
  select: (pod: Pod) => T | undefined,
  skip?: (item: unknown) => boolean,
): Promise<T[]> {
  const selectValid = (item: unknown): T | undefined => {
    if (skip?.(item)) return undefined;
    const { data } = leanPodSchema.safeParse(item);
    return data && select(data);
  };
  return kube.list({ path: pathOf(PODS, namespace), labelSelector, cached }, selectValid, signal);
}

export function readPods(reading: Reading, labelSelector: string, skip?: (item: unknown) => boolean): Promise<Pod[]> {
  return scanPods(reading, labelSelector, (pod) => pod, skip);
}

export function listWorkloads(
  { kube, namespace, signal, cached }: Reading,
  kind: WorkloadKind,
  keep: (workload: Workload) => boolean,
): Promise<Workload[]> {
  const select = (item: unknown): Workload | undefined => {
    const workload = workloadFrom(kind, item);
    return workload && keep(workload) ? workload : undefined;
  };
  return kube.list({ path: pathOf(WORKLOAD_TYPES[kind], namespace), cached }, select, signal);
}

export async function getWorkload(
  { kube, namespace, signal }: Reading,
  kind: WorkloadKind,
  name: string,
  revisions?: Revision[],
): Promise<Workload | undefined> {
  const object = await kube.get(pathOf(WORKLOAD_TYPES[kind], namespace, name), z.unknown(), signal);
  return object === undefined ? undefined : workloadFrom(kind, object, revisions);
}

async function readRevisions({ kube, namespace, signal, cached }: Reading, labelSelector: string): Promise<Revision[]> {
  const lists = [WORKLOAD_TYPES.ReplicaSet, CONTROLLER_REVISIONS].map((type) =>
    kube.list(
      { path: pathOf(type, namespace), labelSelector, cached },
      (item) => revisionSchema.safeParse(item).data,
      signal,
    ),
  );
  return (await Promise.all(lists)).flat();
}

export function distinct(owners: (Owner | undefined)[]): Owner[] {
  return [...new Map(owners.flatMap((owner) => (owner ? [[owner.uid, owner] as const] : []))).values()];
}

/** The owners for the history's backup. Bare pods are used only if there is nothing else, since they come and go. */
function ownersOf(workloads: Workload[], revisions: Revision[], pods: Pod[]): Owner[] {
  const own = workloads.map(({ kind, metadata: { name, uid } }) => ({
    apiVersion: WORKLOAD_TYPES[kind].apiVersion,
    kind,
    name,
    uid,
  }));
  const live = pods.filter(
    (pod) => !hasEnded(pod) && !pod.metadata.deletionTimestamp && !pod.metadata.labels?.[MIGRATION_POD],
  );
  const controllers = [...revisions.map(({ owner }) => owner), ...live.map(({ metadata }) => controllerOf(metadata))];
  const lasting = distinct([...own, ...controllers.filter((owner) => !kindOf(owner))]);
  const bare = live.map(
    ({ metadata }) =>
      controllerOf(metadata) ?? { apiVersion: 'v1', kind: 'Pod', name: metadata.name, uid: metadata.uid },
  );
  return (lasting.length > 0 ? lasting : distinct(bare)).slice(0, MAX_OWNERS);
}

/**
 * A workload cannot be listed by its template's labels, but its revisions can, so it is found through them. Pods are read
 * first and workloads last, so that each pod's revision is known. CronJobs count only where there is no other workload.
 */
export async function readSelected(
  reading: Reading,
  selector: string | undefined,
): Promise<Pick<Snapshot, 'pods' | 'workloads' | 'owners'>> {
  if (selector === undefined) return { pods: [], workloads: [], owners: [] };
  const selects = parseSelector(selector);
  const isSelected = ({ template }: Workload): boolean => selects(template.metadata.labels);
  const pods = await readPods(reading, selector);
  const revisions = await readRevisions(reading, selector);
  const found = await Promise.all(
    distinct(revisions.map(({ owner }) => owner)).map(async (owner) => {
      const kind = kindOf(owner);
      return (kind && (await getWorkload(reading, kind, owner.name, revisions))) ?? [];
    }),
  );
  const workloads =
    revisions.length > 0 ? found.flat().filter(isSelected) : await listWorkloads(reading, 'CronJob', isSelected);
  return { pods, workloads, owners: ownersOf(workloads, revisions, pods) };
}
