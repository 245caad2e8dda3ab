// What the decisions about one Migrator are made from, and what they give.
import type { Pod } from '@podtender/contracts';
import type { Warning } from './holdup.ts';
import type { Job, Run } from './job.ts';
import type { Member } from './members.ts';
import type { Migrator, MigratorStatus, Work } from './migrator.ts';
import type { Options } from './options.ts';
import type { PodOutline } from './release.ts';

export interface Workload {
  /** As kubectl names it. */
  name: string;
  template: PodOutline;
  /** It is meant to have pods now, which then say for themselves what release they are. */
  hasPods: boolean;
}

/** As the API server has it. */
export interface Situation {
  migrator: Migrator;
  /** The Job with the name that the Migrator's would have. */
  job: Job | undefined;
  /** Those that its selector matches. */
  pods: Pod[];
  /** Those of any Job of that name, past or present. */
  jobPods: Pod[];
  /** The same two for the step after the rollout. */
  postJob?: Job | undefined;
  postJobPods?: Pod[];
  /** About a Job that has not begun, and its pod. */
  warnings?: Warning[];
  /** All of the namespace. They are read only when the post step may be waiting for nothing else. */
  workloads?: Workload[] | undefined;
}

export interface Limits {
  historyLimit: number;
  /** How long a release and the spec must stay as they are before their Job is made. */
  settleMs: number;
  /** How long a pod may take from the injector's answer to being stored. */
  drainMs: number;
}

export interface Facts extends Situation {
  run: Run | undefined;
  postRun: Run | undefined;
  members: Member[];
  now: number;
}

export interface Scene extends Facts, Limits {
  /** With all that has happened recorded in it. */
  status: MigratorStatus;
  options: Options;
  /** The releases that need a Job, in their order. */
  due: string[];
}

export interface Order {
  release: string;
  /** The pod that the Job is modelled on. */
  template: Pod;
  work: Work;
  /** The id of the request that runs a migrated release again. */
  rerun?: string | undefined;
}

/** `post` marks a step for the Job after the rollout. */
export type Step = { post?: boolean } & (
  | { action: 'none' | 'start' | 'delete' }
  | { action: 'wait'; ms: number }
  | ({ action: 'create' } & Order)
);

export const NONE: Step = { action: 'none' };
export const DELETE: Step = { action: 'delete' };
/** For what may end without a message on the bus. */
export const LOOK_AGAIN: Step = { action: 'wait', ms: 10_000 };

/** What holds up a Job that has not begun may show in an Event alone, and those are not on the bus. */
export function whileAtWork({ hasRun, createdAt }: Run, now: number): Step {
  return hasRun ? NONE : { action: 'wait', ms: now - createdAt < 30_000 ? 2000 : 15_000 };
}

/** For a finished Job that nothing needs any more. */
export function cleanUp(run: Run, { options, now }: Scene): Step {
  const keepMs = options.keepJobMs ?? (run.phase === 'succeeded' ? 0 : undefined);
  if (keepMs === undefined) return NONE;
  const ms = keepMs && run.endedAt + keepMs - now;
  return ms > 0 ? { action: 'wait', ms } : DELETE;
}
