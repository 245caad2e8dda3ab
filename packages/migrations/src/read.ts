import { hasEnded, podSchema, type ObjectName, type Pod } from '@podtender/contracts';
import { EVENTS, isApiError, JOBS, listAll, pathOf, PODS, unless, type Kube } from '@podtender/kube';
import { latestOf } from './history.ts';
import { warningSchema, type Warning } from './holdup.ts';
import { jobSchema, type Job } from './job.ts';
import { MIGRATOR_TYPE, migratorSchema, selectorTextOf, type Migrator } from './migrator.ts';
import { jobName, MIGRATION_POD, postJobName } from './names.ts';
import { hasReadyPod, olderPods, WORKLOAD_TYPES, workloadFrom } from './older.ts';
import { factsOf } from './plan.ts';
import type { Facts, Situation, Workload } from './scene.ts';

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

/** Half of a pod is managedFields, and a Migrator may select thousands. */
const leanPodSchema = podSchema.transform((pod): Pod => ({
  ...pod,
  metadata: { ...pod.metadata, managedFields: undefined },
}));

/** The Warnings about each Job that has not begun, or about its pod once it has one. */
async function readWarnings(kube: Kube, facts: Facts, signal: AbortSignal): Promise<Warning[]> {
  const { migrator, run, postRun, jobPods, postJobPods = [] } = facts;
  const lists = [run, postRun].map(async (each) => {
    if (each?.phase !== 'running' || each.hasRun) return [];
    const pod = [...jobPods, ...postJobPods].find(
      (found) => !hasEnded(found) && found.metadata.ownerReferences?.some(({ uid }) => uid === each.uid),
    );
    const fieldSelector = `type=Warning,involvedObject.uid=${pod?.metadata.uid ?? each.uid}`;
    const list = { path: pathOf(EVENTS, migrator.metadata.namespace), fieldSelector };
    return (
      (await unless(
        listAll(kube, list, (item) => warningSchema.safeParse(item).data, signal),
        403,
      )) ?? []
    );
  });
  return (await Promise.all(lists)).flat();
}

function postStepMayBeDue({ migrator, pods }: Situation): boolean {
  const view = { migrator, pods, status: migrator.status ?? {} };
  const entry = latestOf(view.status);
  return entry?.post?.state === 'Waiting' && hasReadyPod(entry, view) && olderPods(entry, view).length === 0;
}

async function readWorkloads(kube: Kube, namespace: string, signal: AbortSignal): Promise<Workload[]> {
  const lists = WORKLOAD_TYPES.map((type) =>
    listAll(kube, { path: pathOf(type, namespace) }, (item) => workloadFrom(type, item), signal),
  );
  return (await Promise.all(lists)).flat();
}

/** Reads all that a Migrator's next step depends on. Undefined when there is no such Migrator. `cached` pods will do to tell, not to act. */
export async function readSituation(
  kube: Kube,
  named: ObjectName,
  signal: AbortSignal,
  { cached = false } = {},
): Promise<Situation | undefined> {
  const podsWith = (labelSelector: string): Promise<Pod[]> => {
    const list = { path: pathOf(PODS, named.namespace), labelSelector, cached };
    return listAll(kube, list, (item) => leanPodSchema.safeParse(item).data, signal);
  };
  const jobOf = (name: string): Promise<Job | undefined> =>
    kube.get(pathOf(JOBS, named.namespace, name), jobSchema, signal);
  // The Job first. A success is saved before its Job is deleted, so a Migrator read afterwards has every earlier one.
  const job = await jobOf(jobName(named.name));
  const migrator = await getMigrator(kube, named, signal);
  if (!migrator) return undefined;
  const { namespace, name } = migrator.metadata;
  const selector = selectorTextOf(migrator);
  // The post Job afterwards. It exists before the status names it, so one that is missing then has been deleted.
  const hasPost = migrator.spec?.post !== undefined || migrator.status?.history?.some(({ post }) => post);
  const postJob = hasPost ? await jobOf(postJobName(name)) : undefined;
  const [pods, jobPods, postJobPods] = await Promise.all([
    selector === undefined ? [] : podsWith(selector),
    podsWith(`job-name=${jobName(name)}`),
    hasPost ? podsWith(`job-name=${postJobName(name)},${MIGRATION_POD}`) : [],
  ]);
  const situation = { migrator, job, pods, jobPods, postJob, postJobPods };
  return {
    ...situation,
    warnings: await readWarnings(kube, factsOf(situation, Date.now()), signal),
    workloads: postStepMayBeDue(situation) ? await readWorkloads(kube, namespace, signal) : undefined,
  };
}
