// Reads from the API server all that a Migrator's next step depends on.
import { hasEnded, type ObjectName } from '@podtender/contracts';
import { EVENTS, isApiError, JOBS, listAll, pathOf, PVCS, unless, type Kube } from '@podtender/kube';
import * as z from 'zod';
import { backupName, backupSchema, withBackup, type Backup } from './api/backup.ts';
import { migratorSchema } from './api/formats.ts';
import { MIGRATOR_TYPE, selectorTextOf, type Migrator } from './api/migrator.ts';
import { jobName, MIGRATION_POD, postJobName } from './api/names.ts';
import type { Observed, Snapshot } from './context.ts';
import { warningSchema, type Warning } from './job/blockers.ts';
import { nextPodOf } from './job/model.ts';
import { jobSchema, type Job } from './job/run.ts';
import { observe } from './plan.ts';
import { readNeighbours } from './post/read.ts';
import { readStartingWorkload } from './pre/dependencies.ts';
import { readPods, readSelected, type Reading } from './releases/read.ts';
import { CONTROLLER_REVISIONS } from './releases/workloads.ts';

/** In these namespaces, or in all if none is named. A cluster without the CRD has none. */
export async function listMigrators(kube: Kube, namespaces: string[], signal: AbortSignal): Promise<Migrator[]> {
  const lists = (namespaces.length > 0 ? namespaces : [undefined]).map((namespace) =>
    listAll(kube, { path: pathOf(MIGRATOR_TYPE, namespace) }, (item) => migratorSchema.safeParse(item).data, signal),
  );
  try {
    return (await Promise.all(lists)).flat();
  } catch (error) {
    if (isApiError(error, 404)) return [];
    throw error;
  }
}

export function getMigrator(
  kube: Kube,
  { namespace, name }: ObjectName,
  signal?: AbortSignal,
): Promise<Migrator | undefined> {
  return kube.get(pathOf(MIGRATOR_TYPE, namespace, name), migratorSchema, signal);
}

export function getBackup(
  kube: Kube,
  { namespace, name }: ObjectName,
  signal: AbortSignal,
): Promise<Backup | undefined> {
  return kube.get(pathOf(CONTROLLER_REVISIONS, namespace, backupName(name)), backupSchema, signal);
}

/** The Warnings about each Job that has not begun, or about its pod once it has one. */
async function readWarnings({ kube, namespace, signal }: Reading, observed: Observed): Promise<Warning[]> {
  const { run, postRun, jobPods, postJobPods } = observed;
  const lists = [run, postRun].map(async (each) => {
    if (each?.phase !== 'running' || each.hasRun) return [];
    const pod = [...jobPods, ...postJobPods].find(
      (found) => !hasEnded(found) && found.metadata.ownerReferences?.some(({ uid }) => uid === each.uid),
    );
    const list = {
      path: pathOf(EVENTS, namespace),
      fieldSelector: `type=Warning,involvedObject.uid=${pod?.metadata.uid ?? each.uid}`,
    };
    return (
      (await unless(
        listAll(kube, list, (item) => warningSchema.safeParse(item).data, signal),
        403,
      )) ?? []
    );
  });
  return (await Promise.all(lists)).flat();
}

const claimSchema = z.object({ spec: z.object({ accessModes: z.array(z.string()).default([]) }) });

async function readAccessModes(
  { kube, namespace, signal }: Reading,
  { workloads, selected }: Observed,
): Promise<Snapshot['accessModes']> {
  const volumes = workloads.flatMap((workload) => nextPodOf(workload, selected).spec.volumes ?? []);
  const names = [...new Set(volumes.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []))];
  const claims = await Promise.all(
    names.map((name) => unless(kube.get(pathOf(PVCS, namespace, name), claimSchema, signal), 403)),
  );
  return Object.fromEntries(names.map((name, place) => [name, claims[place]?.spec.accessModes ?? []]));
}

/** Undefined when there is no such Migrator. `cached` lists will do to tell, not to act. */
export async function readSnapshot(
  kube: Kube,
  named: ObjectName,
  signal: AbortSignal,
  { cached = false } = {},
): Promise<Snapshot | undefined> {
  const jobOf = (name: string): Promise<Job | undefined> =>
    kube.get(pathOf(JOBS, named.namespace, name), jobSchema, signal);
  // The Job first. A success is saved before its Job is deleted, so a Migrator read afterwards has every earlier one,
  // and a workload read afterwards shows any rollback that overtook it.
  const job = await jobOf(jobName(named.name));
  const stored = await getMigrator(kube, named, signal);
  if (!stored) return undefined;
  const reading = { kube, namespace: stored.metadata.namespace, signal, cached };
  const [backup, selected, jobPods] = await Promise.all([
    getBackup(kube, named, signal),
    readSelected(reading, selectorTextOf(stored)),
    readPods(reading, `job-name=${jobName(named.name)}`),
  ]);
  const migrator = withBackup(stored, backup, selected.owners);
  // The post Job afterwards. It exists before the status names it, so one that is missing then has been deleted.
  const hasPost = migrator.spec?.post !== undefined || migrator.status.history?.some(({ post }) => post);
  const postJob = hasPost ? await jobOf(postJobName(named.name)) : undefined;
  const postJobPods = hasPost ? await readPods(reading, `job-name=${postJobName(named.name)},${MIGRATION_POD}`) : [];
  const snapshot = { migrator, backup, ...selected, job, jobPods, postJob, postJobPods, warnings: [], accessModes: {} };
  const observed = observe(snapshot, Date.now());
  const [warnings, accessModes, startingWorkload, neighbours] = await Promise.all([
    readWarnings(reading, observed),
    readAccessModes(reading, observed),
    readStartingWorkload(reading, observed),
    readNeighbours(reading, observed),
  ]);
  return { ...snapshot, warnings, accessModes, startingWorkload, neighbours };
}
