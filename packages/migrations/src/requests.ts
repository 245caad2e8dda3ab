// What an operator may ask of a Migrator, and what each request does to its status.
import { shellQuote } from '@podtender/async';
import { CRD_OUTDATED, HISTORY_PRUNED, timestamp } from './conditions.ts';
import { amended, entryOf, fencedBy, isMigrated, isSame, latestOf, recorded, without } from './history.ts';
import type { Run } from './job.ts';
import { dueReleases } from './members.ts';
import { hasCurrentCrd, keepsHistory, type HistoryEntry, type MigratorStatus, type Request } from './migrator.ts';
import { specMayBeFor, withEnd, withoutFence, withPost } from './post-record.ts';
import { isWrittenAs } from './release.ts';
import type { Facts } from './scene.ts';
import { postStepOf, specIsFor } from './spec.ts';

/** Gives the status once the request is granted, or why it cannot be. */
type Handler = (request: Request & { by: string }, status: MigratorStatus, facts: Facts) => MigratorStatus | string;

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

function whyBusy(run: Run | undefined, release: string, { migrator }: Facts): string | undefined {
  if (run?.release !== release || run.phase !== 'running' || run.stillborn) return undefined;
  const patch = `'{"spec":{"activeDeadlineSeconds":1}}'`;
  const command = `kubectl patch job -n ${migrator.metadata.namespace} ${run.name} -p ${patch}`;
  return `the Job ${run.name} is running for ${release}; let it end, or make it fail: ${command}`;
}

function whyUnused(release: string, { members }: Facts): string | undefined {
  return members.some((member) => member.release === release)
    ? undefined
    : `no selected pod has the release ${release}`;
}

function whyNotOpen(release: string, status: MigratorStatus, { migrator }: Facts): string | undefined {
  const { name } = migrator.metadata;
  if (fencedBy(status, release))
    return `${release} is fenced; to let its pods start, run: podtender migrations allow ${name} --release ${shellQuote(release)}`;
  return isMigrated(status, release)
    ? `${release} needs no migration any more; to run its Job again: podtender migrations rerun ${name}`
    : undefined;
}

const rerun: Handler = ({ id, release }, status, facts) => {
  if (!isMigrated(status, release)) return `${release} has not been migrated; use retry`;
  if (!specIsFor(facts.migrator, release)) return `the spec is for ${facts.migrator.spec?.forRelease ?? ''}`;
  const refusal = whyBusy(facts.run, release, facts) ?? whyUnused(release, facts);
  return refusal ?? { ...status, rerun: { id, release, failure: '' } };
};

const retry: Handler = (request, status, facts) => {
  const { release } = request;
  if (status.rerun?.release === release) return rerun(request, status, facts);
  const own = facts.run?.release === release ? facts.run : undefined;
  const failure = entryOf(status, release);
  const closed = whyNotOpen(release, status, facts);
  const busy = whyBusy(own, release, facts);
  if (closed) return closed;
  // After a failure, mending the spec has already set off the retry.
  if (busy) return failure ? status : busy;
  // By now a Job of its own has failed, cannot start, or is about to be started.
  if (!own && !failure) return `${release} has not failed`;
  return whyUnused(release, facts) ?? without(status, release);
};

const skip: Handler = ({ release, by }, status, facts) => {
  if (status.rerun?.release === release) return whyBusy(facts.run, release, facts) ?? { ...status, rerun: undefined };
  const forgetful = keepsHistory(facts.migrator) ? undefined : `a skip could not be remembered. ${HISTORY_PRUNED}`;
  const refusal =
    whyNotOpen(release, status, facts) ?? forgetful ?? whyBusy(facts.run, release, facts) ?? whyUnused(release, facts);
  const message = `${by} asked to skip ${release}`;
  return refusal ?? recorded(status, { release, result: 'Skipped', time: timestamp(facts.now), message });
};

const allow: Handler = ({ release }, status) => {
  const fenced = (status.history ?? []).filter((entry) => entry.fencedBy);
  const named = entryOf(status, release) ?? fenced.find((entry) => isWrittenAs(entry.release, release));
  const allowed = fenced.filter((entry) => named && (entry === named || entry.partOf === named.release));
  const names = (entries: HistoryEntry[]): string[] => entries.map((entry) => entry.release);
  if (allowed.length > 0) return amended(status, names(allowed), { fencedBy: undefined });
  return `${release} is not fenced${fenced.length > 0 ? `; these are: ${names(fenced).slice(0, 10).join(', ')}` : ''}`;
};

/** For a request about the latest release's post step, which must be in one of these states. */
function aboutPost(
  states: string[],
  grant: (entry: HistoryEntry, ...rest: Parameters<Handler>) => MigratorStatus | string,
): Handler {
  return (request, status, facts) => {
    const entry = latestOf(status);
    if (!entry || !isSame(status, request.release, entry)) return `${request.release} is not the latest release`;
    if (!entry.post) return `${entry.release} has no post step`;
    const { postRun } = facts;
    const starting = entry.post.state === 'Running' && postRun?.phase === 'unstarted' && 'its Job is about to start';
    if (!states.includes(entry.post.state)) return `its post step is ${entry.post.state}`;
    return starting || (whyBusy(postRun, postRun?.release ?? '', facts) ?? grant(entry, request, status, facts));
  };
}

/** It takes the present spec, which is how a step is mended, unless that may be a later release's. */
function again(
  entry: HistoryEntry,
  { by }: { by: string },
  status: MigratorStatus,
  facts: Facts,
): MigratorStatus | string {
  const isOwn = specMayBeFor(entry, { ...facts, due: dueReleases(facts.members, status) });
  const step = (isOwn ? postStepOf(facts.migrator) : undefined) ?? entry.post?.step;
  if (!step) return `the spec has no post step for ${entry.release}`;
  if (entry.post?.state === 'Waiting') return withPost(status, entry.release, { step, addedLater: undefined });
  // A Job that cannot start is remembered until it is gone, in case it begins after all.
  const jobUID = entry.post?.state === 'Running' ? entry.post.jobUID : undefined;
  const waiting = { state: 'Waiting', message: undefined, clearSince: new Date(0).toISOString() };
  return withPost(status, entry.release, { ...waiting, step, jobUID, approvedBy: by });
}

const HANDLERS: Record<Request['action'], Handler> = {
  retry,
  skip,
  rerun,
  allow,
  'retry-post': aboutPost(['Waiting', 'Running', 'Failed'], again),
  'rerun-post': aboutPost(['Succeeded', 'Skipped', 'Failed'], again),
  'skip-post': aboutPost(['Waiting', 'Running', 'Failed'], (entry, { by }, status, { now }) =>
    withEnd(withoutFence(status, entry), entry.release, { state: 'Skipped', message: `${by} asked to skip it` }, now),
  ),
  approve: aboutPost(['Waiting'], ({ release }, { by }, status) =>
    withPost(status, release, { approvedBy: by, addedLater: undefined }),
  ),
};

function handle(request: Request, status: MigratorStatus, facts: Facts): MigratorStatus | string {
  if (request.action !== 'retry' && request.action !== 'skip' && !hasCurrentCrd(facts.migrator)) return CRD_OUTDATED;
  return HANDLERS[request.action]({ ...request, by: request.by ?? 'someone' }, status, facts);
}

/** Undefined when it can be granted. */
export function whyRefused(request: Request, status: MigratorStatus, facts: Facts): string | undefined {
  const answer = handle(request, status, facts);
  return typeof answer === 'string' ? answer : undefined;
}

export function withRequest(status: MigratorStatus, request: Request | undefined, facts: Facts): MigratorStatus {
  if (!request || request.id === status.lastRequest?.id) return status;
  const { id, action, release, by = 'someone' } = request;
  const answer = handle(request, status, facts);
  const accepted = typeof answer !== 'string';
  const message = `${by} asked to ${WORDING[action]} ${release}${accepted ? '' : `, but ${answer}`}`;
  const lastRequest = { id, action, release, by, time: timestamp(facts.now), accepted, message };
  return { ...(accepted ? answer : status), lastRequest };
}
