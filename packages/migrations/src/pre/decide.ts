// The migration that pods wait for: what to do next.
import { hasEnded } from '@podtender/contracts';
import { CRD_OUTDATED, progressOf, type Progress } from '../api/conditions.ts';
import type { MigratorStatus } from '../api/migrator.ts';
import { jobName, postJobName } from '../api/names.ts';
import { jobHashOf, specHashOf, specIsFor, workOf } from '../api/spec.ts';
import type { Context, Step, Target } from '../context.ts';
import { adviceIfForeign, modelFor, nextPodOf, rankOf } from '../job/model.ts';
import { placementOf } from '../job/placement.ts';
import { claimsOfJob } from '../job/pod.ts';
import type { JobRequest } from '../job/request.ts';
import type { Run } from '../job/run.ts';
import { cleanUp, DELETE, follow, LOOK_AGAIN, NONE, START } from '../job/steps.ts';
import { latestOf } from '../releases/history.ts';
import { applicationOf } from '../releases/release.ts';
import { clearTheWay, isExclusive } from './exclusive.ts';
import { deployOf, dispatch, migrationOf } from './observe.ts';
import { waitingFor } from './prerequisites.ts';
import { atRest, failureOf, retrying, running, starting } from './progress.ts';

export interface Decision {
  context: Context;
  progress: Progress;
  step: Step;
}

/** The Job that a release needs, or why it gets none. */
export function jobFor(target: Target, context: Context): JobRequest | Progress {
  const { release, revisions, rerun } = target;
  const { migrator } = context;
  if (migrator.crd !== 'current' && isExclusive(target, context))
    return { reason: 'Error', release, message: `${release} is exclusive, but ${CRD_OUTDATED}`, stalled: true };
  if (!specIsFor(migrator, release)) {
    const behind = `The Migrator has not caught up with ${release}: spec.forRelease is "${migrator.spec?.forRelease ?? ''}"`;
    const message = [behind, adviceIfForeign(release, context)].filter(Boolean).join('. ');
    return { reason: 'WaitingForSpec', release, message };
  }
  const model = modelFor(release, context);
  if (typeof model === 'string') return { reason: 'Error', release, message: model };
  return { release, model, work: workOf(migrator), revisions, rerun };
}

interface Next {
  target: Target;
  request: JobRequest;
  waitMs: number;
}

/** The first due release for which a Job can be created. A release that waits to retry lets the others go ahead. */
function nextJob(context: Context): Next | undefined {
  const { options, due, status, now } = context;
  const open = due.flatMap((target) => {
    const migration = migrationOf(status, target.release);
    if (options.problems.length > 0 || !migration || !('notBefore' in migration)) return [];
    const request = jobFor(target, context);
    const waitMs = Math.max(0, Date.parse(migration.notBefore) - now);
    return 'model' in request ? { target, request, waitMs, turn: migration.state === 'Retrying' ? waitMs : 0 } : [];
  });
  return open.sort((a, b) => a.turn - b.turn)[0];
}

/** Whether the Job differs from the one that would be created now. */
function isOutdated(run: Run, { release, revisions, rerun, work, model }: JobRequest, context: Context): boolean {
  const betterModel = run.model !== undefined && rankOf(model.name) < rankOf(run.model);
  const otherSpec = run.jobHash !== undefined && run.jobHash !== jobHashOf(context.migrator, work);
  const otherRevisions = run.revisions !== undefined && String(run.revisions) !== String(revisions);
  // A return to the last migrated release's spec is a rollback. A Job with that spec would wrongly mark this release as
  // migrated.
  const specReverted = specHashOf(work) !== run.specHash && specHashOf(work) === latestOf(context.status)?.specHash;
  // The Job must run where the model pod's claims are attached, and that pod may have been scheduled or moved since.
  const misplaced = run.abortable && run.placement !== undefined && run.placement !== placementOf(model.pod);
  const otherDeploy = run.release !== release || run.rerun !== rerun || otherRevisions;
  return otherDeploy || misplaced || (!specReverted && (betterModel || otherSpec));
}

/** The API server's refusal of a Job stays in the condition while the write is tried again. */
function orRefusal(progress: Progress, { migrator }: Context): Progress {
  const last = progressOf(migrator);
  const refused = last?.reason === 'CreateError' && (migrator.status.release ?? progress.release) === progress.release;
  return refused ? { reason: 'CreateError', release: progress.release, message: last.message ?? '' } : progress;
}

/** The progress to report when there is no Job to create. */
function progressAtRest(context: Context): Progress {
  const { due, status, options } = context;
  const open = due.findLast(({ release }) => migrationOf(status, release)?.state !== 'Failed');
  const blocked = open && options.problems.length === 0 ? jobFor(open, context) : undefined;
  if (blocked && 'reason' in blocked) return blocked;
  const failed = due.findLast(({ release }) => migrationOf(status, release)?.state === 'Failed');
  return failed && options.problems.length === 0 ? failureOf(failed.release, context) : atRest(context);
}

/** A try that runs is never killed. One that has not begun is dropped if it is unwanted or outdated. */
function whileRunning(run: Run, context: Context): Decision {
  const { status, due, options, now } = context;
  const migration = migrationOf(status, run.release);
  const isWanted = migration?.state === 'Running' && migration.jobUID === run.uid && !migration.overtaken;
  const target = due.find(({ release }) => release === run.release);
  const request = target && options.problems.length === 0 ? jobFor(target, context) : undefined;
  const isReplaced = !run.hasRun && request && 'model' in request && isOutdated(run, request, context);
  const isDropped = isWanted ? isReplaced : run.abortable;
  const step = isDropped ? DELETE : run.phase === 'unstarted' ? START : follow(run, now);
  const hasWork = due.some(({ release }) => migrationOf(status, release)?.state !== 'Failed');
  if (!hasWork && !status.exclusive) return { context, progress: progressAtRest(context), step };
  const progress = running(run, context);
  return { context, progress: step === START ? orRefusal(progress, context) : progress, step };
}

/** The decision while the next Job must wait. The previous Job is left alone, so that its log survives a rollback. */
function notYet({ target: { release }, waitMs }: Next, context: Context, postGoesFirst: boolean): Decision | undefined {
  const { name } = context.migrator.metadata;
  if (postGoesFirst) {
    const message = `The Job ${postJobName(name)} of the release before goes ahead of ${release}`;
    return { context, progress: { reason: 'WaitingForPostStep', release, message }, step: NONE };
  }
  const migration = migrationOf(context.status, release);
  // Check prerequisites only before the first try, since a prerequisite Job may be cleaned up between tries.
  if (context.unmet?.length && migration?.state === 'Pending')
    return { context, progress: waitingFor(context.unmet, release), step: LOOK_AGAIN };
  if (waitMs === 0) return undefined;
  const settling = `The Job ${jobName(name)} starts for ${release} once the rollout has settled`;
  const message = migration?.state === 'Retrying' ? retrying(migration, context) : settling;
  return { context, progress: { reason: 'MigrationsRunning', release, message }, step: { action: 'wait', ms: waitMs } };
}

/** The Job is made suspended, and `Running` is saved before it is started. */
function withJob(run: Run, { target, request }: Next, context: Context): Decision {
  const { release } = target;
  const progress = starting(release, context);
  if (
    run.phase === 'unstarted' &&
    !run.deleting &&
    run.uid !== context.status.lastJobUID &&
    !isOutdated(run, request, context)
  ) {
    const started = dispatch(context, release, { type: 'started', deploy: deployOf(target, context), jobUID: run.uid });
    return { context: started, progress, step: START };
  }
  if (run.phase !== 'failed' || run.release === release) return { context, progress, step: DELETE };
  const message = `The failed Job ${run.name} of ${run.release} makes way for ${release}`;
  const replaced = dispatch(context, run.release, { type: 'jobReplaced' });
  return { context: replaced, progress: { reason: 'StaleJob', release, message }, step: DELETE };
}

function withNoJob({ request }: Next, context: Context): Decision {
  const { release } = request;
  const { job, jobPods } = context;
  if (job) {
    const message = `The Job ${job.metadata.name} exists and is not this Migrator's; delete it, or rename the Migrator`;
    return { context, progress: { reason: 'CreateError', release, message }, step: LOOK_AGAIN };
  }
  const leftover = jobPods.find((pod) => !hasEnded(pod));
  if (leftover) {
    const message = `${release} waits for the pod ${leftover.metadata.name} of an earlier Job to end`;
    return { context, progress: { reason: 'StaleJob', release, message }, step: LOOK_AGAIN };
  }
  return { context, progress: orRefusal(starting(release, context), context), step: { action: 'create', ...request } };
}

export function decideMigration(context: Context, postGoesFirst: boolean): Decision {
  const { run, status } = context;
  const owner = status.migrations?.find((migration) => 'jobUID' in migration && run && migration.jobUID === run.uid);
  if (run && (run.phase === 'running' || owner?.state === 'Running')) return whileRunning(run, context);
  const next = nextJob(context);
  // A failed Job stays for its log, for as long as its release is wanted.
  if (!next) return { context, progress: progressAtRest(context), step: owner ? NONE : cleanUp(run, context) };
  const unlessUnstarted = (step: Step): Step => (run?.phase === 'unstarted' ? DELETE : step);
  const waiting = notYet(next, context, postGoesFirst);
  if (waiting) return { ...waiting, step: unlessUnstarted(waiting.step) };
  // Stop the old pods before creating an exclusive Job, since a queue such as Kueue may start the Job at any time.
  const { context: cleared, wait } = clearTheWay(next.target, context);
  if (wait) return { context: cleared, progress: wait[0], step: unlessUnstarted(wait[1]) };
  return run ? withJob(run, next, cleared) : withNoJob(next, cleared);
}

/** A ReadWriteOncePod claim that the Job needs, and the workloads whose old pod must release it first. */
export function exclusiveClaimOf(context: Context): MigratorStatus['exclusiveClaim'] {
  const { due, migrator, accessModes, selected } = context;
  const isForOnePod = (claim: string): boolean => String(accessModes[claim]) === 'ReadWriteOncePod';
  const found = due.flatMap((target) => {
    const request = Object.keys(accessModes).some(isForOnePod) ? jobFor(target, context) : undefined;
    const pod = request && 'model' in request ? request.model.pod : undefined;
    const application = pod && applicationOf(pod, migrator.spec?.container);
    const name = application && claimsOfJob(pod, application, migrator.spec?.job ?? {}).find(isForOnePod);
    const users = target.workloads.filter((workload) =>
      nextPodOf(workload, selected).spec.volumes?.some((volume) => volume.persistentVolumeClaim?.claimName === name),
    );
    return name ? { name, workloads: users.map((workload) => workload.name) } : [];
  });
  return found[0];
}
