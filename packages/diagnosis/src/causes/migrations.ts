import { shellQuote } from '@podtender/async';
import { hasEnded } from '@podtender/contracts';
import {
  adviceIfForeign,
  awaitedReleases,
  fencedBy,
  orderFor,
  postProgressOf,
  sceneOf,
  type Migrator,
  type Progress,
  type Run,
  type Scene,
  JOB_CONTAINER,
  memberOf,
  planFor,
  WAITER_PREFIX,
  whyWaiting,
  type Situation,
} from '@podtender/migrations';
import { inOrder, sentence, type Finding, type Sources } from '../finding.ts';
import { podSchema, type Pod } from '../objects.ts';
import { UNSEEN } from '../reader.ts';
import { logOf } from './crashes.ts';
import { ownCauses } from './own.ts';

type Found = Pick<Finding, 'cause' | 'why' | 'next'> & Partial<Finding>;

/** The Migrators that a pod was told to wait for. migrations-operator's pods say so only by their waiters' names. */
function migratorsOf(pod: Pod): string[] {
  const awaited = [...awaitedReleases(pod).keys()];
  const waiters = (pod.spec.initContainers ?? []).filter(({ name }) => name.startsWith(WAITER_PREFIX));
  return awaited.length > 0 ? awaited : waiters.map(({ name }) => name.slice(WAITER_PREFIX.length));
}

/** The newest pod of the present Job. */
export function jobPodOf({ job, jobPods }: Pick<Situation, 'job' | 'jobPods'>): Pod | undefined {
  const own = jobPods
    .flatMap((pod) => podSchema.safeParse(pod).data ?? [])
    .filter(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === job?.metadata.uid));
  const newest = inOrder(own.map(({ metadata }) => metadata.creationTimestamp)).at(-1);
  return own.findLast(({ metadata }) => metadata.creationTimestamp === newest);
}

export function logFrom(pod: Pod | undefined): Finding['logOf'] {
  const statuses = pod ? [...pod.status.initContainerStatuses, ...pod.status.containerStatuses] : [];
  const own = statuses.find(({ name, state }) => name === JOB_CONTAINER && !state?.waiting);
  const told = own ?? statuses.find(({ state }) => state?.terminated?.exitCode);
  return pod && told && logOf(pod, told.name);
}

function whileRunning(run: Run, situation: Situation, why: string, advice: string[]): Found {
  const { namespace } = situation.migrator.metadata;
  const { holdup, detail, stillborn } = run;
  const log = { logOf: logFrom(jobPodOf(situation)) };
  if (stillborn || holdup?.remedy) {
    const next = holdup?.remedy ? [sentence(holdup.remedy)] : [];
    const passing = !stillborn && holdup?.kind === 'passing';
    // The remedy is told once.
    const cause = passing ? 'migration-running' : 'migration-held';
    return { cause, why: why.replace(`; ${holdup?.remedy ?? '; '}`, ''), next, ...log, passing, final: stillborn };
  }
  const follow = `Wait, or follow it: kubectl logs -n ${namespace} -f job/${run.name} -c ${JOB_CONTAINER}`;
  return { cause: 'migration-running', why, next: [...(detail ? advice : []), follow], ...log, passing: !detail };
}

function fenced({ metadata: { namespace, name } }: Migrator, release: string, by: string): Found {
  const why = `Its release, ${release}, is fenced: the post step of ${by} (Migrator ${name}) has begun, so older code may not fit the schema.`;
  const allow = `  podtender migrations allow -n ${namespace} ${name} --release ${shellQuote(release)}`;
  return {
    cause: 'release-fenced',
    why,
    next: [`Roll out the release ${by} again, or let the old pods start all the same:`, allow],
    final: true,
  };
}

/** What keeps this release from having a Job, or else what the Migrator is busy with. */
function progressFor(release: string, scene: Scene): Progress {
  const { run, options, now } = scene;
  const hasJob = run?.phase === 'running' && run.release === release;
  const order = hasJob || options.problems.length > 0 ? undefined : orderFor(release, scene);
  return order && 'reason' in order ? order : planFor(scene, now).progress;
}

/** For a release that has not failed. `waits` is the first sentence of the answer. */
function unmigrated(release: string, waits: string, advice: string[], scene: Scene): Found {
  const { migrator, run } = scene;
  const { reason, message } = progressFor(release, scene);
  const why = `${waits}. ${sentence(message)}`;
  if (reason === 'WaitingForSpec') {
    const next = [`Apply the Migrator of this release, or set its spec.forRelease to ${release}.`];
    return {
      cause: 'migration-spec-behind',
      why,
      next: advice.length > 0 ? [] : next,
      passing: advice.length === 0,
    };
  }
  if (run?.phase === 'running' && reason === 'MigrationsRunning') return whileRunning(run, scene, why, advice);
  if (/^(Create)?Error$/.test(reason))
    return { cause: 'migration-blocked', why, next: [`Mend that, and the Job is made.`] };
  if (reason === 'WaitingForPostStep') {
    const { message: post = '' } = postProgressOf(migrator) ?? {};
    return { cause: 'post-step-first', why: `${why} ${sentence(post)}`, next: [], passing: true };
  }
  const notYet = sentence(whyWaiting(migrator, release) ?? '');
  return { cause: 'migration-pending', why: `${waits}. ${notYet}`, next: [], passing: true };
}

function waitingFor(situation: Situation, release: string, now: number): Found {
  const scene = sceneOf(situation, now);
  const { migrator, run, status } = scene;
  const { namespace, name } = migrator.metadata;
  const by = fencedBy(status, release);
  if (by) return fenced(migrator, release, by);
  const waits = `It waits for the migration of ${release} (Migrator ${name})`;
  const failure = status.history?.find((entry) => entry.release === release && entry.result === 'Failed');
  const own = run?.release === release ? run.phase : undefined;
  const foreign = adviceIfForeign(release, scene);
  const advice = foreign ? [sentence(foreign)] : [];
  // A release that is tried again still has its old failure in the history.
  const isReplaced = ({ reason, release: next }: Progress): boolean =>
    reason === 'MigrationsRunning' || (reason === 'StaleJob' && next === release);
  const retried =
    own === 'running' ||
    (scene.due.includes(release) && own !== 'failed') ||
    (own && isReplaced(progressFor(release, scene)));
  if (!failure || retried) return unmigrated(release, waits, advice, scene);
  const next = [
    ...advice,
    `${foreign ? 'Otherwise mend' : 'Mend'} the cause and roll out a new image, or run the same one again:`,
    `  podtender migrations retry -n ${namespace} ${name}`,
  ];
  const why = `${waits}, whose Job failed: ${failure.message ?? ''}.`;
  return { cause: 'migration-failed', why, next, logOf: own && logFrom(jobPodOf(situation)), final: true };
}

/** The Job's own pod may be what is stuck, as behind a proxy that does not stop. */
async function insideJob(situation: Situation, sources: Sources): Promise<Found[]> {
  const pod = jobPodOf(situation);
  if (!pod || hasEnded(pod)) return [];
  return (await ownCauses(pod, sources)).map(({ why, involves = [], ...finding }) => ({
    ...finding,
    // The Job counts its pod's restarts, and gives up by itself.
    final: finding.final && finding.cause === 'container-waiting',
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
  return releaseCauses(situation, release, sources);
}

/** For a release that its Migrator does not let start. */
export async function releaseCauses(situation: Situation, release: string, sources: Sources): Promise<Found[]> {
  const { namespace, uid } = situation.migrator.metadata;
  const found = { ...waitingFor(situation, release, sources.now), involves: [uid] };
  if (/^migration-(running|held)$/.test(found.cause)) {
    const deeper = await insideJob(situation, sources);
    return [{ ...found, link: deeper.some(({ passing }) => !passing) }, ...deeper];
  }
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
