import { shellQuote } from '@podtender/async';
import { hasEnded } from '@podtender/contracts';
import {
  adviceIfForeign,
  awaitedReleases,
  entryOf,
  fencedBy,
  conditionOf,
  isCovered,
  isMigrated,
  jobFor,
  migrationOf,
  postProgressOf,
  contextOf,
  type Migrator,
  type Progress,
  type Run,
  type Context,
  JOB_CONTAINER,
  selectedPodOf,
  planFor,
  progressOf,
  WAITER_PREFIX,
  whyWaiting,
  type Snapshot,
} from '@podtender/migrations';
import { inOrder, sentence, type Finding, type Sources } from '../finding.ts';
import { podSchema, type Pod } from '../objects.ts';
import { UNSEEN } from '../reader.ts';
import { logOf } from './crashes.ts';
import { ownCauses } from './own.ts';

type Found = Pick<Finding, 'cause' | 'why' | 'next'> & Partial<Finding>;

/** A runner outside the cluster cannot be detected, but it notices a deploy within this time even without the bus. */
const NOTICED_WITHIN_MS = 30_000;

/** The Migrators that a pod was told to wait for. migrations-operator's pods say so only by their waiters' names. */
function migratorsOf(pod: Pod): string[] {
  const awaited = [...awaitedReleases(pod).keys()];
  const waiters = (pod.spec.initContainers ?? []).filter(({ name }) => name.startsWith(WAITER_PREFIX));
  return awaited.length > 0 ? awaited : waiters.map(({ name }) => name.slice(WAITER_PREFIX.length));
}

/** The newest pod of the present Job. */
export function jobPodOf({ job, jobPods }: Pick<Snapshot, 'job' | 'jobPods'>): Pod | undefined {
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

function whileRunning(run: Run, snapshot: Snapshot, why: string, advice: string[]): Found {
  const { namespace } = snapshot.migrator.metadata;
  const { blocker, detail, stuck } = run;
  const log = { logOf: logFrom(jobPodOf(snapshot)) };
  if (stuck || blocker?.remedy) {
    const next = blocker?.remedy ? [sentence(blocker.remedy)] : [];
    const passing = !stuck && blocker?.kind === 'passing';
    // Show the remedy only once.
    const cause = passing ? 'migration-running' : 'migration-held';
    return { cause, why: why.replace(`; ${blocker?.remedy ?? '; '}`, ''), next, ...log, passing, final: stuck };
  }
  const follow = `Wait, or follow it: kubectl logs -n ${namespace} -f job/${run.name} -c ${JOB_CONTAINER}`;
  return { cause: 'migration-running', why, next: [...(detail ? advice : []), follow], ...log, passing: !detail };
}

function retryCommand({ metadata: { namespace, name } }: Migrator): string {
  return `  podtender migrations retry -n ${namespace} ${name}`;
}

function fenced({ metadata: { namespace, name } }: Migrator, release: string, by: string): Found {
  const why = `Its release, ${release}, is fenced: ${by} (Migrator ${name}) has begun its post step or run an exclusive migration, so older code may not fit the schema.`;
  const allow = `  podtender migrations allow -n ${namespace} ${name} --release ${shellQuote(release)}`;
  return {
    cause: 'release-fenced',
    why,
    next: [`Roll out the release ${by} again, or let the old pods start anyway:`, allow],
    final: true,
  };
}

/** Why this release gets no Job, or else the Migrator's overall progress. */
function progressFor(release: string, context: Context): Progress {
  const { run, options, due, now } = context;
  const hasJob = run?.phase === 'running' && run.release === release;
  const target = hasJob || options.problems.length > 0 ? undefined : due.find((each) => each.release === release);
  const request = target && jobFor(target, context);
  return request && 'reason' in request ? request : planFor(context, now).progress;
}

/** Whether a runner has written into the status that this release is due. */
function isNoticed(release: string, migrator: Migrator): boolean {
  const { status } = migrator;
  return (
    migrationOf(status, release) !== undefined ||
    (status.release === release && progressOf(migrator)?.status !== 'True')
  );
}

function betweenTries(release: string, context: Context): Omit<Found, 'why'> {
  const logOf = context.run?.release === release ? logFrom(jobPodOf(context)) : undefined;
  return {
    cause: 'migration-running',
    next: ['Wait for the next try, or start it now:', retryCommand(context.migrator)],
    logOf,
  };
}

/** Prefer the runner's status, since its permissions may differ from the caller's. */
function prerequisite(waits: string, message: string, migrator: Migrator): Found {
  const { reason, message: saved = message } = progressOf(migrator) ?? {};
  const final = conditionOf(migrator, 'Stalled')?.reason === 'WaitingForPrerequisite';
  return {
    cause: 'migration-prerequisite',
    why: `${waits}. ${sentence(reason === 'WaitingForPrerequisite' ? saved : message)}`,
    next: ['To see what holds that up:', `  podtender explain -n ${migrator.metadata.namespace}`],
    passing: !final,
    final,
  };
}

function beforeTheJob(waits: string, { reason, message }: Progress, migrator: Migrator): Found | undefined {
  const why = `${waits}. ${sentence(message)}`;
  if (reason === 'WaitingForPrerequisite') return prerequisite(waits, message, migrator);
  if (reason === 'StoppingPods') return { cause: 'migration-stopping-pods', why, next: [], passing: true };
  if (/^(Create)?Error$/.test(reason))
    return { cause: 'migration-blocked', why, next: [`Fix that, and the Job starts.`] };
  if (reason !== 'WaitingForPostStep') return undefined;
  const { message: post = '' } = postProgressOf(migrator) ?? {};
  return { cause: 'post-step-first', why: `${why} ${sentence(post)}`, next: [], passing: true };
}

/** For a release that has not failed. `waits` is the first sentence of the answer. */
function unmigrated(release: string, waits: string, advice: string[], context: Context): Found {
  const { migrator, run } = context;
  const progress = progressFor(release, context);
  const { reason, message } = progress;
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
  if (run?.phase === 'running' && reason === 'MigrationsRunning') return whileRunning(run, context, why, advice);
  const migration = migrationOf(context.status, release);
  if (migration?.state === 'Retrying')
    return { ...betweenTries(release, context), why, passing: migration.failures === 0 };
  const before = beforeTheJob(waits, progress, migrator);
  if (before) return before;
  const isSettling = isNoticed(release, migrator) && progressOf(migrator)?.reason === reason;
  const notYet = isSettling ? sentence(message) : 'The migration-runner has not started its Job yet.';
  return { cause: 'migration-pending', why: `${waits}. ${notYet}`, next: [], passing: true };
}

function openingFor(release: string, { migrator, status, selected }: Context): string {
  const migration = `the ${status.exclusive ? 'exclusive ' : ''}migration of ${release} (Migrator ${migrator.metadata.name})`;
  const isAhead = selected.some(
    (pod) => pod.release === release && pod.state === 'unheld' && !isCovered(status, release, pod.revision),
  );
  return isAhead ? `Its pods have started without ${migration}` : `It waits for ${migration}`;
}

/** With no `failure`, the release was abandoned before its migration could fail. */
function failed(release: string, failure: string | undefined, advice: string[], context: Context): Found {
  const { migrator, run } = context;
  const waits = openingFor(release, context);
  const logOf = run?.release === release && run.phase === 'failed' ? logFrom(jobPodOf(context)) : undefined;
  if (failure === undefined) {
    const next = ['Its workload replaces it. Delete a pod that has none, or its Job.'];
    return { cause: 'migration-pending', why: `${waits}, which is not wanted any more.`, next, passing: true };
  }
  const next = [
    ...advice,
    `${advice.length > 0 ? 'Otherwise fix' : 'Fix'} the cause and deploy again, or run the same release again:`,
    retryCommand(migrator),
  ];
  return { cause: 'migration-failed', why: `${waits}, whose Job failed: ${failure}.`, next, logOf, final: true };
}

/** The Migrator's stored status is a moment behind its Job. */
function hasJustSucceeded(release: string, { run, status, due }: Context): boolean {
  const isDue = due.some((target) => target.release === release);
  return !isDue && run?.release === release && run.phase === 'succeeded' && isMigrated(status, release);
}

function waitingFor(snapshot: Snapshot, own: string, now: number): Found {
  const context = contextOf(snapshot, now);
  const { migrator, status, due } = context;
  const by = fencedBy(status, own);
  if (by) return fenced(migrator, own, by);
  // An exclusive migration holds the pods of every release.
  const release = status.exclusive?.release ?? own;
  const waits = openingFor(release, context);
  const foreign = adviceIfForeign(release, context);
  const advice = foreign ? [sentence(foreign)] : [];
  const state = migrationOf(status, release);
  const isDue = due.some((target) => target.release === release);
  if (isDue ? state?.state !== 'Failed' : status.exclusive) return unmigrated(release, waits, advice, context);
  if (hasJustSucceeded(release, context))
    return { cause: 'migration-running', why: `${waits}, whose Job has just succeeded.`, next: [], passing: true };
  return failed(release, isDue ? state?.message : entryOf(status, release)?.message, advice, context);
}

/** Findings about the migration's own pod, which may be stuck, for example behind a proxy that does not stop. */
async function insideJob(snapshot: Snapshot, sources: Sources): Promise<Found[]> {
  const pod = jobPodOf(snapshot);
  if (!pod || hasEnded(pod)) return [];
  return (await ownCauses(pod, sources)).map(({ why, involves = [], ...finding }) => ({
    ...finding,
    // The Job counts its pod's restarts, and gives up by itself.
    final: finding.final && finding.cause === 'container-waiting',
    why: `In that Job's pod ${pod.metadata.name}: ${why}`,
    summary: `In the migration's pod: ${finding.summary ?? why}`,
    involves: [...involves, pod.metadata.uid],
  }));
}

async function causesFor(pod: Pod, name: string, sources: Sources): Promise<Found[]> {
  const { namespace } = pod.metadata;
  const snapshot = await sources.reader.migration(namespace, name);
  const migrator = snapshot && snapshot !== UNSEEN ? snapshot.migrator : { metadata: { namespace, name, uid: '' } };
  const { state, release, revision } = selectedPodOf(pod, migrator);
  if (state !== 'waiting') return [];
  if (snapshot === UNSEEN) {
    const why = `It waits for the migration of ${release} (Migrator ${name}).`;
    return [{ cause: 'migration-pending', why, next: [], passing: true }];
  }
  if (!snapshot) {
    const [why = '', ...next] = (whyWaiting(undefined, release) ?? '').split('; ');
    return [{ cause: 'migrator-missing', why: `It waits for Migrator ${name}, but ${why}.`, next: next.map(sentence) }];
  }
  // A waiter that is about to exit, or cannot start, is left to the generic Kubernetes causes.
  if (whyWaiting(snapshot.migrator, release, revision) === undefined) return [];
  return releaseCauses(snapshot, release, sources);
}

/** Why the Migrator does not let this release start. */
export async function releaseCauses(snapshot: Snapshot, release: string, sources: Sources): Promise<Found[]> {
  const { namespace, uid } = snapshot.migrator.metadata;
  const found = { ...waitingFor(snapshot, release, sources.now), involves: [uid], root: `${uid} ${release}` };
  if (/^migration-(running|held)$/.test(found.cause)) {
    const deeper = await insideJob(snapshot, sources);
    return [{ ...found, link: deeper.some(({ passing }) => !passing) }, ...deeper];
  }
  if (found.cause !== 'migration-pending' || found.next.length > 0 || isNoticed(release, snapshot.migrator))
    return [found];
  const idle = await sources.podtender.whyIdle('migration-runner', namespace);
  if (idle === undefined) return [{ ...found, next: ['If this lasts, see: podtender status'] }];
  const made = snapshot.workloads.map(({ current }) => current?.createdAt ?? sources.now);
  const why = `${found.why} Nothing runs this Migrator.`;
  return [
    {
      ...found,
      why,
      next: [idle],
      passing: false,
      final: made.length > 0 && sources.now - Math.max(...made) > NOTICED_WITHIN_MS,
    },
  ];
}

/** The migrations that a pod waits for. */
export async function migrationCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  const { creationTimestamp } = pod.metadata;
  if (pod.status.phase !== 'Pending') return [];
  const found = await Promise.all(migratorsOf(pod).map((name) => causesFor(pod, name, sources)));
  return found.flat().map((each) => ({ concerns: 'podtender', since: creationTimestamp ?? undefined, ...each }));
}
