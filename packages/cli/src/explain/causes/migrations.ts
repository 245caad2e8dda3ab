import { hasEnded } from '@podtender/contracts';
import {
  awaitedReleases,
  JOB_CONTAINER,
  memberOf,
  planFor,
  runOf,
  WAITER_PREFIX,
  whyWaiting,
  type Situation,
} from '@podtender/migrations';
import { UNSEEN } from '../cluster-reader.ts';
import { inOrder, sentence, type Finding, type Sources } from '../finding.ts';
import { podSchema, type Pod } from '../objects.ts';
import { ownCauses } from './own.ts';

type Found = Pick<Finding, 'cause' | 'why' | 'next'> & Partial<Finding>;

/** The Migrators that a pod was told to wait for. migrations-operator's pods say so only by their waiters' names. */
function migratorsOf(pod: Pod): string[] {
  const awaited = [...awaitedReleases(pod).keys()];
  const waiters = (pod.spec.initContainers ?? []).filter(({ name }) => name.startsWith(WAITER_PREFIX));
  return awaited.length > 0 ? awaited : waiters.map(({ name }) => name.slice(WAITER_PREFIX.length));
}

/** The newest pod of the present Job. */
function jobPodOf({ job, jobPods }: Situation): Pod | undefined {
  const own = jobPods
    .flatMap((pod) => podSchema.safeParse(pod).data ?? [])
    .filter(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === job?.metadata.uid));
  const newest = inOrder(own.map(({ metadata }) => metadata.creationTimestamp)).at(-1);
  return own.findLast(({ metadata }) => metadata.creationTimestamp === newest);
}

function logOf(pod: Pod | undefined): Finding['logOf'] {
  const statuses = pod ? [...pod.status.initContainerStatuses, ...pod.status.containerStatuses] : [];
  const own = statuses.find(({ name, state }) => name === JOB_CONTAINER && !state?.waiting);
  const told = own ?? statuses.find(({ state }) => state?.terminated?.exitCode);
  return pod && told && { pod: pod.metadata.name, container: told.name };
}

function waitingFor(situation: Situation, release: string): Found {
  const { migrator, job, jobPods } = situation;
  const { namespace, name } = migrator.metadata;
  const { progress, status } = planFor(situation, Date.now());
  const run = job && runOf(job, jobPods);
  const waits = `It waits for the migration of ${release} (Migrator ${name})`;
  const failure = status.history?.find((entry) => entry.release === release && entry.result === 'Failed');
  const own = run?.release === release ? run.phase : undefined;
  const log = own && logOf(jobPodOf(situation));
  if (failure && own !== 'running') {
    const next = [
      'Mend the cause and roll out a new image, or run the same one again:',
      `  podtender migrations retry -n ${namespace} ${name}`,
    ];
    return {
      cause: 'migration-failed',
      why: `${waits}, whose Job failed: ${failure.message ?? ''}.`,
      next,
      logOf: log,
    };
  }
  const why = `${waits}. ${sentence(progress.message)}`;
  if (run?.phase === 'running' && progress.reason === 'MigrationsRunning') {
    const next = [`Wait, or follow it: kubectl logs -n ${namespace} -f job/${run.name} -c ${JOB_CONTAINER}`];
    return { cause: 'migration-running', why, next, logOf: log, passing: run.detail === undefined };
  }
  if (progress.reason === 'Error' || progress.reason === 'CreateError')
    return { cause: 'migration-blocked', why, next: [`kubectl describe migrator -n ${namespace} ${name}`] };
  const notYet = sentence(whyWaiting(migrator, release) ?? '');
  return { cause: 'migration-pending', why: `${waits}. ${notYet}`, next: [], passing: true };
}

/** The Job's own pod may be what is stuck, as behind a proxy that does not stop. */
async function insideJob(situation: Situation, sources: Sources): Promise<Found[]> {
  const pod = jobPodOf(situation);
  if (!pod || hasEnded(pod)) return [];
  return (await ownCauses(pod, sources)).map(({ why, involves = [], ...finding }) => ({
    ...finding,
    why: `In that Job's pod ${pod.metadata.name}: ${why}`,
    involves: [...involves, pod.metadata.uid],
  }));
}

async function causesFor(pod: Pod, name: string, sources: Sources): Promise<Found[]> {
  const { namespace } = pod.metadata;
  const situation = await sources.reader.migration(namespace, name);
  const migrator = situation && situation !== UNSEEN ? situation.migrator : { metadata: { namespace, name, uid: '' } };
  const { state, release } = memberOf(pod, migrator);
  if (state !== 'waiting') return [];
  if (situation === UNSEEN) {
    const why = `It waits for the migration of ${release} (Migrator ${name}).`;
    return [{ cause: 'migration-pending', why, next: [], passing: true }];
  }
  if (!situation) {
    const [why = '', ...next] = (whyWaiting(undefined, release) ?? '').split('; ');
    return [{ cause: 'migrator-missing', why: `It waits for Migrator ${name}, but ${why}.`, next: next.map(sentence) }];
  }
  // A waiter that is about to be let go, or cannot start, is Kubernetes' to explain.
  if (whyWaiting(migrator, release) === undefined) return [];
  const found = { ...waitingFor(situation, release), involves: [migrator.metadata.uid] };
  if (found.cause === 'migration-running') return [found, ...(await insideJob(situation, sources))];
  if (found.cause !== 'migration-pending') return [found];
  const idle = await sources.podtender.whyIdle('migration-runner', namespace);
  return [{ ...found, next: [idle ?? 'If this lasts, see: podtender status'], passing: idle === undefined }];
}

/** The migrations that a pod waits for. */
export async function migrationCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  const { creationTimestamp } = pod.metadata;
  if (pod.status.phase !== 'Pending') return [];
  const found = await Promise.all(migratorsOf(pod).map((name) => causesFor(pod, name, sources)));
  return found.flat().map((each) => ({ concerns: 'podtender', since: creationTimestamp ?? undefined, ...each }));
}
