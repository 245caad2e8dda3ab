// What an operator may ask of a Migrator, and which event each request is.
import { shellQuote } from '@podtender/async';
import type { Context } from '../context.ts';
import type { Run } from '../job/run.ts';
import { dispatchPost, specMayBeFor } from '../post/observe.ts';
import type { Post, PostEvent } from '../post/state.ts';
import { deployOf, dispatch, migrationOf } from '../pre/observe.ts';
import { amended, entryOf, fencedBy, isMigrated, isSame, latestOf, without } from '../releases/history.ts';
import { isWrittenAs } from '../releases/release.ts';
import { isInUse, targetOf, withStatus } from '../releases/wanted.ts';
import { CRD_OUTDATED, HISTORY_PRUNED, postProgressOf } from './conditions.ts';
import type { HistoryEntry, Request } from './migrator.ts';
import { postStepOf, specIsFor } from './spec.ts';
import { timestamp } from './time.ts';

/** Returns the context with the request applied, or the reason for refusing it. */
type Handler = (request: Request & { by: string }, context: Context) => Context | string;

const WORDING: Record<Request['action'], string> = {
  retry: 'retry',
  skip: 'skip',
  rerun: 'rerun',
  'retry-post': 'retry the post step of',
  'skip-post': 'skip the post step of',
  'rerun-post': 'rerun the post step of',
  approve: 'approve the post step of',
  allow: 'allow',
};

function whyBusy(run: Run | undefined, release: string, { migrator }: Context): string | undefined {
  if (run?.release !== release || run.phase !== 'running' || run.stuck) return undefined;
  const patch = `'{"spec":{"activeDeadlineSeconds":1}}'`;
  const command = `kubectl patch job -n ${migrator.metadata.namespace} ${run.name} -p ${patch}`;
  return `the Job ${run.name} is running for ${release}; let it end, or make it fail: ${command}`;
}

function whyUnused(release: string, context: Context): string | undefined {
  return isInUse(release, context) ? undefined : `no selected pod or workload has the release ${release}`;
}

function whyNotOpen(release: string, { migrator, status, due }: Context): string | undefined {
  const { name } = migrator.metadata;
  if (due.some((target) => target.release === release)) return undefined;
  if (fencedBy(status, release))
    return `${release} is fenced; to let its pods start, run: podtender migrations allow ${name} --release ${shellQuote(release)}`;
  return isMigrated(status, release)
    ? `${release} needs no migration any more; to run its Job again: podtender migrations rerun ${name}`
    : undefined;
}

const rerun: Handler = ({ id, release }, context) => {
  const { migrator, status, run } = context;
  if (!isMigrated(status, release)) return `${release} has not been migrated; use retry`;
  if (!specIsFor(migrator, release)) return `the spec is for ${migrator.spec?.forRelease ?? ''}`;
  const refusal = whyBusy(run, release, context) ?? whyUnused(release, context);
  const reset = dispatch(context, release, { type: 'retry' }).status;
  return refusal ?? withStatus(context, { ...reset, rerun: { id, release } });
};

const retry: Handler = ({ release }, context) => {
  const { status, run } = context;
  const entry = entryOf(status, release);
  const hasFailed = entry && (entry.lastFailure ?? !isMigrated(status, release));
  const busy = whyBusy(run, release, context);
  const closed = whyNotOpen(release, context) ?? whyUnused(release, context);
  if (closed) return closed;
  // After a failure, fixing the spec has already set off the retry.
  if (busy) return hasFailed ? context : busy;
  if (!hasFailed && migrationOf(status, release)?.state === 'Pending') return `${release} has not failed`;
  const retried = dispatch(context, release, { type: 'retry' });
  return isMigrated(status, release) ? retried : withStatus(retried, without(retried.status, release));
};

const skip: Handler = ({ release, by }, context) => {
  const { migrator, status, run, wanted } = context;
  const noHistory = migrator.crd === 'no-history' ? `a skip could not be remembered. ${HISTORY_PRUNED}` : undefined;
  const refusal =
    whyNotOpen(release, context) ?? noHistory ?? whyBusy(run, release, context) ?? whyUnused(release, context);
  const target = targetOf(release, wanted, status.rerun?.release === release ? status.rerun.id : undefined);
  return (
    refusal ??
    dispatch(context, release, {
      type: 'skip',
      deploy: deployOf(target, context),
      by,
    })
  );
};

const allow: Handler = ({ release }, context) => {
  const { status } = context;
  const fenced = (status.history ?? []).filter((entry) => entry.fencedBy);
  const named = entryOf(status, release) ?? fenced.find((entry) => isWrittenAs(entry.release, release));
  const allowed = fenced.filter((entry) => named && (entry === named || entry.partOf === named.release));
  const names = (entries: HistoryEntry[]): string[] => entries.map((entry) => entry.release);
  if (allowed.length > 0) return withStatus(context, amended(status, names(allowed), { fencedBy: undefined }));
  return `${release} is not fenced${fenced.length > 0 ? `; these are: ${names(fenced).slice(0, 10).join(', ')}` : ''}`;
};

/** For a request about the latest release's post step, which must be in one of these states. */
function aboutPost(
  states: Post['state'][],
  eventFor: (by: string, entry: HistoryEntry, context: Context) => PostEvent | string,
): Handler {
  return ({ release, by }, context) => {
    const { status, postRun } = context;
    const entry = latestOf(status);
    if (!entry || !isSame(status, release, entry)) return `${release} is not the latest release`;
    if (!entry.post) return `${entry.release} has no post step`;
    if (!states.includes(entry.post.state)) return `its post step is ${entry.post.state}`;
    // The Job is still suspended, but another runner replica could start it at any moment.
    if (
      entry.post.state === 'Running' &&
      postRun?.phase === 'unstarted' &&
      postProgressOf(context)?.reason !== 'CreateError'
    )
      return 'its Job is about to start';
    const event = whyBusy(postRun, postRun?.release ?? '', context) ?? eventFor(by, entry, context);
    return typeof event === 'string' ? event : dispatchPost(context, entry.release, event);
  };
}

/**
 * The retry event for a post step. It uses the current spec, so a fix applies, unless that may be a later release's.
 */
function again(by: string, entry: HistoryEntry, context: Context): PostEvent | string {
  const copy = entry.post && 'step' in entry.post ? entry.post.step : undefined;
  const step = (specMayBeFor(entry, context) ? postStepOf(context.migrator) : undefined) ?? copy;
  return step ? { type: 'retry', step, by } : `the spec has no post step for ${entry.release}`;
}

const HANDLERS: Record<Request['action'], Handler> = {
  retry,
  skip,
  rerun,
  allow,
  'retry-post': aboutPost(['Waiting', 'Running', 'Failed'], again),
  'rerun-post': aboutPost(['Succeeded', 'Skipped', 'Failed'], again),
  'skip-post': aboutPost(['Waiting', 'Running', 'Failed'], (by) => ({ type: 'skip', by })),
  approve: aboutPost(['Waiting'], (by) => ({ type: 'approved', by })),
};

function handle(request: Request, context: Context): Context | string {
  if (request.action !== 'retry' && request.action !== 'skip' && context.migrator.crd === 'no-history')
    return CRD_OUTDATED;
  return HANDLERS[request.action]({ ...request, by: request.by ?? 'someone' }, context);
}

/** Why the request would be refused; undefined if it can be granted. */
export function whyRefused(request: Request, context: Context): string | undefined {
  const answer = handle(request, context);
  return typeof answer === 'string' ? answer : undefined;
}

export function withRequest(context: Context): Context {
  const { request } = context.options;
  if (!request || request.id === context.status.lastRequest?.id) return context;
  const { id, action, release, by = 'someone' } = request;
  const answer = handle(request, context);
  const accepted = typeof answer !== 'string';
  const message = `${by} asked to ${WORDING[action]} ${release}${accepted ? '' : `, but ${answer}`}`;
  const lastRequest = { id, action, release, by, time: timestamp(context.now), accepted, message };
  return withStatus(context, { ...(accepted ? answer : context).status, lastRequest });
}
