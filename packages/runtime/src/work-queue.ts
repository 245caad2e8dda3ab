import { backoffMs, jitter, RetryLater, untilAborted, type Backoff } from '@podtender/async';
import type { Priority } from '@podtender/bus';

export interface QueueOptions<Key> {
  /** Keys with the same id are merged. */
  idOf(key: Key): string;
  /** Returns the delay in ms until the key should be handled again, or undefined. A throw retries it with back-off. */
  handle(key: Key): Promise<number | undefined>;
  onFailure(key: Key, error: unknown, failures: number): void;
  /** The queue is full, and the key is left to a later resync. */
  onRefused(key: Key): void;
  concurrency: number;
  backoff?: Backoff | undefined;
  /** The most keys that the queue holds at once, in any state. */
  capacity?: number | undefined;
}

type Lane = Priority | 'retry';

interface Item<Key> {
  id: string;
  key: Key;
  /** Settles when a `handle` call that began after the last `add` has ended. Absent if no call is pending. */
  asked?: { promise: Promise<void>; resolve: () => void };
  lane: Lane;
  failures: number;
  timer?: NodeJS.Timeout;
}

function deferred(): NonNullable<Item<unknown>['asked']> {
  let resolve = (): void => undefined;
  const promise = new Promise<void>((settle) => (resolve = settle));
  return { promise, resolve };
}

const DEFAULT_BACKOFF: Backoff = { firstMs: 100, maxMs: 30_000 };
const DEFAULT_CAPACITY = 50_000;
const LANES: Lane[] = ['change', 'retry', 'resync'];
/** How often a lane may be skipped in a row, so that a flood of changes starves nothing. */
const MAX_SKIPS: Record<Lane, number> = { change: Infinity, retry: 1, resync: 16 };

/** Merges duplicate keys, never handles a key concurrently, and serves changes before retries and resyncs. */
export class WorkQueue<Key> {
  readonly #items = new Map<string, Item<Key>>();
  readonly #lanes: Record<Lane, Set<Item<Key>>> = { change: new Set(), retry: new Set(), resync: new Set() };
  readonly #skipped: Record<Lane, number> = { change: 0, retry: 0, resync: 0 };
  readonly #active = new Map<Item<Key>, Promise<void>>();
  readonly #delayed = new Map<string, NodeJS.Timeout>();

  /** Once `stop` aborts, it starts nothing more. */
  constructor(
    private readonly options: QueueOptions<Key>,
    private readonly stop: AbortSignal,
  ) {}

  get counts(): { waiting: number; active: number; deferred: number } {
    const waiting = LANES.reduce((sum, lane) => sum + this.#lanes[lane].size, 0);
    return { waiting, active: this.#active.size, deferred: this.#items.size - waiting - this.#active.size };
  }

  /** Queues the key. Resolves after it has next been handled, successfully or not. */
  add(key: Key, lane: Lane = 'change'): Promise<void> {
    const id = this.options.idOf(key);
    const known = this.#items.get(id);
    if (!known && this.#items.size >= (this.options.capacity ?? DEFAULT_CAPACITY)) {
      this.options.onRefused(key);
      return Promise.resolve();
    }
    const item = known ?? { id, key, lane, failures: 0 };
    this.#items.set(id, item);
    clearTimeout(item.timer);
    if (!item.asked || (lane === 'change' && item.lane === 'resync')) {
      this.#lanes[item.lane].delete(item);
      // A resync must not send a key whose retry was nearly due to the back of the slowest lane.
      item.lane = lane === 'resync' && item.failures > 0 ? 'retry' : lane;
    }
    const { promise } = (item.asked ??= deferred());
    if (!this.#active.has(item)) this.#lanes[item.lane].add(item);
    this.#dispatch();
    return promise;
  }

  /** Queues the key after `ms`. Further calls before then are ignored. */
  addAfter(key: Key, ms: number): void {
    const id = this.options.idOf(key);
    if (this.#delayed.has(id) || this.stop.aborted) return;
    const due = (): void => void (this.#delayed.delete(id) && this.add(key));
    this.#delayed.set(id, setTimeout(due, ms));
  }

  /** Resolves when it has been stopped, and the calls in flight have ended. */
  async drained(): Promise<void> {
    await untilAborted(this.stop);
    await Promise.all(this.#active.values());
    for (const { timer } of this.#items.values()) clearTimeout(timer);
    for (const timer of this.#delayed.values()) clearTimeout(timer);
  }

  #next(): Item<Key> | undefined {
    const waiting = LANES.filter((lane) => this.#lanes[lane].size > 0);
    const chosen = waiting.findLast((lane) => this.#skipped[lane] >= MAX_SKIPS[lane]) ?? waiting[0];
    if (!chosen) return undefined;
    for (const lane of waiting) this.#skipped[lane] = lane === chosen ? 0 : this.#skipped[lane] + 1;
    const [item] = this.#lanes[chosen];
    return item;
  }

  #dispatch(): void {
    while (this.#active.size < this.options.concurrency && !this.stop.aborted) {
      const item = this.#next();
      if (!item) return;
      this.#lanes[item.lane].delete(item);
      const { asked } = item;
      item.asked = undefined;
      // Deferred until the key is marked active, since a handler may add its own key.
      const call = Promise.resolve().then(async () => {
        this.#finish(item, await this.#handle(item));
        asked?.resolve();
      });
      this.#active.set(item, call);
    }
  }

  async #handle(item: Item<Key>): Promise<number | undefined> {
    try {
      const againInMs = await this.options.handle(item.key);
      item.failures = 0;
      return againInMs;
    } catch (error) {
      this.options.onFailure(item.key, error, ++item.failures);
      const pause = backoffMs(this.options.backoff ?? DEFAULT_BACKOFF, item.failures);
      return jitter(Math.max(pause, error instanceof RetryLater ? error.retryAfterMs : 0));
    }
  }

  #finish(item: Item<Key>, againInMs: number | undefined): void {
    this.#active.delete(item);
    if (item.asked) this.#lanes[item.lane].add(item);
    else if (againInMs === undefined) this.#items.delete(item.id);
    // A requeue that the handler asked for may have to renew a Lease in time, so it gets the priority of a change.
    else item.timer = setTimeout(() => void this.add(item.key, item.failures > 0 ? 'retry' : 'change'), againInMs);
    this.#dispatch();
  }
}
