// What a Migrator's history must remember of the step after the rollout, and of its fence.
import { timestamp } from './conditions.ts';
import { amended, isMigrated, isSame, latestOf, olderThan } from './history.ts';
import type { HistoryEntry, Migrator, MigratorStatus, Post, PostStep } from './migrator.ts';
import { parseDurationOrZero } from './options.ts';
import type { Facts, Scene } from './scene.ts';
import { postStepOf, specHashOf, specIsFor } from './spec.ts';

export function withPost(status: MigratorStatus, release: string, change: Partial<Post>): MigratorStatus {
  const { post } = status.history?.find((entry) => entry.release === release) ?? {};
  return amended(status, [release], { post: { state: 'Waiting', ...post, ...change } });
}

/** Whether a fence may go up at any moment, so that only the API server can say if a pod may start. */
export function mayFence({ spec, status }: Migrator): boolean {
  return spec?.post !== undefined || /^(Waiting|Running|Failed)$/.test(latestOf(status)?.post?.state ?? '');
}

export function withFence(status: MigratorStatus, entry: HistoryEntry): MigratorStatus {
  const open = entry.post?.step?.rollback === 'Allow' ? [] : olderThan(status, entry).filter((each) => !each.fencedBy);
  const releases = open.map(({ release }) => release);
  return withPost(amended(status, releases, { fencedBy: entry.release }), entry.release, { fence: { releases } });
}

/** Takes down what the present try has put up. What an earlier one did may be half done, and so stays. */
export function withoutFence(status: MigratorStatus, { release, post }: HistoryEntry): MigratorStatus {
  if (!post?.fence) return status;
  return withPost(amended(status, post.fence.releases, { fencedBy: undefined }), release, { fence: undefined });
}

export function withEnd(status: MigratorStatus, release: string, end: Post, now: number): MigratorStatus {
  const spent = { fence: undefined, clearSince: undefined, addedLater: undefined, message: undefined };
  // Only a step that can be retried needs its copy of the spec.
  return withPost(status, release, {
    ...spent,
    ...(end.state !== 'Failed' && { step: undefined }),
    ...end,
    time: timestamp(now),
  });
}

export function withPostOutcome(status: MigratorStatus, { postRun: run, now }: Facts): MigratorStatus {
  const entry = status.history?.find(({ post }) => post?.jobUID && /^(Waiting|Running)$/.test(post.state));
  if (!entry?.post) return status;
  const { release, post } = entry;
  if (!run || run.uid !== post.jobUID) {
    // One that is Waiting was being replaced before it had begun.
    if (post.state === 'Waiting') return withPost(status, release, { jobUID: undefined });
    const message = 'its Job was deleted before it was seen to end, so it may have run in whole or in part';
    return withEnd(status, release, { state: 'Failed', message }, now);
  }
  if (run.phase === 'failed') return withEnd(status, release, { state: 'Failed', message: run.detail }, now);
  if (run.phase !== 'succeeded') return run.hasRun ? withPost(status, release, { state: 'Running' }) : status;
  const end = { state: 'Succeeded', message: run.didNothing ? 'no-op' : undefined };
  return withEnd(run.didNothing ? withoutFence(status, entry) : status, release, end, now);
}

function withSuperseded(status: MigratorStatus, latest: HistoryEntry, now: number): MigratorStatus {
  const end = { state: 'Superseded', message: `${latest.release} was migrated before it could run` };
  return olderThan(status, latest)
    .filter(({ post }) => post?.state === 'Waiting')
    .reduce((sum, entry) => withEnd(withoutFence(sum, entry), entry.release, end, now), status);
}

/** A later release whose pods wait. The spec may already be that one's. */
export function successorOf(entry: HistoryEntry, { due }: Pick<Scene, 'due'>): string | undefined {
  return due.find((release) => release !== entry.release);
}

export function specMayBeFor(entry: HistoryEntry, scene: Pick<Scene, 'migrator' | 'due'>): boolean {
  return scene.migrator.spec?.forRelease ? specIsFor(scene.migrator, entry.release) : !successorOf(entry, scene);
}

/** A step that is not the release's own is remembered as such, since its own release may yet be rolled back. */
function withOthersStep({ release }: HistoryEntry, step: PostStep, { migrator, status, now }: Scene): MigratorStatus {
  if (isMigrated(migrator.status, release)) return amended(status, [release], { doubtfulPost: specHashOf(step) });
  return withEnd(status, release, { state: 'Superseded', message: 'the spec had moved on when it was migrated' }, now);
}

function withFirstCopy(latest: HistoryEntry, scene: Scene): MigratorStatus {
  const { migrator, members, status } = scene;
  const step = postStepOf(migrator);
  if (!step) return status;
  if (!specMayBeFor(latest, scene)) return withOthersStep(latest, step, scene);
  const addedLater = !migrator.spec?.forRelease && isMigrated(migrator.status, latest.release);
  // After a rollback the spec is that of an older release.
  if (addedLater && !isSame(status, members.at(-1)?.release ?? '', latest)) return status;
  return withPost(status, latest.release, { step, addedLater: addedLater || undefined });
}

export function delayOf({ delay = '0' }: PostStep = {}): number {
  return parseDurationOrZero(delay) ?? 0;
}

function isNoLooser(step: PostStep, than: PostStep): boolean {
  const keepsApproval = step.approval === 'Manual' || than.approval !== 'Manual';
  const keepsFence = step.rollback !== 'Allow' || than.rollback === 'Allow';
  return keepsApproval && keepsFence && delayOf(step) >= delayOf(than);
}

/** Without `forRelease` a change may be meant for the next release, so only one that makes the step wait more is taken. */
function withFreshCopy(latest: HistoryEntry, { step: copy = {}, addedLater }: Post, scene: Scene): MigratorStatus {
  const { migrator, status } = scene;
  const step = postStepOf(migrator);
  const isOwn = specMayBeFor(latest, scene);
  const sameWork = step !== undefined && specHashOf(step) === specHashOf(copy);
  if (step ? addedLater && sameWork && !isOwn : isOwn)
    return amended(withoutFence(status, latest), [latest.release], {
      post: undefined,
      doubtfulPost: step && specHashOf(step),
    });
  const isTaken = step && isOwn && (migrator.spec?.forRelease || (sameWork && isNoLooser(step, copy)));
  return isTaken ? withPost(status, latest.release, { step }) : status;
}

/** Gives the latest release its step, as a copy of the spec, and ends those of the releases before it. */
export function withPostStep(before: Scene): MigratorStatus {
  const latest = latestOf(before.status);
  if (!latest) return before.status;
  const scene = { ...before, status: withSuperseded(before.status, latest, before.now) };
  const { post } = latest;
  if (!post) return withFirstCopy(latest, scene);
  const mayChange = post.state === 'Running' ? scene.postRun?.stillborn : post.state === 'Waiting' && !post.jobUID;
  return mayChange ? withFreshCopy(latest, post, scene) : scene.status;
}

/** What to tell of a change of `spec.post` that may be meant for the waiting step, and that it has not taken. */
export function untakenChange(scene: Scene): string | undefined {
  const latest = latestOf(scene.status);
  const step = postStepOf(scene.migrator);
  if (latest?.post?.state !== 'Waiting' || !step || !specMayBeFor(latest, scene)) return undefined;
  const { step: copy = {} } = latest.post;
  if (specHashOf(step) === specHashOf(copy) && isNoLooser(step, copy)) return undefined;
  const command = `podtender migrations retry ${scene.migrator.metadata.name} --post`;
  return `spec.post has changed since ${latest.release} was migrated; if the change is meant for it, run: ${command}`;
}
