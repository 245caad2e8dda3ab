import { every, messageOf, withDeadline, type Guard, type Task } from '@podtender/async';
import type { Priority } from '@podtender/bus';
import type { Logger } from './log.ts';
import type { Metrics } from './metrics.ts';
import { WorkQueue } from './work-queue.ts';

/** How a reconcile ends. One that throws is retried with back-off. */
export type Outcome =
  | { kind: 'done' }
  | { kind: 'again'; afterMs: number }
  | { kind: 'waiting'; reason: string; afterMs: number }
  | { kind: 'stalled'; reason: string };

/** Nothing is left to do until the object changes. */
export const done: Outcome = { kind: 'done' };

/** There is more to do after a while. */
export function again(afterMs: number): Outcome {
  return { kind: 'again', afterMs };
}

/** Polls for a condition that no source will report. This is not a failure, so there is no back-off. */
export function waiting(reason: string, afterMs: number): Outcome {
  return { kind: 'waiting', reason, afterMs };
}

/** Trying again cannot help. The next change or resync brings the key back. */
export function stalled(reason: string): Outcome {
  return { kind: 'stalled', reason };
}

export interface Controller<Key> {
  /** Queues the key. Resolves after its next reconcile, successful or not. */
  add(key: Key, priority?: Priority): Promise<void>;
  /** Queues the key after `ms`. Further calls before then are ignored. */
  addAfter(key: Key, ms: number): void;
}

/** Tells a controller which keys to reconcile. */
export interface Source<Key> {
  run(controller: Controller<Key>, signal: AbortSignal): Promise<void>;
  /** Why the source may be missing changes; undefined when it is fresh. */
  whyStale?(): string | undefined;
}

export interface Resync<Key> {
  /**
   * Lists every key that may need work. Called at startup, on a timer, and when stale sources become fresh again.
   * `isRoutine` is true only for the timer.
   */
  keys(signal: AbortSignal, occasion: { isRoutine: boolean }): Key[] | Promise<Key[]>;
  everyMs: number;
  /** The resync interval while a source is stale. */
  whileStaleMs?: number;
  /** The readiness topic under which a failure of `keys` is reported. */
  topic?: string;
}

export interface ControllerOptions<Key> {
  /** Labels its metrics and its log lines. */
  name: string;
  /** Keys with the same id are merged, and are never reconciled concurrently. */
  idOf(key: Key): string;
  sources?: Source<Key>[];
  resync?: Resync<Key> | undefined;
  concurrency: number;
  timeoutMs: number;
  /** Looks at the present state, and makes a change that is safe to repeat. */
  reconcile(key: Key, guard: Guard): Promise<Outcome>;
}

/** What a controller needs of the `Scope` that it runs in. */
interface ControllerScope {
  signal: AbortSignal;
  guard: Guard;
  log: Logger;
  run(task: Task): void;
  repeat(options: { topic: string; everyMs: number }, step: (signal: AbortSignal) => unknown): () => void;
}

type Counts = WorkQueue<unknown>['counts'];

/** The metrics of a service's controllers. They outlast a leader's term, which a queue does not. */
export class ControllerMetrics {
  readonly queues: Map<string, { counts: Counts }> = new Map();
  readonly reconciles;
  readonly seconds;

  constructor(metrics: Metrics) {
    const buckets = [0.005, 0.025, 0.1, 0.5, 2.5, 10];
    this.reconciles = metrics.counter('work_steps_total', 'Reconciles, by how they ended.', ['controller', 'result']);
    this.seconds = metrics.histogram('work_step_seconds', 'How long a reconcile took.', ['controller'], buckets);
    metrics.gauge('work_keys', 'Keys in a work queue.', ['controller', 'state'], () =>
      [...this.queues].flatMap(([controller, { counts }]) =>
        Object.entries(counts).map(([state, count]): [Record<'controller' | 'state', string>, number] => [
          { controller, state },
          count,
        ]),
      ),
    );
  }

  /** Undefined while no controller runs. */
  get totals(): Counts | undefined {
    const all = [...this.queues.values()].map(({ counts }) => counts);
    const sum = (state: keyof Counts): number => all.reduce((total, counts) => total + counts[state], 0);
    return all.length > 0 ? { waiting: sum('waiting'), active: sum('active'), deferred: sum('deferred') } : undefined;
  }
}

const RESULTS = { done: 'done', again: 'deferred', waiting: 'deferred', stalled: 'stalled' };
const STALENESS_CHECK_MS = 250;

/** Starts the resync. Returns a function that notes a stale source at once, without waiting for the timer. */
function startResync<Key>(scope: ControllerScope, queue: WorkQueue<Key>, options: ControllerOptions<Key>): () => void {
  const { name, sources = [], resync } = options;
  if (!resync) return () => undefined;
  const { everyMs, whileStaleMs = everyMs, topic = `the resync of ${name}` } = resync;
  let resyncedAt = performance.now();
  let [wasStale, isRoutine] = [false, false];
  const resyncNow = scope.repeat({ topic, everyMs }, async (signal) => {
    const occasion = { isRoutine };
    isRoutine = true;
    try {
      for (const key of await resync.keys(signal, occasion)) void queue.add(key, 'resync');
    } catch (error) {
      isRoutine &&= occasion.isRoutine;
      throw error;
    }
    resyncedAt = performance.now();
  });
  const isStale = (): boolean => sources.some((source) => source.whyStale?.() !== undefined);
  scope.run((signal) =>
    every(STALENESS_CHECK_MS, signal, () => {
      const stale = isStale();
      if (wasStale && (!stale || performance.now() - resyncedAt > whileStaleMs)) {
        isRoutine = false;
        resyncNow();
      }
      wasStale = stale;
    }),
  );
  return () => void (wasStale ||= isStale());
}

export function startController<Key>(
  scope: ControllerScope,
  metrics: ControllerMetrics,
  options: ControllerOptions<Key>,
): Controller<Key> {
  const { name: controller, concurrency, timeoutMs } = options;
  const log = scope.log.child({ controller });
  const idOf = (key: Key): string => options.idOf(key);
  /** Why each key is waiting, so that the reason is logged once and not at every reconcile. */
  const waits = new Map<string, string>();
  let noteStaleness = (): void => undefined;
  const reconcile = (key: Key, signal: AbortSignal): Promise<Outcome> => {
    const assertActive = (): void => {
      scope.guard.assertActive();
      signal.throwIfAborted();
    };
    assertActive();
    // A reconcile may skip work while a source is stale. Note that now, so that a resync follows even a brief spell.
    noteStaleness();
    return options.reconcile(key, { signal, assertActive });
  };
  const handle = async (key: Key): Promise<number | undefined> => {
    const stopTimer = metrics.seconds.startTimer({ controller });
    const outcome = await withDeadline(scope.guard.signal, timeoutMs, (signal) => reconcile(key, signal)).finally(
      stopTimer,
    );
    const id = idOf(key);
    metrics.reconciles.inc({ controller, result: RESULTS[outcome.kind] });
    if ('reason' in outcome && waits.get(id) !== outcome.reason)
      log.info({ key: id }, `${outcome.kind}: ${outcome.reason}`);
    if (outcome.kind === 'waiting') waits.set(id, outcome.reason);
    else waits.delete(id);
    return 'afterMs' in outcome ? outcome.afterMs : undefined;
  };
  const onFailure = (key: Key, error: unknown, failures: number): void => {
    metrics.reconciles.inc({ controller, result: 'failed' });
    log.warn({ key: idOf(key), failures }, `will try again: ${messageOf(error)}`);
  };
  const onRefused = (key: Key): void => {
    metrics.reconciles.inc({ controller, result: 'refused' });
    log.warn({ key: idOf(key) }, 'the work queue is full; the key is left to a later resync');
  };
  const queue = new WorkQueue({ idOf, handle, onFailure, onRefused, concurrency }, scope.signal);
  metrics.queues.set(controller, queue);
  scope.run(() => queue.drained().finally(() => metrics.queues.delete(controller)));
  for (const source of options.sources ?? []) scope.run((signal) => source.run(queue, signal));
  noteStaleness = startResync(scope, queue, options);
  return queue;
}
