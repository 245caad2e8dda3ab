// The step after the rollout: what to do next.
import { hasEnded } from '@podtender/contracts';
import { postProgressOf, type PostProgress } from '../api/conditions.ts';
import type { HistoryEntry } from '../api/migrator.ts';
import { postJobName } from '../api/names.ts';
import { jobHashOf } from '../api/spec.ts';
import type { Context, Step } from '../context.ts';
import { modelFor } from '../job/model.ts';
import type { Model } from '../job/request.ts';
import { describe, type Run } from '../job/run.ts';
import { cleanUp, DELETE, follow, LOOK_AGAIN, NONE, START } from '../job/steps.ts';
import { isSame, latestOf, olderThan } from '../releases/history.ts';
import { dispatchPost, successorOf, untakenChange } from './observe.ts';
import { olderPods } from './older.ts';
import { forConditions, forOldPods, type Wait, type Waiting } from './waits.ts';

export interface PostDecision {
  context: Context;
  /** Undefined for a Migrator that has no such step. */
  progress: PostProgress | undefined;
  step: Step;
  /** The post step is running or ready to run, so no migration may start. */
  goesFirst: boolean;
}

const FENCING = 'fences older releases, and waits for admissions in flight';
const AT_ONCE: Step = { action: 'wait', ms: 0 };

/** The pod of a Job that was deleted may outlast it. */
function hasLivePod({ postJobPods }: Context): boolean {
  return postJobPods.some((pod) => !hasEnded(pod));
}

function waitingIn({ status }: Context): Waiting | undefined {
  const entry = latestOf(status);
  return entry?.post?.state === 'Waiting' ? { ...entry, post: entry.post } : undefined;
}

function decision({ release }: HistoryEntry, wait: Wait, context: Context, goesFirst = true): PostDecision {
  const message = [`The post step of ${release} ${wait.message}`, untakenChange(context)].filter(Boolean).join('. ');
  return { context, progress: { reason: wait.reason, release, message }, step: wait.step, goesFirst };
}

/** The API server's refusal of the post Job, which stays in the condition while the write is retried. */
function refusalIn({ migrator }: Context): string | undefined {
  const { reason, message = '' } = postProgressOf(migrator) ?? {};
  return reason === 'CreateError' ? message : undefined;
}

/** Why the post Job cannot be created, and what to do meanwhile. */
function whyNoJob(create: Step, context: Context): [message: string, step: Step] | undefined {
  const { run, postJob, postRun } = context;
  if (postRun) return undefined;
  if (postJob) return [`The Job ${postJob.metadata.name} exists and is not this Migrator's; delete it`, LOOK_AGAIN];
  const refusal = refusalIn(context);
  return refusal === undefined ? undefined : [refusal, run?.phase === 'unstarted' ? NONE : create];
}

/** The Job is made suspended, and `Running` is saved before it is started. */
function launch(entry: Waiting, model: Model, context: Context): PostDecision {
  const { migrator, run, postRun } = context;
  const { release, post } = entry;
  const message = `runs as the Job ${postJobName(migrator.metadata.name)}`;
  const running = (step: Step, after = context): PostDecision =>
    decision(entry, { reason: 'PostMigrationsRunning', message, step }, after);
  const [work, attempt] = [post.step ?? {}, post.fence?.drainedAt];
  const create: Step = { action: 'create', release, model, work, attempt };
  const refused = whyNoJob(create, context);
  // A step whose Job cannot be made holds up no later release.
  if (refused)
    return {
      context,
      progress: { reason: 'CreateError', release, message: refused[0] },
      step: refused[1],
      goesFirst: false,
    };
  // Wait until the unstarted migration Job has been deleted, since another runner could still start it.
  if (run?.phase === 'unstarted') return running(LOOK_AGAIN);
  if (!postRun) return running(hasLivePod(context) ? LOOK_AGAIN : create);
  const fits =
    postRun.phase === 'unstarted' && postRun.attempt === attempt && postRun.uid !== post.jobUID && !postRun.deleting;
  if (!fits || postRun.jobHash !== jobHashOf(migrator, work)) return running(DELETE);
  return running(START, dispatchPost(context, release, { type: 'started', jobUID: postRun.uid }));
}

/** Pods that were admitted before the fence may still appear, so the Job waits for them. */
function fence(entry: Waiting, model: Model, context: Context): PostDecision {
  const { release, post } = entry;
  const fencing = (after: Context, step: Step): PostDecision =>
    decision(entry, { reason: 'Fencing', message: FENCING, step }, after);
  if (!post.fence) {
    const open =
      post.step?.rollback === 'Allow' ? [] : olderThan(context.status, entry).filter((each) => !each.fencedBy);
    return fencing(
      dispatchPost(context, release, { type: 'fenced', releases: open.map((each) => each.release) }),
      AT_ONCE,
    );
  }
  // The wait begins when the fence has been read back, since a write may land long after it was decided on.
  if (!post.fence.drainedAt) {
    const ms = post.fence.releases.length > 0 ? context.drainMs : 0;
    return fencing(dispatchPost(context, release, { type: 'draining', ms }), { action: 'wait', ms });
  }
  const ms = Date.parse(post.fence.drainedAt) - context.now;
  return ms > 0 ? fencing(context, { action: 'wait', ms }) : launch(entry, model, context);
}

function whileWaiting(given: Waiting, before: Context): PostDecision {
  const old = olderPods(given, before);
  // The rest of the namespace is read only for a step that was saved as Waiting, and has no selected old pod.
  if (old.length === 0 && !before.neighbours)
    return decision(
      given,
      { reason: 'WaitingForOldPods', message: 'looks for pods of older releases', step: AT_ONCE },
      before,
    );
  const context = dispatchPost(before, given.release, { type: 'oldPods', left: old.length > 0 });
  const entry = waitingIn(context) ?? given;
  const giveWay = (wait: Wait): PostDecision => {
    const isLive = hasLivePod(context);
    const step = context.postRun?.phase === 'unstarted' ? DELETE : isLive ? LOOK_AGAIN : wait.step;
    // Keep the fence while a pod runs or an unstarted Job exists, since a queue such as Kueue could still start it.
    const keepsFence = isLive || step === DELETE;
    return decision(
      entry,
      { ...wait, step },
      keepsFence ? context : dispatchPost(context, entry.release, { type: 'blocked' }),
      keepsFence,
    );
  };
  const wait = old.length > 0 ? forOldPods(old, context) : forConditions(entry, context);
  if (wait) return giveWay(wait);
  const model = modelFor(entry.release, context, (each) => isSame(context.status, each, entry));
  if (typeof model === 'string') return giveWay({ reason: 'Error', message: `has no Job: ${model}`, step: NONE });
  return fence(entry, model, context);
}

function progressOfJob(run: Run, context: Context): PostProgress {
  const { release } = run;
  const refusal = run.phase === 'unstarted' ? refusalIn(context) : undefined;
  if (refusal !== undefined) return { reason: 'CreateError', release, message: refusal };
  const command = `podtender migrations retry ${context.migrator.metadata.name} --post`;
  return {
    reason: 'PostMigrationsRunning',
    release,
    message: `The post step of ${release} runs as the Job ${describe(run, command)}`,
  };
}

/** A Job that has begun runs to its end, whatever the status says. One that has not is replaced if its spec changes. */
function whileRunning(run: Run, context: Context): PostDecision {
  const { migrator, status, due, now } = context;
  const entry = status.history?.find(({ post }) => post?.jobUID === run.uid);
  const running = { context, progress: progressOfJob(run, context), goesFirst: true };
  if (run.hasRun) return { ...running, step: NONE };
  if (entry?.post?.state !== 'Running') return { ...running, step: DELETE };
  const isInTheWay =
    run.phase === 'unstarted' && (olderPods(entry, context).length > 0 || (refusalIn(context) && due.length > 0));
  if (isInTheWay || run.jobHash !== jobHashOf(migrator, entry.post.step ?? {}))
    return { ...running, context: dispatchPost(context, entry.release, { type: 'withdrawn' }), step: DELETE };
  return { ...running, step: run.phase === 'unstarted' ? START : follow(run, now) };
}

function atRest(entry: HistoryEntry | undefined, context: Context): PostProgress | undefined {
  const { name } = context.migrator.metadata;
  if (entry?.post?.state === 'Failed') {
    const remedy = `Read its log, fix the cause, then run: podtender migrations retry ${name} --post`;
    const message = `The Job ${postJobName(name)} failed for ${entry.release}: ${entry.post.message ?? ''}. ${remedy}`;
    return { reason: 'PostMigrationsFailed', release: entry.release, message };
  }
  if (!context.migrator.spec?.post) return undefined;
  const next = entry ? successorOf(entry, context) : context.due[0]?.release;
  if (!entry?.post || next) {
    const message = next ? `The post step of ${next} waits for its migration` : 'The post step waits for a new release';
    return { reason: 'WaitingForMigration', release: next, message };
  }
  const { release, post } = entry;
  if (post.state === 'Succeeded') {
    const message = `The post step of ${release} ${post.message === 'no-op' ? 'had nothing to do' : 'has run'}`;
    return { reason: 'PostMigrationsSucceeded', release, message };
  }
  return {
    reason: 'PostMigrationsSkipped',
    release,
    message: `The post step of ${release} was ${post.state.toLowerCase()}`,
  };
}

export function decidePost(context: Context): PostDecision {
  const { status, postRun } = context;
  const isStarted = status.history?.some(({ post }) => post?.state === 'Running');
  if (postRun && (postRun.phase === 'running' || isStarted)) return whileRunning(postRun, context);
  const waiting = waitingIn(context);
  if (waiting) return whileWaiting(waiting, context);
  const entry = latestOf(status);
  const goesFirst = hasLivePod(context);
  // The latest release's failed Job stays, for its log.
  const isKept = entry?.post?.state === 'Failed' && entry.post.jobUID === postRun?.uid;
  return {
    context,
    progress: atRest(entry, context),
    step: goesFirst ? LOOK_AGAIN : isKept ? NONE : cleanUp(postRun, context),
    goesFirst,
  };
}
