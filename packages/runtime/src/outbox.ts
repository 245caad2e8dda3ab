import { backoffMs, sleep } from '@podtender/async';

export interface OutboxOptions {
  concurrency: number;
  /** The most sends per second, which is also the burst size. */
  perSecond: number;
  /** How long all sends must pause after this error; 0 if it affects only the one event. */
  pauseAfter(error: unknown): number;
  onLost(error: unknown): void;
}

interface Delivery {
  send: () => Promise<void>;
  sending: boolean;
  failures: number;
  expiresAt: number;
  /** Callbacks that wait for the first delivery attempt. */
  waiters: (() => void)[];
}

const CAPACITY = 5000;
const KEEP_MS = 600_000;
const RETRY = { firstMs: 500, maxMs: 30_000 };
/** The longest that a caller waits for an event's first try. */
const WAIT_MS = 5000;

/** Delivers events to one destination, oldest first, at a limited rate, and pauses when it is throttled. */
export class Outbox {
  readonly #due = new Map<string, Delivery>();
  /** The retry timers of events whose delivery failed. */
  readonly #retries = new Set<NodeJS.Timeout>();
  #inFlight = 0;
  #notBefore = 0;
  /** The last send was throttled, so only one event at a time is tried until one gets through. */
  #paused = false;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(private readonly options: OutboxOptions) {}

  /** Queues an event, replacing a queued one with the same key. Resolves after the first try, or at once if paused. */
  add(key: string, send: () => Promise<void>): Promise<void> {
    if (this.#closed || (!this.#due.has(key) && this.#due.size + this.#retries.size >= CAPACITY)) {
      this.options.onLost(new Error(this.#closed ? 'the service has stopped' : `${CAPACITY} others are waiting`));
      return Promise.resolve();
    }
    const delivery = this.#due.get(key) ?? { send, sending: false, failures: 0, expiresAt: 0, waiters: [] };
    this.#due.set(key, Object.assign(delivery, { send, expiresAt: performance.now() + KEEP_MS }));
    this.#pump();
    if (this.#paused) return Promise.resolve();
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, WAIT_MS).unref();
      delivery.waiters.push(() => resolve(clearTimeout(timer)));
    });
  }

  /** Waits briefly for queued events to be sent, unless the destination has asked for a pause. */
  async close(signal: AbortSignal): Promise<void> {
    const until = performance.now() + WAIT_MS;
    while (this.#due.size > 0 && !this.#paused && !signal.aborted && performance.now() < until) await sleep(10);
    this.#closed = true;
    for (const timer of [this.#timer, ...this.#retries]) clearTimeout(timer);
  }

  #pump(): void {
    const { concurrency, perSecond } = this.options;
    clearTimeout(this.#timer);
    for (const [key, delivery] of this.#due) {
      if (this.#closed || this.#inFlight >= (this.#paused ? 1 : concurrency)) return;
      if (delivery.sending) continue;
      const now = performance.now();
      if (now < this.#notBefore) return void (this.#timer = setTimeout(() => this.#pump(), this.#notBefore - now));
      // Up to a second of unused time is credit for a burst.
      this.#notBefore = Math.max(this.#notBefore, now - 1000) + 1000 / perSecond;
      void this.#deliver(key, delivery);
    }
  }

  async #deliver(key: string, delivery: Delivery): Promise<void> {
    const { send } = delivery;
    delivery.sending = true;
    this.#inFlight++;
    try {
      await send();
      this.#paused = false;
      if (delivery.send === send) this.#due.delete(key);
    } catch (error) {
      this.#onFailure(key, delivery, error);
    }
    delivery.sending = false;
    this.#inFlight--;
    for (const resolve of delivery.waiters.splice(0)) resolve();
    this.#pump();
  }

  #onFailure(key: string, delivery: Delivery, error: unknown): void {
    const pauseMs = this.options.pauseAfter(error);
    const expired = performance.now() > delivery.expiresAt;
    this.#paused = pauseMs > 0;
    if (expired || !this.#paused) this.#due.delete(key);
    if (expired) this.options.onLost(error);
    if (this.#paused) {
      this.#notBefore = Math.max(this.#notBefore, performance.now() + pauseMs);
      for (const { waiters } of this.#due.values()) for (const resolve of waiters.splice(0)) resolve();
    } else if (!expired && !this.#closed) {
      const retry = setTimeout(
        () => {
          this.#retries.delete(retry);
          if (!this.#due.has(key)) this.#due.set(key, delivery);
          this.#pump();
        },
        backoffMs(RETRY, ++delivery.failures),
      );
      this.#retries.add(retry);
    }
  }
}
