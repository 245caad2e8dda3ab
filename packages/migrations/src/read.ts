// Reads from the API server all that a Migrator's next step depends on.
import { hasEnded, type ObjectName, type Pod } from '@podtender/contracts';
import { EVENTS, JOBS, pathOf, PVCS, unless, type KubeReads } from '@podtender/kube';
import * as z from 'zod';
import { withBackup } from './api/backup.ts';
import { getBackup, getMigrator } from './api/client.ts';
import { selectorTextOf } from './api/migrator.ts';
import { jobName, MIGRATION_POD, postJobName } from './api/names.ts';
import type { Observed, Snapshot } from './context.ts';
import { warningSchema, type Warning } from './job/blockers.ts';
import { nextPodOf } from './job/model.ts';
import { JOB_RELEASE, jobSchema, type Job } from './job/run.ts';
import { contextOf, observe, planFor } from './plan.ts';
import { readNeighbours } from './post/read.ts';
import { readStartingWorkload } from './pre/dependencies.ts';
import { readUnmet } from './pre/prerequisites.ts';
import { readPods, readSelected, type Reading } from './releases/read.ts';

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
        kube.list(list, (item) => warningSchema.safeParse(item).data, signal),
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

const jobNameSchema = z.object({ metadata: z.object({ labels: z.object({ 'job-name': z.string() }) }) });

function readJobPods(reading: Reading, name: string, job: Job | undefined): Promise<Pod[]> {
  // The pods of migrations-operator's Jobs lack the label.
  const isLabelled = !job || job.metadata.annotations?.[JOB_RELEASE] !== undefined;
  if (!reading.many || !isLabelled) return readPods(reading, `job-name=${name}`);
  return readPods(
    reading,
    MIGRATION_POD,
    (item) => jobNameSchema.safeParse(item).data?.metadata.labels['job-name'] !== name,
  );
}

/** Reads the snapshot without its prerequisites, which may be other Migrators. */
async function readOwn(reading: Reading, name: string): Promise<Snapshot | undefined> {
  const { kube, namespace, signal } = reading;
  const named = { namespace, name };
  const jobOf = (job: string): Promise<Job | undefined> => kube.get(pathOf(JOBS, namespace, job), jobSchema, signal);
  // Read the Job first. A success is saved before its Job is deleted, so a Migrator read afterwards has every earlier
  // success, and a workload read afterwards shows any rollback during the Job.
  const job = await jobOf(jobName(name));
  const stored = await getMigrator(kube, named, signal);
  if (!stored) return undefined;
  const [backup, selected, jobPods] = await Promise.all([
    getBackup(kube, named, signal),
    readSelected(reading, selectorTextOf(stored)),
    readJobPods(reading, jobName(name), job),
  ]);
  const migrator = withBackup(stored, backup, selected.owners);
  // Read the post Job after the Migrator. It is created before the status names it, so a missing one was deleted.
  const hasPost = migrator.spec?.post !== undefined || migrator.status.history?.some(({ post }) => post);
  const postJob = hasPost ? await jobOf(postJobName(name)) : undefined;
  const postJobPods = hasPost ? await readPods(reading, `job-name=${postJobName(name)},${MIGRATION_POD}`) : [];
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

/** Undefined when there is no such Migrator. `cached` lists are good enough for reporting, but not for acting. */
export async function readSnapshot(
  kube: KubeReads,
  { namespace = '', name }: ObjectName,
  signal: AbortSignal,
  options: Pick<Reading, 'cached' | 'many'> = {},
): Promise<Snapshot | undefined> {
  const reading = { kube, namespace, signal, ...options };
  const snapshot = await readOwn(reading, name);
  if (!snapshot?.migrator.spec?.after?.length || contextOf(snapshot, Date.now()).due.length === 0) return snapshot;
  const unmet = await readUnmet(reading, snapshot.migrator, async (other) => {
    const found = await readOwn(reading, other);
    return found && planFor(found, Date.now()).progress;
  });
  return { ...snapshot, unmet };
}
