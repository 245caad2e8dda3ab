import {
  backoffMs,
  jitter,
  messageOf,
  RetryLater,
  scoped,
  TimedOut,
  untilAborted,
  type Backoff,
} from '@podtender/async';
import type { Priority } from '@podtender/bus';
import type { ServiceContext } from './run.ts';

/** Nothing more to do, or look again after a while. A handler that throws is retried with back-off. */
export type Outcome = { againInMs: number } | undefined;

export interface WorkOptions {
  /** Makes one idempotent step for a key. The signal aborts when the step has taken too long. */
  handle(key: string, signal: AbortSignal): Promise<Outcome>;
  concurrency: number;
  timeoutMs: number;
  backoff?: Backoff;
  /** Keys held at once, in any state. Further ones are refused, and left to the next sweep. */
  capacity?: number;
}

interface Item {
  /** Settles when a step that began after the last `add` has ended. Absent when none is asked for. */
  asked?: { promise: Promise<void>; resolve: () => void };
  priority: Priority;
  failures: number;
  timer?: NodeJS.Timeout;
}

function deferred(): NonNullable<Item['asked']> {
  let resolve = (): void => undefined;
  const promise = new Promise<void>((settle) => (resolve = settle));
  return { promise, resolve };
}

const DEFAULT_BACKOFF: Backoff = { firstMs: 100, maxMs: 30_000 };
const DEFAULT_CAPACITY = 50_000;

/** Merges repeats of a key, gives a key to one step at a time, and takes changes before sweeps and retries. */
export class WorkQueue {
  readonly #items = new Map<string, Item>();
  readonly #lanes: Record<Priority, Set<string>> = { change: new Set(), sweep: new Set() };
  readonly #active = new Map<string, Promise<void>>();
  readonly #steps;
  readonly #seconds;

  constructor(
    private readonly context: Pick<ServiceContext, 'log' | 'metrics' | 'signal' | 'addStatus'>,
    private readonly options: WorkOptions,
  ) {
    const { metrics } = context;
    this.#steps = metrics.counter('work_steps_total', 'Steps on keys, by how they ended.', ['result']);
    this.#seconds = metrics.histogram('work_step_seconds', 'How long a step took.', [0.005, 0.025, 0.1, 0.5, 2.5, 10]);
    metrics.gauge('work_keys', 'Keys in the work queue.', ['state'], () =>
      Object.entries(this.counts).map(([state, count]) => [{ state }, count]),
    );
    context.addStatus(() => ({ work: this.counts }));
  }

  get counts(): { waiting: number; active: number; deferred: number } {
    const waiting = this.#lanes.change.size + this.#lanes.sweep.size;
    return { waiting, active: this.#active.size, deferred: this.#items.size - waiting - this.#active.size };
  }

  /** Resolves when the key has been looked at once more, whatever came of it. */
  add(key: string, priority: Priority): Promise<void> {
    const known = this.#items.get(key);
    if (!known && this.#items.size >= (this.options.capacity ?? DEFAULT_CAPACITY)) {
      this.#steps.inc({ result: 'refused' });
      this.context.log.warn({ key }, 'the work queue is full; the key is left to a later sweep');
      return Promise.resolve();
    }
    const item = known ?? { priority, failures: 0 };
    this.#items.set(key, item);
    clearTimeout(item.timer);
    if (!item.asked || priority === 'change') item.priority = priority;
    const { promise } = (item.asked ??= deferred());
    if (!this.#active.has(key)) this.#line(key, item);
    this.#dispatch();
    return promise;
  }

  /** Resolves when the service is stopping and the steps in hand have ended. */
  async drained(): Promise<void> {
    await untilAborted(this.context.signal);
    await Promise.all(this.#active.values());
    for (const { timer } of this.#items.values()) clearTimeout(timer);
  }

  #line(key: string, { priority }: Item): void {
    if (priority === 'change') this.#lanes.sweep.delete(key);
    this.#lanes[priority].add(key);
  }

  #dispatch(): void {
    while (this.#active.size < this.options.concurrency && !this.context.signal.aborted) {
      const lane = this.#lanes.change.size > 0 ? this.#lanes.change : this.#lanes.sweep;
      const [key] = lane;
      const item = key === undefined ? undefined : this.#items.get(key);
      if (key === undefined || !item) return;
      lane.delete(key);
      const { asked } = item;
      item.asked = undefined;
      // Begins once the key is marked active, since a handler may add its own key.
      const step = Promise.resolve().then(async () => {
        this.#finish(key, item, await this.#step(key, item));
        asked?.resolve();
      });
      this.#active.set(key, step);
    }
  }

  async #step(key: string, item: Item): Promise<Outcome> {
    const stopTimer = this.#seconds.startTimer();
    try {
      const outcome = await this.#handleInTime(key);
      item.failures = 0;
      this.#steps.inc({ result: outcome ? 'deferred' : 'done' });
      return outcome;
    } catch (error) {
      this.#steps.inc({ result: 'failed' });
      this.context.log.warn({ key, failures: ++item.failures }, `will try again: ${messageOf(error)}`);
      const pause = backoffMs(this.options.backoff ?? DEFAULT_BACKOFF, item.failures);
      return { againInMs: jitter(Math.max(pause, error instanceof RetryLater ? error.retryAfterMs : 0)) };
    } finally {
      stopTimer();
    }
  }

  #handleInTime(key: string): Promise<Outcome> {
    return scoped(new AbortController().signal, async (step) => {
      const timer = setTimeout(() => step.abort(new TimedOut('the step took too long')), this.options.timeoutMs);
      try {
        return await this.options.handle(key, step.signal);
      } finally {
        clearTimeout(timer);
      }
    });
  }

  #finish(key: string, item: Item, outcome: Outcome): void {
    this.#active.delete(key);
    if (item.asked) this.#line(key, item);
    // A look that a handler asked for may renew a claim, and cannot wait behind a sweep. A retry can.
    else if (outcome)
      item.timer = setTimeout(() => void this.add(key, item.failures > 0 ? 'sweep' : 'change'), outcome.againInMs);
    else this.#items.delete(key);
    this.#dispatch();
  }
}
