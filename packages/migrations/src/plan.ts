// A Migrator's next steps, and the status that must be saved before they are taken.
//
// releases/wanted.ts says what the templates want and what of that is due. pre/observe.ts tells each migration's state
// machine, and pre/decide.ts picks the step. post/ does the same for the step after the rollout.
import { hasEnded } from '@podtender/contracts';
import { withProgress, type PostProgress, type Progress } from './api/conditions.ts';
import type { MigratorStatus } from './api/migrator.ts';
import { optionsOf } from './api/options.ts';
import { withRequest } from './api/requests.ts';
import type { Context, Limits, Observed, Snapshot, Step } from './context.ts';
import { runOf, type Job, type Run } from './job/run.ts';
import { LOOK_AGAIN } from './job/steps.ts';
import { noticeOf, noticesOf, type Notice } from './notices.ts';
import { decidePost } from './post/decide.ts';
import { followPostSpec, observePostJob } from './post/observe.ts';
import { decideMigration, exclusiveClaimOf } from './pre/decide.ts';
import { exclusiveOf } from './pre/exclusive.ts';
import { followWanted, observeMigration } from './pre/observe.ts';
import { settlingOf } from './pre/progress.ts';
import { rolloutSteps, type RolloutStep } from './pre/rollouts.ts';
import { bounded } from './releases/history.ts';
import { selectedPodsOf } from './releases/pods.ts';
import { withAwaitedNames, withFencesByImage, withRenamedReleases } from './releases/renaming.ts';
import { withRevisions } from './releases/revisions.ts';
import { runsOf } from './releases/runs.ts';
import { withStatus } from './releases/wanted.ts';

export interface Plan {
  status: MigratorStatus;
  progress: Progress;
  postProgress: PostProgress | undefined;
  step: Step;
  rollouts: RolloutStep[];
  notices: Notice[];
}

/** Placeholder limits for read-only callers. The end of any wait that the runner has begun is in the status. */
const NO_LIMITS: Limits = { historyLimit: Infinity, settleMs: 1, retryDelayMs: 1, drainMs: 0 };

export function observe(snapshot: Snapshot, now: number, limits: Limits = NO_LIMITS): Observed {
  const { migrator, job, pods, jobPods, postJob, postJobPods, warnings } = snapshot;
  const own = (found: Job | undefined, itsPods: typeof pods): Run | undefined =>
    found?.metadata.ownerReferences?.some(({ uid }) => uid === migrator.metadata.uid)
      ? runOf(found, itsPods, warnings, now)
      : undefined;
  const runs = { run: own(job, jobPods), postRun: own(postJob, postJobPods) };
  return {
    ...snapshot,
    ...limits,
    ...runs,
    selected: selectedPodsOf(pods, migrator),
    options: optionsOf(migrator),
    now,
  };
}

/** Adds to the history every name by which pods and templates now refer to its releases and revisions. */
function withNames(given: Context): Context {
  const context = withStatus(given, withAwaitedNames(given.status, given));
  return withStatus(context, withRevisions(context));
}

/** Builds the context, with everything that the snapshot shows to have happened recorded in its status. */
export function contextOf(snapshot: Snapshot, now: number, limits: Limits = NO_LIMITS): Context {
  const observed = observe(snapshot, now, limits);
  const renamed = withFencesByImage(withRenamedReleases(snapshot.migrator.status, observed), observed);
  const changes = [withNames, observeMigration, observePostJob, withRequest, withNames, followWanted, followPostSpec];
  return changes.reduce((context, change) => change(context), withStatus(observed, renamed));
}

/** The fields of the status that follow from the rest. */
function withDerived(context: Context): Context {
  const { status, pods, selected, wanted, historyLimit } = context;
  const inUse = new Set([
    ...selected.flatMap(({ release, awaited = release }) => [release, awaited]),
    ...wanted.map(({ release }) => release),
  ]);
  const podsToReplace = status.podsToReplace?.filter((uid) =>
    pods.some((pod) => pod.metadata.uid === uid && !hasEnded(pod)),
  );
  return withStatus(context, {
    ...status,
    history: bounded(status.history ?? [], historyLimit, inUse),
    podsToReplace: podsToReplace?.length ? podsToReplace : undefined,
    runs: runsOf(context),
    settling: settlingOf(context),
    exclusive: exclusiveOf(context),
    exclusiveClaim: exclusiveClaimOf(context),
  });
}

/** Picks the most urgent step: a write before a wait, and on a tie the earliest in the list. */
function soonest(steps: Step[]): Step {
  const delayOf = (step: Step): number => (step.action === 'wait' ? step.ms : step.action === 'none' ? Infinity : -1);
  return steps.reduce((first, step) => (delayOf(step) < delayOf(first) ? step : first));
}

/** Requeues when settling ends, and polls while pods are being replaced, since pod readiness is not on the bus. */
function timersOf({ status, now }: Context): Step[] {
  const delays = [status.podsToReplace ? 2000 : 0, Date.parse(status.settling?.until ?? '') - now];
  return delays.flatMap((ms) => (ms > 0 ? { action: 'wait', ms } : []));
}

function withClaim(progress: Progress, { exclusiveClaim: claim }: MigratorStatus): Progress {
  if (!claim?.workloads.length) return progress;
  const remark = `The Job needs the claim ${claim.name}, which only one pod can have, so the old pod of ${claim.workloads.join(', ')} goes first`;
  return { ...progress, message: `${remark}. ${progress.message}` };
}

export function planFor(snapshot: Snapshot, now: number, limits: Limits = NO_LIMITS): Plan {
  const post = decidePost(withDerived(contextOf(snapshot, now, limits)));
  const { context, step, ...decision } = decideMigration(post.context, post.goesFirst);
  const { migrator, status, run, postRun } = context;
  const both = { progress: withClaim(decision.progress, status), postProgress: post.progress };
  const once = (wanted: Step, job: Run | undefined): Step =>
    job?.deleting && wanted.action === 'delete' ? LOOK_AGAIN : wanted;
  return {
    ...both,
    status: withProgress(status, both, migrator, now),
    step: soonest([once(step, run), { ...once(post.step, postRun), post: true }, ...timersOf(context)]),
    rollouts: rolloutSteps(context),
    notices: [...noticesOf(context), ...noticeOf(both.progress), ...noticeOf(post.progress)],
  };
}
