// The step after the rollout: what it waits for, and what to do next.
import { hasEnded, type Pod } from '@podtender/contracts';
import { timestamp, type PostProgress } from './conditions.ts';
import { isSame, latestOf } from './history.ts';
import { describe, type Run } from './job.ts';
import { memberOf } from './members.ts';
import { postProgressOf, type HistoryEntry, type MigratorStatus, type Post } from './migrator.ts';
import { modelFor, workloadOf } from './model.ts';
import { postJobName } from './names.ts';
import { hasReadyPod, olderPods, olderWorkloads } from './older.ts';
import { delayOf, successorOf, untakenChange, withFence, withoutFence, withPost } from './post-record.ts';
import { cleanUp, DELETE, LOOK_AGAIN, NONE, whileAtWork, type Scene, type Step } from './scene.ts';
import { jobHashOf, specHashOf } from './spec.ts';

export interface PostDecision {
  status: MigratorStatus;
  /** Undefined for a Migrator that has no such step. */
  progress: PostProgress | undefined;
  step: Step;
  /** It runs, or could. No migration starts meanwhile. */
  goesFirst: boolean;
}

type Pending = HistoryEntry & { post: Post };
type Wait = Pick<PostProgress, 'reason' | 'message'> & { step: Step };

const FENCING = 'fences older releases, and waits for admissions in flight';
const MAX_NAMED = 5;
const AT_ONCE: Step = { action: 'wait', ms: 0 };
/** Neither a workload's template nor a pod's readiness gates are on the bus. */
const POLL: Step = { action: 'wait', ms: 5000 };

/** The pod of a Job that was deleted may outlast it. */
function hasLivePod({ postJobPods = [] }: Scene): boolean {
  return postJobPods.some((pod) => !hasEnded(pod));
}

function some(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return names.slice(0, MAX_NAMED).join(', ') + more;
}

function forOldPods(pods: Pod[], { migrator }: Scene): Wait {
  const named = new Set(pods.map((pod) => `${workloadOf(pod)} (${memberOf(pod, migrator).release})`));
  const stopping = pods.every(({ metadata }) => metadata.deletionTimestamp) ? 'stop' : 'go';
  const count = pods.length === 1 ? 'the last pod' : `${pods.length} pods`;
  const message = `waits for ${count} of older releases to ${stopping}: ${some([...named].sort())}`;
  return { reason: 'WaitingForOldPods', message, step: NONE };
}

/** For what else of the Migrator's must be over first. */
function forMigration({ run, jobPods, status, options }: Scene): Wait | undefined {
  if (options.problems.length > 0) return { reason: 'Error', message: 'waits for a valid Migrator', step: NONE };
  const leftover = run?.phase !== 'running' && jobPods.some((pod) => !hasEnded(pod));
  if (run?.phase !== 'running' && !leftover && !status.rerun) return undefined;
  return { reason: 'WaitingForMigration', message: 'waits for a migration to end', step: leftover ? LOOK_AGAIN : NONE };
}

/** Why a step needs approval although its spec does not ask for it. */
function doubtAbout({ release, result, post, doubtfulPost }: Pending): string | undefined {
  if (result === 'Skipped') return `the migration of ${release} was skipped`;
  const cameWithAnother = post.addedLater && doubtfulPost === specHashOf(post.step ?? {});
  return cameWithAnother ? 'spec.post may be meant for a later release that was rolled back' : undefined;
}

function forUsers(entry: Pending, scene: Scene): Wait | undefined {
  const { step: copy, addedLater, clearSince = '', approvedBy } = entry.post;
  const until = Date.parse(clearSince) + Math.max(delayOf(copy), addedLater ? scene.settleMs : 0);
  if (until > scene.now) {
    const step: Step = { action: 'wait', ms: until - scene.now };
    return { reason: 'WaitingForDelay', message: `waits out its delay, until ${timestamp(until)}`, step };
  }
  const doubt = doubtAbout(entry);
  if (approvedBy || (copy?.approval !== 'Manual' && !doubt)) return undefined;
  const command = `podtender migrations approve ${scene.migrator.metadata.name}`;
  const message = `waits for approval${doubt ? `, since ${doubt}` : ''}: ${command}`;
  return { reason: 'WaitingForApproval', message, step: NONE };
}

/** For the four conditions, once no older pod is left. */
function forConditions(entry: Pending, scene: Scene): Wait | undefined {
  if (!hasReadyPod(entry, scene)) {
    const hasPods = scene.members.some(({ release }) => isSame(scene.status, release, entry));
    return { reason: 'WaitingForReadyPod', message: 'waits for a pod of it to be Ready', step: hasPods ? POLL : NONE };
  }
  const workloads = olderWorkloads(entry, scene);
  if (workloads.length === 0) return forMigration(scene) ?? forUsers(entry, scene);
  const message = `waits for what would make a pod of another release to be updated or deleted: ${some(workloads)}`;
  return { reason: 'WaitingForWorkloads', message, step: POLL };
}

function told({ release }: Pending, wait: Wait, scene: Scene): Omit<PostDecision, 'status' | 'goesFirst'> {
  const message = [`The post step of ${release} ${wait.message}`, untakenChange(scene)].filter(Boolean).join('. ');
  return { progress: { reason: wait.reason, release, message }, step: wait.step };
}

/** Why its Job cannot be made. Such a step holds up no later release. */
function refusal(create: Step, { migrator, run, postJob, postRun }: Scene): [message: string, step: Step] | undefined {
  if (postRun) return undefined;
  if (postJob) return [`The Job ${postJob.metadata.name} exists and is not this Migrator's; delete it`, LOOK_AGAIN];
  const { reason, message = '' } = postProgressOf(migrator) ?? {};
  return reason === 'CreateError' ? [message, run?.phase === 'unstarted' ? NONE : create] : undefined;
}

/** The Job is made suspended, and `Running` is saved before it is started. */
function launch(entry: Pending, template: Pod, scene: Scene): PostDecision {
  const { migrator, status, run, postRun } = scene;
  const { release, post } = entry;
  const message = `runs as the Job ${postJobName(migrator.metadata.name)}`;
  const decision = (step: Step, saved = status): PostDecision => ({
    ...told(entry, { reason: 'PostMigrationsRunning', message, step }, scene),
    status: saved,
    goesFirst: true,
  });
  const work = post.step ?? {};
  const create: Step = { action: 'create', release, template, work };
  const refused = refusal(create, scene);
  if (refused)
    return {
      status,
      progress: { reason: 'CreateError', release, message: refused[0] },
      step: refused[1],
      goesFirst: false,
    };
  // Another runner could yet start it, so it is deleted first.
  if (run?.phase === 'unstarted') return decision(LOOK_AGAIN);
  if (!postRun) return decision(hasLivePod(scene) ? LOOK_AGAIN : create);
  const fits = postRun.phase === 'unstarted' && postRun.release === release && !postRun.deleting;
  if (!fits || postRun.jobHash !== jobHashOf(migrator, work)) return decision(DELETE);
  const running = { state: 'Running', jobUID: postRun.uid, time: timestamp(scene.now), message: undefined };
  return decision({ action: 'start' }, withPost(status, release, running));
}

function pendingIn(status: MigratorStatus): Pending {
  const { post = { state: 'Waiting' }, ...entry } = latestOf(status) ?? { release: '', result: '' };
  return { ...entry, post };
}

function whileWaiting(given: Pending, before: Scene): PostDecision {
  const old = olderPods(given, before);
  const clearSince = old.length > 0 ? undefined : (given.post.clearSince ?? new Date(before.now).toISOString());
  const scene = { ...before, status: withPost(before.status, given.release, { clearSince }) };
  const { status, now, postRun } = scene;
  const entry = pendingIn(status);
  const { release, post } = entry;
  const giveWay = (wait: Wait): PostDecision => ({
    ...told(
      entry,
      { ...wait, step: postRun?.phase === 'unstarted' ? DELETE : hasLivePod(scene) ? POLL : wait.step },
      scene,
    ),
    status: hasLivePod(scene) ? status : withoutFence(status, entry),
    goesFirst: hasLivePod(scene),
  });
  const wait = old.length > 0 ? forOldPods(old, scene) : forConditions(entry, scene);
  if (wait) return giveWay(wait);
  const template = modelFor(release, scene, (each) => isSame(status, each, entry));
  if (typeof template === 'string') return giveWay({ reason: 'Error', message: `has no Job: ${template}`, step: NONE });
  const fencing = (saved: MigratorStatus, step: Step): PostDecision => ({
    ...told(entry, { reason: 'Fencing', message: FENCING, step }, scene),
    status: saved,
    goesFirst: true,
  });
  if (!scene.workloads) return fencing(status, AT_ONCE);
  if (!post.fence) return fencing(withFence(status, entry), AT_ONCE);
  if (post.fence.releases.length === 0) return launch(entry, template, scene);
  // The wait begins when the fence has been read back, since a write may land long after it was decided on.
  const drainedAt = post.fence.drainedAt ?? new Date(now + scene.drainMs).toISOString();
  const ms = Date.parse(drainedAt) - now;
  if (post.fence.drainedAt && ms <= 0) return launch(entry, template, scene);
  return fencing(withPost(status, release, { fence: { ...post.fence, drainedAt } }), { action: 'wait', ms });
}

/** A Job that has begun is left to end, whatever the status says. One that has not is replaced when its spec changes. */
function whileRunning(run: Run, scene: Scene): PostDecision {
  const { migrator, status, now } = scene;
  const entry = status.history?.find(({ post }) => post?.jobUID === run.uid);
  const command = `podtender migrations retry ${migrator.metadata.name} --post`;
  const message = `The post step of ${run.release} runs as the Job ${describe(run, command)}`;
  const progress = { reason: 'PostMigrationsRunning', release: run.release, message } as const;
  const decision = { status, progress, goesFirst: true };
  if (run.hasRun) return { ...decision, step: NONE };
  if (entry?.post?.state !== 'Running') return { ...decision, step: DELETE };
  if (run.phase === 'unstarted') return { ...decision, step: { action: 'start' } };
  if (run.jobHash === jobHashOf(migrator, entry.post.step ?? {})) return { ...decision, step: whileAtWork(run, now) };
  return { ...decision, status: withPost(status, entry.release, { state: 'Waiting' }), step: DELETE };
}

function atRest(entry: HistoryEntry | undefined, scene: Scene): PostProgress | undefined {
  const { name } = scene.migrator.metadata;
  if (entry?.post?.state === 'Failed') {
    const remedy = `Read its log, mend the cause, then run: podtender migrations retry ${name} --post`;
    const message = `The Job ${postJobName(name)} failed for ${entry.release}: ${entry.post.message ?? ''}. ${remedy}`;
    return { reason: 'PostMigrationsFailed', release: entry.release, message };
  }
  if (!scene.migrator.spec?.post) return undefined;
  const next = entry ? successorOf(entry, scene) : scene.due[0];
  if (!entry?.post || next) {
    const message = next ? `The post step of ${next} waits for its migration` : 'The post step waits for a new release';
    return { reason: 'WaitingForMigration', release: next, message };
  }
  const { release, post } = entry;
  if (post.state === 'Succeeded') {
    const message = `The post step of ${release} ${post.message === 'no-op' ? 'had nothing to do' : 'has run'}`;
    return { reason: 'PostMigrationsSucceeded', release, message };
  }
  const message = `The post step of ${release} was ${post.state.toLowerCase()}`;
  return { reason: 'PostMigrationsSkipped', release, message };
}

/** The latest release's failed Job stays, for its log. */
function tidy(latest: Post | undefined, scene: Scene): Step {
  const { postRun } = scene;
  if (!postRun || (latest?.state === 'Failed' && latest.jobUID === postRun.uid)) return NONE;
  return postRun.phase === 'unstarted' ? DELETE : cleanUp(postRun, scene);
}

export function decidePost(scene: Scene): PostDecision {
  const { status, postRun } = scene;
  const isStarted = status.history?.some(({ post }) => post?.state === 'Running');
  if (postRun && (postRun.phase === 'running' || isStarted)) return whileRunning(postRun, scene);
  const entry = latestOf(status);
  if (entry?.post?.state === 'Waiting') return whileWaiting({ ...entry, post: entry.post }, scene);
  const goesFirst = hasLivePod(scene);
  return { status, progress: atRest(entry, scene), step: goesFirst ? LOOK_AGAIN : tidy(entry?.post, scene), goesFirst };
}
