// The migration that pods wait for: what to do next, and how it stands.
import { hasEnded } from '@podtender/contracts';
import type { Progress } from './conditions.ts';
import { entryOf, fencedBy, isMigrated, latestOf } from './history.ts';
import { describe, type Run } from './job.ts';
import { memberOf } from './members.ts';
import { hasCurrentCrd, progressOf, type MigratorStatus } from './migrator.ts';
import { adviceIfForeign, hasInitContainer, modelFor, rankOf, workloadOf } from './model.ts';
import { jobName, postJobName } from './names.ts';
import { cleanUp, DELETE, LOOK_AGAIN, NONE, whileAtWork, type Order, type Scene, type Step } from './scene.ts';
import { jobHashOf, specHashOf, specIsFor, workOf } from './spec.ts';
import { whyFenced } from './waiting.ts';

export interface Decision {
  progress: Progress;
  step: Step;
}

/** The Job that a release needs, or why it gets none. */
export function orderFor(release: string, scene: Scene): Order | Progress {
  const { migrator, status } = scene;
  if (!specIsFor(migrator, release)) {
    const behind = `The Migrator has not caught up with ${release}: spec.forRelease is "${migrator.spec?.forRelease ?? ''}"`;
    const message = [behind, adviceIfForeign(release, scene)].filter(Boolean).join('. ');
    return { reason: 'WaitingForSpec', release, message };
  }
  const template = modelFor(release, scene);
  if (typeof template === 'string') return { reason: 'Error', release, message: template };
  const rerun = status.rerun?.release === release ? status.rerun.id : undefined;
  return { release, template, work: workOf(migrator), rerun };
}

/** The first due release for which a Job can be made. */
function nextJob(scene: Scene): Order | undefined {
  if (scene.options.problems.length > 0) return undefined;
  return scene.due.map((release) => orderFor(release, scene)).find((order) => 'template' in order);
}

/** The latest release, if it is the one that runs and the spec is no longer the one that migrated it. */
function migratedWithOtherSpec({ migrator, status, members, due }: Scene): string | undefined {
  const { release = '', specHash } = latestOf(status) ?? {};
  const runs = due.length === 0 && members.at(-1)?.release === release && !status.rerun;
  const differs = specHash !== undefined && specHash !== specHashOf(workOf(migrator));
  return runs && differs && specIsFor(migrator, release) ? release : undefined;
}

/** Helm and Argo CD change the workload and the Migrator one after the other, so each change is given time for the rest. */
export function settlingOf(scene: Scene): MigratorStatus['settling'] {
  const { migrator, status, members, now, settleMs } = scene;
  const next = nextJob(scene);
  const release = next?.release ?? migratedWithOtherSpec(scene);
  if (release === undefined || migrator.spec?.forRelease || next?.rerun || settleMs === 0) return undefined;
  const key = `${release} ${jobHashOf(migrator, workOf(migrator))}`;
  if (status.settling?.key === key) return status.settling;
  // An older CRD does not keep this, so there the pod's age must do.
  const since = hasCurrentCrd(migrator) ? now : (members.find((member) => member.release === release)?.createdAt ?? 0);
  return { key, until: new Date(since + settleMs).toISOString() };
}

function whileSettling({ status, now }: Scene): Step | undefined {
  const ms = Date.parse(status.settling?.until ?? '') - now;
  return ms > 0 ? { action: 'wait', ms } : undefined;
}

/** The warning for a change that came after the pods were let go. */
export function lateChange(scene: Scene): { release: string; message: string } | undefined {
  const release = migratedWithOtherSpec(scene);
  if (release === undefined || whileSettling(scene)) return undefined;
  const command = `podtender migrations rerun ${scene.migrator.metadata.name}`;
  return {
    release,
    message: `The spec has changed since ${release} was migrated; if the change is meant for it, run: ${command}`,
  };
}

function failureOf(release: string, scene: Scene): Progress {
  const { migrator, status } = scene;
  const { name } = migrator.metadata;
  const detail = status.rerun?.release === release ? status.rerun.failure : entryOf(status, release)?.message;
  const foreign = adviceIfForeign(release, scene);
  const remedy = `${foreign ? `${foreign}. Otherwise read` : 'Read'} its log, mend the cause, then run: podtender migrations retry ${name}`;
  const message = `The Job ${jobName(name)} failed for ${release}: ${detail ?? ''}. ${remedy}`;
  return {
    reason: 'MigrationsFailed',
    release,
    message,
    stalled: scene.members.some((each) => each.release === release),
  };
}

function migrated(release: string, scene: Scene): Progress {
  const { migrator, status, members } = scene;
  const { result, release: recordedAs } = entryOf(status, release) ?? {};
  const isLast = result === 'Succeeded' && recordedAs === status.lastSuccessfulMigration;
  const [newest] = status.history ?? [];
  const gone = newest?.result === 'Failed' && !members.some((member) => member.release === newest.release);
  const held = members.findLast((member) => member.state === 'waiting' && fencedBy(status, member.release));
  const left = members.findLast((member) => member.state === 'waiting' && !isMigrated(status, member.release));
  const remarks = [
    `${release} ${isLast ? 'is migrated' : result === 'Skipped' ? 'was skipped' : 'was migrated earlier'}`,
    gone && `${newest.release} was rolled back after its migration failed: ${newest.message ?? ''}`,
    held && `Pods of ${held.release} are held: ${whyFenced(migrator, held.release)}`,
    !held && left && failureOf(left.release, scene).message,
    lateChange(scene)?.message,
  ];
  const message = remarks.filter(Boolean).join('. ');
  return { reason: isLast ? 'MigrationsSucceeded' : 'MigrationsUpToDate', release, message };
}

/** With no Job to make and none at work. */
function atRest(scene: Scene): Progress {
  const { status, members, options, due } = scene;
  const release =
    due[0] ?? members.findLast((member) => isMigrated(status, member.release))?.release ?? members.at(-1)?.release;
  if (options.problems.length > 0) {
    const message = `The Migrator is invalid: ${options.problems.join('; ')}`;
    return { reason: 'Error', release, message, stalled: true };
  }
  if (release === undefined) return { reason: 'Unknown', release, message: 'No pod matches spec.selector' };
  const order = due.length > 0 && orderFor(release, scene);
  if (order && 'reason' in order) return order;
  const failed = !isMigrated(status, release) || (status.rerun?.release === release && status.rerun.failure !== '');
  return failed ? failureOf(release, scene) : migrated(release, scene);
}

function starting(release: string, { migrator }: Scene): Progress {
  const message = `The Job ${jobName(migrator.metadata.name)} is running for ${release}`;
  return { reason: 'MigrationsRunning', release, message };
}

/** Nothing is touched meanwhile, so that the last Job's log outlasts a rollback. */
function notYet({ release }: Order, scene: Scene, postGoesFirst: boolean): Decision | undefined {
  const { name } = scene.migrator.metadata;
  if (postGoesFirst) {
    const message = `The Job ${postJobName(name)} of the release before goes ahead of ${release}`;
    return { progress: { reason: 'WaitingForPostStep', release, message }, step: NONE };
  }
  const step = whileSettling(scene);
  const message = `The Job ${jobName(name)} starts for ${release} once the rollout has settled`;
  return step && { progress: { reason: 'MigrationsRunning', release, message }, step };
}

function withNoJob(next: Order, scene: Scene): Decision {
  const { release } = next;
  const leftover = scene.jobPods.find((pod) => !hasEnded(pod));
  if (leftover) {
    const message = `${release} waits for the pod ${leftover.metadata.name} of an earlier Job to end`;
    return { progress: { reason: 'StaleJob', release, message }, step: LOOK_AGAIN };
  }
  const last = progressOf(scene.migrator);
  const refused = last?.reason === 'CreateError' && (scene.migrator.status?.release ?? release) === release;
  const progress: Progress = refused
    ? { reason: 'CreateError', release, message: last.message ?? '' }
    : starting(release, scene);
  return { progress, step: { action: 'create', ...next } };
}

/** The release still needs a Job, and would now get another than this one. */
function isOutdated(run: Run, scene: Scene): boolean {
  const order = scene.due.includes(run.release) && scene.options.problems.length === 0 && orderFor(run.release, scene);
  if (!order || 'reason' in order) return false;
  const betterModel = run.model !== undefined && rankOf(workloadOf(order.template)) < rankOf(run.model);
  const otherSpec = run.jobHash !== undefined && run.jobHash !== jobHashOf(scene.migrator, order.work);
  // Going back to the last release's spec is a rollback, under which this release would be taken for migrated.
  const wanted = specHashOf(order.work);
  const rolledBack = wanted !== run.specHash && wanted === latestOf(scene.status)?.specHash;
  return run.rerun !== order.rerun || (!rolledBack && (betterModel || otherSpec));
}

function remarksOn(run: Run, scene: Scene): (string | false | undefined)[] {
  const { migrator, members, due } = scene;
  const { command, args, image, job } = migrator.spec ?? {};
  const own = members.filter(({ release }) => release === run.release);
  const unknown = job?.skipInitContainers?.find((name) => !own.some(({ pod }) => hasInitContainer(pod, name)));
  const next = due.find((release) => release !== run.release);
  return [
    unknown && own.length > 0 && `spec.job.skipInitContainers names ${unknown}, which its pods do not have`,
    !command && !args && !image && "the spec has no command, so it runs the application's own",
    run.detail && run.hasRun && adviceIfForeign(run.release, scene),
    next && `${next} is next`,
  ];
}

function whileRunning(run: Run, scene: Scene): Decision {
  const { migrator, status, members, options, now } = scene;
  const how = describe(run, `podtender migrations retry ${migrator.metadata.name}`, ` is running for ${run.release}`);
  const message = [`The Job ${how}`, ...remarksOn(run, scene)].filter(Boolean).join('; ');
  const isOpen = run.rerun ? status.rerun?.id === run.rerun : !isMigrated(status, run.release);
  // A mistyped image would otherwise hold up its own correction for ever.
  const wanted = isOpen && members.some(({ release }) => release === run.release);
  const givenUp = run.stillborn && (!wanted || options.request?.jobUID === run.uid);
  const replaced = !run.hasRun && isOutdated(run, scene);
  const step = givenUp ? DELETE : replaced ? (whileSettling(scene) ?? DELETE) : whileAtWork(run, now);
  return { progress: { reason: 'MigrationsRunning', release: run.release, message }, step };
}

/** The failure was saved earlier, and the Migrator has had other things to say since. */
function isRolledOutAgain({ release, uid }: Run, { migrator }: Scene): boolean {
  const movedOn =
    (migrator.status?.release ?? release) !== release || progressOf(migrator)?.reason !== 'MigrationsFailed';
  return movedOn && entryOf(migrator.status, release)?.jobUID === uid;
}

/** A failed Job stays, and is not run again, until someone asks, its spec changes, or another release needs its name. */
function holdsFailure(run: Run, scene: Scene): boolean {
  const { migrator, options, due, status, pods } = scene;
  if (run.phase !== 'failed' || options.request?.jobUID === run.uid || isOutdated(run, scene)) return false;
  if (nextJob({ ...scene, due: due.filter((release) => release !== run.release) })) return false;
  if (run.rerun) return status.rerun?.id === run.rerun;
  // A pod that is merely being replaced is no rollback.
  const leaving = pods.some((pod) => pod.metadata.deletionTimestamp && memberOf(pod, migrator).release === run.release);
  return !isMigrated(status, run.release) && (due.includes(run.release) || leaving) && !isRolledOutAgain(run, scene);
}

function makeWay(run: Run, next: Order, scene: Scene): Decision {
  if (run.phase === 'unstarted') {
    const fits = next.release === run.release && !run.deleting && !isOutdated(run, scene);
    return { progress: starting(next.release, scene), step: fits ? { action: 'start' } : DELETE };
  }
  if (run.phase === 'succeeded') return { progress: starting(next.release, scene), step: DELETE };
  const message = `The failed Job ${run.name} of ${run.release} makes way for ${next.release}`;
  return { progress: { reason: 'StaleJob', release: next.release, message }, step: DELETE };
}

function withNothingDue(scene: Scene): Decision {
  const { run } = scene;
  // It looks again when a late change of the spec is to be told.
  const settling = migratedWithOtherSpec(scene) === undefined ? undefined : whileSettling(scene);
  const step = run?.phase === 'unstarted' ? DELETE : (settling ?? (run ? cleanUp(run, scene) : NONE));
  return { progress: atRest(scene), step };
}

export function decideMigration(scene: Scene, postGoesFirst: boolean): Decision {
  const { job, run } = scene;
  if (run?.phase === 'running') return whileRunning(run, scene);
  if (run && holdsFailure(run, scene)) return { progress: failureOf(run.release, scene), step: NONE };
  const next = nextJob(scene);
  if (!next) return withNothingDue(scene);
  const waiting = notYet(next, scene, postGoesFirst);
  if (waiting) return run?.phase === 'unstarted' ? { ...waiting, step: DELETE } : waiting;
  if (run) return makeWay(run, next, scene);
  if (!job) return withNoJob(next, scene);
  const message = `The Job ${job.metadata.name} exists and is not this Migrator's; delete it, or rename the Migrator`;
  return { progress: { reason: 'CreateError', release: next.release, message }, step: LOOK_AGAIN };
}
