// What a Migrator's history must remember of the step after the rollout, and of its fence.
import { timestamp } from './conditions.ts';
import { amended, isMigrated, isSame, latestOf, olderThan } from './history.ts';
import type { HistoryEntry, Migrator, MigratorStatus, Post } from './migrator.ts';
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

function withFirstCopy(latest: HistoryEntry, scene: Scene): MigratorStatus {
  const { migrator, members, status } = scene;
  const step = postStepOf(migrator);
  const addedLater = !migrator.spec?.forRelease && isMigrated(migrator.status, latest.release);
  // After a rollback the spec is that of an older release.
  const rolledBack = addedLater && !isSame(status, members.at(-1)?.release ?? '', latest);
  if (!step || rolledBack || !specMayBeFor(latest, scene)) return status;
  return withPost(status, latest.release, { step, addedLater: addedLater || undefined });
}

/** Without `forRelease`, another command may be the next release's, so only a change of when and how it runs is taken. */
function withFreshCopy(latest: HistoryEntry, post: Post, scene: Scene): MigratorStatus {
  const { migrator, status } = scene;
  const step = postStepOf(migrator);
  const isOwn = specMayBeFor(latest, scene);
  const sameWork = step !== undefined && specHashOf(step) === specHashOf(post.step ?? {});
  const withdrawn = step ? post.addedLater && sameWork && !isOwn : isOwn;
  if (withdrawn) return amended(withoutFence(status, latest), [latest.release], { post: undefined });
  return step && isOwn && (migrator.spec?.forRelease || sameWork) ? withPost(status, latest.release, { step }) : status;
}

/** Gives the latest release its step, as a copy of the spec, and ends those of the releases before it. */
export function withPostStep(before: Scene): MigratorStatus {
  const latest = latestOf(before.status);
  if (!latest) return before.status;
  const scene = { ...before, status: withSuperseded(before.status, latest, before.now) };
  const { post } = latest;
  if (!post) return withFirstCopy(latest, scene);
  return post.state === 'Waiting' && !post.jobUID ? withFreshCopy(latest, post, scene) : scene.status;
}
