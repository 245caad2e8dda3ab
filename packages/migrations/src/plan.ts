// A Migrator's next step, and the status that must be saved before it is taken.
import { withPostProgress, withProgress, type PostProgress, type Progress } from './conditions.ts';
import { bounded } from './history.ts';
import { runOf, type Job, type Run } from './job.ts';
import { dueReleases, membersOf } from './members.ts';
import { decideMigration, settlingOf } from './migration-step.ts';
import { keepsHistory, type MigratorStatus } from './migrator.ts';
import { noticeOf, noticesOf, type Notice } from './notices.ts';
import { optionsOf } from './options.ts';
import { withPostOutcome, withPostStep } from './post-record.ts';
import { decidePost } from './post-step.ts';
import { withOutcome } from './record.ts';
import { withRequest } from './requests.ts';
import { LOOK_AGAIN, type Facts, type Limits, type Scene, type Situation, type Step } from './scene.ts';

export interface Plan {
  status: MigratorStatus;
  progress: Progress;
  postProgress: PostProgress | undefined;
  step: Step;
  notices: Notice[];
}

/** For those who only look. What a runner has begun to wait for is in the status. */
const NO_LIMITS: Limits = { historyLimit: Infinity, settleMs: 1, drainMs: 0 };

export function factsOf(situation: Situation, now: number): Facts {
  const { migrator, job, pods, jobPods, postJob, postJobPods = [], warnings = [] } = situation;
  const own = (found: Job | undefined, itsPods: typeof pods): Run | undefined =>
    found?.metadata.ownerReferences?.some(({ uid }) => uid === migrator.metadata.uid)
      ? runOf(found, itsPods, warnings, now)
      : undefined;
  const members = membersOf(pods, migrator);
  return { ...situation, run: own(job, jobPods), postRun: own(postJob, postJobPods), members, now };
}

function dueIn(status: MigratorStatus, { migrator, members }: Facts): string[] {
  // With no memory of failures, two releases would take turns for ever.
  if (!keepsHistory(migrator)) return dueReleases(members, { ...status, history: [] }).slice(-1);
  return [...(status.rerun && !status.rerun.failure ? [status.rerun.release] : []), ...dueReleases(members, status)];
}

export function sceneOf(situation: Situation, now: number, limits: Limits = NO_LIMITS): Scene {
  const facts = factsOf(situation, now);
  const options = optionsOf(facts.migrator);
  const recorded = withRequest(withPostOutcome(withOutcome(facts), facts), options.request, facts);
  const rerunIsMoot =
    facts.members.length > 0 && !facts.members.some(({ release }) => release === recorded.rerun?.release);
  const status = rerunIsMoot && facts.run?.phase !== 'running' ? { ...recorded, rerun: undefined } : recorded;
  const scene = { ...facts, ...limits, status, options, due: dueIn(status, facts) };
  return { ...scene, status: { ...withPostStep(scene), settling: settlingOf(scene) } };
}

/** A write goes before a wait, and the migration's before the post step's. */
function soonest(steps: Step[]): Step {
  const delayOf = (step: Step): number => (step.action === 'wait' ? step.ms : step.action === 'none' ? Infinity : -1);
  return steps.reduce((first, step) => (delayOf(step) < delayOf(first) ? step : first));
}

export function planFor(situation: Situation, now: number, limits: Limits = NO_LIMITS): Plan {
  const before = sceneOf(situation, now, limits);
  const post = decidePost(before);
  const scene = { ...before, status: post.status };
  const { migrator, status, members, run, postRun } = scene;
  const { progress, step } = decideMigration(scene, post.goesFirst);
  const inUse = new Set(members.flatMap(({ release, awaited = release }) => [release, awaited]));
  const history = bounded(status.history ?? [], limits.historyLimit, inUse);
  const once = (wanted: Step, job: Run | undefined): Step =>
    job?.deleting && wanted.action === 'delete' ? LOOK_AGAIN : wanted;
  return {
    status: withPostProgress(
      withProgress({ ...status, history }, progress, migrator, now),
      post.progress,
      migrator,
      now,
    ),
    progress,
    postProgress: post.progress,
    step: soonest([once(step, run), { ...once(post.step, postRun), post: true }]),
    notices: [...noticesOf(scene), ...noticeOf(progress), ...noticeOf(post.progress)],
  };
}
