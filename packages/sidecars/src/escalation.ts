// When a sidecar is tried again, and with which of its rule's actions.
import { backoffMs } from '@podtender/async';
import type { Stage } from './actions.ts';
import type { StopLease, Progress } from './stop-lease.ts';
import type { Verdict } from './verdict.ts';

/** The stage of the attempt that follows `lease`. No stage is skipped, however long podtender was down. */
export function nextProgress(stages: Stage[], lease: StopLease | undefined, now: number): Progress {
  const begin = (stage: number, earlierAttempts = lease?.attempts ?? 0): Progress => ({
    stage,
    since: now,
    earlierAttempts,
  });
  // Start at stage 0 if the lease has no stage, or has one that the rules no longer have.
  const present = lease?.progress;
  if (!present || present.stage >= stages.length) return begin(0, lease?.method === undefined ? undefined : 0);
  return now >= escalatesAt(stages, present) ? begin(present.stage + 1) : present;
}

/** Restarts a stage's clock after the drain and the hook, which took `preludeMs`. Undefined if the action never ran. */
export function afterPrelude(progress: Progress | undefined, preludeMs: number | undefined): Progress | undefined {
  return progress && preludeMs !== undefined ? { ...progress, since: progress.since + preludeMs } : undefined;
}

export function stageAfter(stages: Stage[], progress: Progress | undefined): Stage | undefined {
  return progress && stages[progress.stage + 1];
}

/** When the next stage takes over; Infinity after the last. */
export function escalatesAt(stages: Stage[], progress: Progress | undefined): number {
  return (progress?.since ?? 0) + (stageAfter(stages, progress)?.afterMs ?? Infinity);
}

/** The attempts that were made with the lease's present action. */
export function triesOf({ attempts, progress }: StopLease): number {
  return attempts - (progress?.earlierAttempts ?? 0);
}

type Timing = Record<'confirmTimeout' | 'retryDelay' | 'stuckAfter' | 'slowRetryDelay', number>;

/** How long after an attempt's verdict the same action is due again. */
export function pauseAfter(tries: number, verdict: Verdict, timing: Timing): number {
  if (verdict.accepted && tries <= timing.stuckAfter) return timing.confirmTimeout;
  if (tries >= timing.stuckAfter || (!verdict.accepted && verdict.lasting)) return timing.slowRetryDelay;
  return backoffMs({ firstMs: timing.retryDelay, maxMs: timing.slowRetryDelay }, tries);
}
