// Turns what has happened into events of the post step's state machine, and keeps the fence in the history.
import type { HistoryEntry, Migrator } from '../api/migrator.ts';
import { parseDurationOrZero } from '../api/options.ts';
import { postStepOf, specHashOf, specIsFor } from '../api/spec.ts';
import type { PostStep } from '../api/work.ts';
import type { Context } from '../context.ts';
import type { Run } from '../job/run.ts';
import { currentRelease } from '../pre/progress.ts';
import { amended, isMigrated, isSame, latestOf, olderThan } from '../releases/history.ts';
import { withRun } from '../releases/runs.ts';
import { withStatus } from '../releases/wanted.ts';
import { transition, type PostEvent, type WaitingPost } from './state.ts';

/** Long enough that the usual quick rollback still finds its schema. */
const DEFAULT_DELAY = '10m';

/** Every change of a post step's state, and every fence that it puts up or lifts, is made here. */
export function dispatchPost(context: Context, release: string, event: PostEvent): Context {
  const { status, now } = context;
  const before = status.history?.find((entry) => entry.release === release)?.post;
  const { post, fence = [], unfence = [] } = transition(before, event, now);
  const fenced = amended(amended(status, unfence, { fencedBy: undefined }), fence, { fencedBy: release });
  const own = { step: 'post', release, by: post?.approvedBy };
  const record =
    event.type === 'started'
      ? { ...own, trigger: own.by ? 'Request' : 'Rollout', result: 'Running', jobUID: event.jobUID }
      : event.type === 'skip' && { ...own, trigger: 'Request', by: event.by, result: 'Skipped' };
  return withStatus(context, amended(record ? withRun(fenced, record, now) : fenced, [release], { post }));
}

/** Whether a fence may go up at any moment, so that only the API server can say if a pod may start. */
export function mayFence({ spec, status }: Migrator): boolean {
  const isOpen = /^(Waiting|Running|Failed)$/.test(latestOf(status)?.post?.state ?? '');
  return spec?.post !== undefined || spec?.exclusive === true || isOpen;
}

/** A queue such as Kueue may start the Job before its uid is saved; the Job is then recognised by its attempt. */
function isJobOf({ jobUID, fence }: Pick<WaitingPost, 'jobUID' | 'fence'>, { uid, attempt }: Run): boolean {
  return uid === jobUID || (attempt !== undefined && attempt === fence?.drainedAt);
}

export function observePostJob(given: Context): Context {
  const { postRun: run, status } = given;
  const [open] = (status.history ?? []).flatMap(({ release, post }) =>
    post?.state === 'Running' || post?.state === 'Waiting' ? { release, post } : [],
  );
  if (!open) return given;
  const { release, post } = open;
  if (!run || !isJobOf(post, run)) return post.jobUID ? dispatchPost(given, release, { type: 'jobDeleted' }) : given;
  const hasBegun = run.hasRun || (run.phase === 'running' && !post.jobUID);
  const context = hasBegun ? dispatchPost(given, release, { type: 'started', jobUID: run.uid }) : given;
  if (run.phase === 'failed') return dispatchPost(context, release, { type: 'failed', message: run.detail });
  return run.phase === 'succeeded'
    ? dispatchPost(context, release, { type: 'succeeded', didNothing: run.didNothing })
    : context;
}

/** Another release that is due for a migration. The spec may already be meant for that release. */
export function successorOf(entry: HistoryEntry, { due }: Context): string | undefined {
  return due.find(({ release }) => release !== entry.release)?.release;
}

export function specMayBeFor(entry: HistoryEntry, context: Context): boolean {
  return context.migrator.spec?.forRelease ? specIsFor(context.migrator, entry.release) : !successorOf(entry, context);
}

/** Notes a `spec.post` that is probably a later release's, so that it needs approval if that release is rolled back. */
function withDoubt(context: Context, { release }: HistoryEntry, step: PostStep | undefined): Context {
  return withStatus(context, amended(context.status, [release], { doubtfulPost: step && specHashOf(step) }));
}

function withFirstCopy(latest: HistoryEntry, context: Context): Context {
  const { migrator, status } = context;
  const step = postStepOf(migrator);
  if (!step) return context;
  const wasMigrated = isMigrated(migrator.status, latest.release);
  if (!specMayBeFor(latest, context)) {
    const superseded = { type: 'superseded', message: 'the spec had moved on when it was migrated' } as const;
    return wasMigrated ? withDoubt(context, latest, step) : dispatchPost(context, latest.release, superseded);
  }
  const addedLater = !migrator.spec?.forRelease && wasMigrated;
  // After a rollback the spec is that of an older release.
  if (addedLater && !isSame(status, currentRelease(context) ?? '', latest)) return context;
  return dispatchPost(context, latest.release, { type: 'planned', step, addedLater: addedLater || undefined });
}

export function delayOf({ delay = DEFAULT_DELAY }: PostStep = {}): number {
  return parseDurationOrZero(delay) ?? 0;
}

function isNoLooser(step: PostStep, than: PostStep): boolean {
  const keepsApproval = step.approval === 'Manual' || than.approval !== 'Manual';
  const keepsFence = step.rollback !== 'Allow' || than.rollback === 'Allow';
  return keepsApproval && keepsFence && delayOf(step) >= delayOf(than);
}

/**
 * Updates the release's copy of `spec.post`. Without `forRelease` a change may be meant for the next release, so it is
 * accepted only if it runs the same work and loosens no safeguard.
 */
function withFreshCopy(latest: HistoryEntry, copy: PostStep, addedLater: boolean, context: Context): Context {
  const { migrator } = context;
  const step = postStepOf(migrator);
  const isOwn = specMayBeFor(latest, context);
  const sameWork = step !== undefined && specHashOf(step) === specHashOf(copy);
  if (step ? addedLater && sameWork && !isOwn : isOwn)
    return withDoubt(dispatchPost(context, latest.release, { type: 'cancelled' }), latest, step);
  const isTaken = step && isOwn && (migrator.spec?.forRelease || (sameWork && isNoLooser(step, copy)));
  return isTaken ? dispatchPost(context, latest.release, { type: 'planned', step }) : context;
}

/** Copies `spec.post` to the latest release, and marks the waiting post steps of older releases as superseded. */
export function followPostSpec(given: Context): Context {
  const latest = latestOf(given.status);
  if (!latest) return given;
  const superseded = { type: 'superseded', message: `${latest.release} was migrated before it could run` } as const;
  const context = olderThan(given.status, latest)
    .filter(({ post }) => post?.state === 'Waiting')
    .reduce((sum, { release }) => dispatchPost(sum, release, superseded), given);
  const { post } = latest;
  if (!post) return withFirstCopy(latest, context);
  if (post.state === 'Running' && context.postRun?.stuck) return withFreshCopy(latest, post.step ?? {}, false, context);
  const mayChange = post.state === 'Waiting' && !post.jobUID;
  return mayChange ? withFreshCopy(latest, post.step ?? {}, post.addedLater ?? false, context) : context;
}

/** The warning for a change of `spec.post` that may be meant for the waiting step, but was not applied to it. */
export function untakenChange(context: Context): string | undefined {
  const latest = latestOf(context.status);
  const step = postStepOf(context.migrator);
  if (latest?.post?.state !== 'Waiting' || !step || !specMayBeFor(latest, context)) return undefined;
  const { step: copy = {} } = latest.post;
  if (specHashOf(step) === specHashOf(copy) && isNoLooser(step, copy)) return undefined;
  const command = `podtender migrations retry ${context.migrator.metadata.name} --post`;
  return `spec.post has changed since ${latest.release} was migrated; if the change is meant for it, run: ${command}`;
}
