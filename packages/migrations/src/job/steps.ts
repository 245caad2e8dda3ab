// The steps that the migration's Job and the post step's have in common.
import type { Context, Step } from '../context.ts';
import type { Run } from './run.ts';

export const NONE: Step = { action: 'none' };
export const START: Step = { action: 'start' };
export const DELETE: Step = { action: 'delete' };
/** Polls, for a change that the bus may not report. */
export const LOOK_AGAIN: Step = { action: 'wait', ms: 10_000 };

/** Polls a Job that has not begun, since what blocks it may show only in an Event, and Events are not on the bus. */
export function follow({ hasRun, createdAt }: Run, now: number): Step {
  return hasRun ? NONE : { action: 'wait', ms: now - createdAt < 30_000 ? 2000 : 15_000 };
}

/** Disposes of a finished or unneeded Job. By default it is kept for its log, until the next Job needs the name. */
export function cleanUp(run: Run | undefined, { options, now }: Context): Step {
  if (!run) return NONE;
  if (run.phase === 'unstarted') return DELETE;
  const keepMs = options.keepJobMs;
  if (keepMs === undefined) return NONE;
  const ms = keepMs && run.endedAt + keepMs - now;
  return ms > 0 ? { action: 'wait', ms } : DELETE;
}
