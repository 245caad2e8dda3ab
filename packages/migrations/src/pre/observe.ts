// Turns what has happened into events of the migration's state machine, and writes each end into the history.
import type { HistoryEntry, MigratorStatus, RunRecord } from '../api/migrator.ts';
import { jobHashOf, specHashOf, specIsFor, workOf } from '../api/spec.ts';
import { timestamp } from '../api/time.ts';
import type { Context, Target } from '../context.ts';
import { modelFor, rankOf } from '../job/model.ts';
import type { Run } from '../job/run.ts';
import { transition as postTransition } from '../post/state.ts';
import {
  amended,
  entryOf,
  isMigrated,
  isSame,
  latestOf,
  mainEntryOf,
  recorded,
  withForerunners,
} from '../releases/history.ts';
import { selectedPodOf } from '../releases/pods.ts';
import { withRun } from '../releases/runs.ts';
import { isInUse, withStatus } from '../releases/wanted.ts';
import { rolloutCounterOf } from '../releases/workloads.ts';
import { withOlderFenced } from './exclusive.ts';
import { podsAheadOf } from './rollouts.ts';
import { hasEnded, transition, type Deploy, type Ended, type Migration, type MigrationEvent } from './state.ts';

export function migrationOf({ migrations }: MigratorStatus, release: string): Migration | undefined {
  return migrations?.find((migration) => migration.release === release);
}

export function deployOf({ release, revisions, workloads, rerun }: Target, context: Context): Deploy {
  const { migrator } = context;
  const model = modelFor(release, context);
  return {
    release,
    revisions,
    rerun,
    rollouts: Object.fromEntries(workloads.map((workload) => [workload.name, rolloutCounterOf(workload)])),
    jobHash: jobHashOf(migrator, workOf(migrator)),
    modelRank: typeof model === 'string' ? undefined : rankOf(model.name),
  };
}

function hasLeftOldCodeBehind({ status, run }: Context): boolean {
  const isOwn = run?.uid === status.lastJobUID && run?.release === status.exclusive?.release;
  return isOwn && run?.phase === 'succeeded' && !run.didNothing;
}

/**
 * The revisions that count as migrated after a run: those that it covered and are still wanted, and old ones that still
 * serve.
 */
function revisionsAfter({ release, revisions = [] }: Ended, context: Context): string[] | undefined {
  const { status, wanted, selected } = context;
  const keepsOld = isMigrated(status, release) && !hasLeftOldCodeBehind(context);
  const before = keepsOld ? mainEntryOf(status, release)?.revisions : [];
  const names = wanted.flatMap(({ revision }) => revision);
  const serving = selected.flatMap((pod) => (pod.release === release && pod.state !== 'waiting' && pod.revision) || []);
  const added = [
    ...revisions.filter((name) => names.includes(name)),
    ...serving.filter((name) => !names.includes(name)),
  ];
  return before && [...new Set([...before, ...added])];
}

/** A rerun is for a database that has lost its schema, so forget later releases that were rolled back. */
function withoutLaterReleases(entry: HistoryEntry, { status, selected, now }: Context): MigratorStatus {
  const { history = [] } = status;
  const kept = history.filter(
    (each, place) =>
      place >= history.indexOf(entry) ||
      each.post?.state === 'Running' ||
      selected.some(({ release }) => release === each.release || isSame(status, release, each)),
  );
  // The post step is then taken afresh from the spec that has just run.
  const isNotStarted = entry.post?.state === 'Waiting' && !entry.post.fence && !entry.post.jobUID;
  return amended({ ...status, history: kept }, isNotStarted ? [entry.release] : [], {
    post: postTransition(entry.post, { type: 'cancelled' }, now).post,
  });
}

function withSuccess(ended: Ended, context: Context): MigratorStatus {
  const { status, run, now } = context;
  const known = isMigrated(status, ended.release) ? mainEntryOf(status, ended.release) : undefined;
  const release = known?.release ?? ended.release;
  const success = {
    result: 'Succeeded',
    time: timestamp(now),
    jobUID: run?.uid,
    specHash: run?.specHash,
    alsoKnownAs: run?.alsoKnownAs ?? known?.alsoKnownAs,
    revisions: revisionsAfter(ended, context),
  };
  const migrated = known
    ? amended(ended.rerun ? withoutLaterReleases(known, context) : status, [release], {
        ...success,
        message: undefined,
        lastFailure: undefined,
      })
    : recorded(withForerunners(release, context), { release, ...success });
  const podsToReplace = [...new Set([...(status.podsToReplace ?? []), ...podsAheadOf(ended.release, context)])];
  return { ...migrated, lastSuccessfulMigration: release, podsToReplace };
}

function withSkip(ended: Ended, context: Context): MigratorStatus {
  const { status, now } = context;
  const { release, message } = ended;
  const revisions = revisionsAfter(ended, context);
  return isMigrated(status, release)
    ? amended(status, [mainEntryOf(status, release)?.release ?? release], { revisions, lastFailure: undefined })
    : recorded(status, { release, result: 'Skipped', time: timestamp(now), message, revisions });
}

/** A failure of a later revision, or of a rerun, leaves the release migrated, so that the pods which serve can be replaced. */
function withFailure(
  { release, message = '' }: Deploy & { message?: string | undefined },
  context: Context,
): MigratorStatus {
  const { status, run, now } = context;
  const time = timestamp(now);
  if (isMigrated(status, release))
    return amended(status, [mainEntryOf(status, release)?.release ?? release], { lastFailure: { message, time } });
  const job = run?.release === release && { jobUID: run.uid, specHash: run.specHash };
  return recorded(status, { release, result: 'Failed', time, message, ...job });
}

function withAbandoned(ended: Ended, before: Migration | undefined, context: Context): MigratorStatus {
  const { release, message, rollouts = {} } = ended;
  const status = message !== undefined && before?.state !== 'Failed' ? withFailure(ended, context) : context.status;
  if (isMigrated(status, release)) return status;
  const rolledBack = Object.keys(rollouts).length > 0 || undefined;
  if (entryOf(status, release)) return amended(status, [release], { rolledBack });
  const leftNoTrace = before?.state === 'Pending' && !context.selected.some((pod) => pod.release === release);
  return leftNoTrace
    ? status
    : recorded(status, { release, result: 'Abandoned', time: timestamp(context.now), rolledBack });
}

function historyAfter(
  next: Migration | Ended | undefined,
  before: Migration | undefined,
  context: Context,
): MigratorStatus {
  if (next?.state === 'Succeeded') return withSuccess(next, context);
  if (next?.state === 'Skipped') return withSkip(next, context);
  if (next?.state === 'Abandoned') return withAbandoned(next, before, context);
  return next?.state === 'Failed' && before?.state !== 'Failed' ? withFailure(next, context) : context.status;
}

/** A rerun ends when it is done, or when another release is migrated: it would run an old tool on a newer schema. */
function endsRerun(migrated: Deploy, rerun: MigratorStatus['rerun']): boolean {
  return migrated.rerun === rerun?.id || migrated.release !== rerun?.release;
}

function triggerOf(
  release: string,
  before: Migration | undefined,
  { status }: Context,
): Pick<RunRecord, 'trigger' | 'by'> {
  const { accepted, action = '', release: asked, by, time = '' } = status.lastRequest ?? {};
  if (before?.state === 'Retrying') return { trigger: 'NextTry' };
  const since = timestamp(Date.parse(before?.since ?? '') || 0);
  if (accepted && /^(retry|rerun)$/.test(action) && asked === release && time >= since)
    return { trigger: 'Request', by };
  return { trigger: isMigrated(status, release) ? 'NewRevision' : 'NewRelease' };
}

function withRecord(status: MigratorStatus, release: string, event: MigrationEvent, context: Context): MigratorStatus {
  const own = { step: 'migration', release };
  if (event.type === 'skip')
    return withRun(status, { ...own, trigger: 'Request', by: event.by, result: 'Skipped' }, context.now);
  if (event.type !== 'started') return status;
  const trigger = triggerOf(release, migrationOf(context.status, release), context);
  return withRun(status, { ...own, ...trigger, result: 'Running', jobUID: event.jobUID }, context.now);
}

/** Every change of `status.migrations` is made here. */
export function dispatch(context: Context, release: string, event: MigrationEvent): Context {
  const { migrations = [], rerun, lastJobUID } = context.status;
  const before = migrationOf(context.status, release);
  const next = transition(before, event, context.now);
  if (next === before) return context;
  const kept = next && !hasEnded(next) ? [next] : [];
  const isMigratedNow = next?.state === 'Succeeded' || next?.state === 'Skipped';
  return withStatus(context, {
    ...withRecord(historyAfter(next, before, context), release, event, context),
    migrations: before ? migrations.flatMap((each) => (each === before ? kept : each)) : [...migrations, ...kept],
    lastJobUID: event.type === 'started' ? event.jobUID : lastJobUID,
    rerun: isMigratedNow && endsRerun(next, rerun) ? undefined : rerun,
  });
}

/**
 * How long to wait for the rest of a deploy. Helm and Argo CD update the workloads and the Migrator one after the
 * other, and only `forRelease` can show that both are done.
 */
function settleMsFor({ release, rerun }: Target, { migrator, status, settleMs }: Context): number {
  return rerun || (migrator.spec?.forRelease && !isMigrated(status, release)) ? 0 : settleMs;
}

/**
 * Whether the migration is still wanted. If only pods asked for it, a terminating pod counts too, as it may just be
 * getting replaced; but not while a try is running.
 */
function isWanted({ release, state, rollouts = {} }: Migration, { due, pods, migrator, status }: Context): boolean {
  if (due.some((target) => target.release === release)) return true;
  if (state === 'Running' || Object.keys(rollouts).length > 0 || isMigrated(status, release)) return false;
  return pods.some((pod) => pod.metadata.deletionTimestamp && selectedPodOf(pod, migrator).release === release);
}

/** Tells each migration whether it is wanted. */
export function followWanted(given: Context): Context {
  const { rerun } = given.status;
  const isMoot = rerun && given.wanted.length > 0 && !isInUse(rerun.release, given);
  const start = isMoot ? withStatus(given, { ...given.status, rerun: undefined }) : given;
  const specHash = specHashOf(workOf(start.migrator));
  const unwanted = (start.status.migrations ?? []).filter((migration) => !isWanted(migration, start));
  const context = unwanted.reduce((sum, { release }) => dispatch(sum, release, { type: 'unwanted' }), start);
  return context.due.reduce((sum, target) => {
    const failedWith = entryOf(sum.status, target.release)?.specHash;
    const specReverted = specHash === latestOf(sum.status)?.specHash && specHash !== failedWith;
    const event = {
      type: 'wanted',
      deploy: deployOf(target, sum),
      settleMs: settleMsFor(target, sum),
      specReverted,
    } as const;
    return dispatch(sum, target.release, event);
  }, context);
}

/** Adopts a Job that this runner did not start: one that a queue admitted, or that was running before an upgrade. */
function withAdoptedJob(context: Context): Context {
  const { run, status, due } = context;
  const isKnown = (uid: string): boolean =>
    uid === status.lastJobUID || Boolean(status.history?.some(({ jobUID }) => jobUID === uid));
  if (!run || run.phase === 'unstarted' || isKnown(run.uid)) return context;
  const { release, revisions, rerun, jobHash, uid: jobUID } = run;
  const target = due.find((each) => each.release === release);
  const deploy = { ...(target && deployOf(target, context)), release, rerun, jobHash, ...(revisions && { revisions }) };
  return dispatch(context, release, { type: 'started', deploy, jobUID });
}

function endOf(run: Run, context: Context): MigrationEvent | undefined {
  const { migrator, options, startingWorkload, retryDelayMs } = context;
  if (run.phase === 'succeeded') {
    const isOutdated = !run.rerun && run.specHash !== undefined && run.specHash !== specHashOf(workOf(migrator));
    return { type: 'succeeded', specChanged: isOutdated && specIsFor(migrator, run.release) };
  }
  if (run.phase !== 'failed') return undefined;
  const isExcused = startingWorkload !== undefined && run.tries === 1;
  const message = [run.detail, isExcused && `${startingWorkload} was still starting`].filter(Boolean).join('; ');
  return {
    type: 'failed',
    message,
    tries: isExcused ? 0 : run.tries,
    limit: options.backoffLimit + 1,
    delayMs: retryDelayMs,
  };
}

/** Handles what is wanted before the Job's result, so that a rollback during the Job is noticed first. */
export function observeMigration(given: Context): Context {
  const context = followWanted(withAdoptedJob(given));
  const { run, status } = context;
  return (status.migrations ?? []).reduce((sum, migration) => {
    if (!('jobUID' in migration) || migration.jobUID === undefined) return sum;
    const event = run?.uid === migration.jobUID ? endOf(run, sum) : ({ type: 'jobDeleted' } as const);
    if (!event) return sum;
    const next = dispatch(sum, migration.release, event);
    return event.type === 'succeeded' && hasLeftOldCodeBehind(sum) ? withOlderFenced(migration.release, next) : next;
  }, context);
}
