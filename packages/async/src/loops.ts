import { setMaxListeners } from 'node:events';
import { backoffMs, jitter, type Backoff } from './backoff.ts';
import { messageOf, RetryLater } from './errors.ts';
import { sleep, untilAborted } from './time.ts';

export type Task = (signal: AbortSignal) => Promise<unknown>;

/** Where a loop says what it is waiting for, by topic. A service shows this in its log, in /readyz and in `podtender status`. */
export interface Readiness {
  /** Reports a normal startup step: the service is not ready until the topic is settled, but logs no warning. */
  expect(topic: string, reason: string): void;
  waiting(topic: string, reason: string): void;
  settled(topic: string): void;
}

/**
 * Runs `work` under a controller that aborts with `parent`, and when the work ends.
 * AbortSignal.any would do, but on Node.js 20 it leaks through a long-lived parent.
 */
export async function scoped<T>(parent: AbortSignal, work: (scope: AbortController) => Promise<T>): Promise<T> {
  const scope = new AbortController();
  setMaxListeners(0, scope.signal);
  const abort = (): void => scope.abort(parent.reason);
  if (parent.aborted) abort();
  parent.addEventListener('abort', abort);
  try {
    return await work(scope);
  } finally {
    parent.removeEventListener('abort', abort);
    scope.abort();
  }
}

/** Runs tasks until the first one ends, aborts the rest and waits for them. The outcome is that of the first. */
export function together(signal: AbortSignal, tasks: Task[]): Promise<void> {
  return scoped(signal, async (scope) => {
    const running = tasks.map((task) => task(scope.signal));
    try {
      await Promise.race(running);
    } finally {
      scope.abort();
      await Promise.allSettled(running);
    }
  });
}

export interface TaskGroup {
  /** Aborts with the group's parent, and when a task fails. */
  signal: AbortSignal;
  run: (task: Task) => void;
}

/** Runs the tasks that `setUp` starts until the parent aborts or one fails, waits for all, and throws that failure. */
export function taskGroup(parent: AbortSignal, setUp: (group: TaskGroup) => unknown): Promise<void> {
  return scoped(parent, async (scope) => {
    const { signal } = scope;
    const running = new Set<Promise<unknown>>();
    const failures: unknown[] = [];
    const fail = (error: unknown): void => {
      if (!signal.aborted) failures.push(error);
      scope.abort(error);
    };
    const run = (task: Task): void => {
      const started = (async () => task(signal))().catch(fail);
      running.add(started);
      void started.then(() => running.delete(started));
    };
    run(async () => setUp({ signal, run }));
    await untilAborted(signal);
    while (running.size > 0) await Promise.all(running);
    if (failures.length > 0) throw failures[0];
  });
}

/** Runs `step` now and then after each pause, until the signal aborts or a step throws. */
export async function every(ms: number, signal: AbortSignal, step: () => unknown): Promise<void> {
  while (!signal.aborted) {
    await step();
    await sleep(ms, signal);
  }
}

export interface Supervision {
  signal: AbortSignal;
  onFailure(reason: string): void;
  backoff?: Backoff;
}

const QUICK: Backoff = { firstMs: 100, maxMs: 2000 };

/** Runs `attempt` again whenever it ends, until the signal aborts. Failures in quick succession back off. */
export async function supervise(supervision: Supervision, attempt: () => Promise<unknown>): Promise<void> {
  const { signal, backoff = QUICK } = supervision;
  const stopped = (): boolean => signal.aborted;
  let failures = 0;
  while (!stopped()) {
    const began = performance.now();
    try {
      await attempt();
      failures = 0;
    } catch (error) {
      if (stopped()) return;
      supervision.onFailure(messageOf(error));
      failures = performance.now() - began > 2 * backoff.maxMs ? 1 : failures + 1;
      const asked = error instanceof RetryLater ? error.retryAfterMs : 0;
      await sleep(jitter(Math.max(asked, backoffMs(backoff, failures))), signal);
    }
  }
}

/** Cancels work when its time limit, its leader's term or its service ends. */
export interface Guard {
  /** For the calls that the work makes. */
  signal: AbortSignal;
  /** Throws if the work may no longer write. This catches a process that resumes from a pause before its timers fire. */
  assertActive: () => void;
}
