import { LRUCache } from 'lru-cache';
import { backoffMs } from './backoff.ts';
import { RetryLater } from './errors.ts';

const AFTER_FAILURE = { firstMs: 500, maxMs: 30_000 };

/** Caches a call's result and shares it among callers. A failure is cached too, for longer each time it repeats. */
export class CachedCall<T> {
  #loading: Promise<T> | undefined;
  #last: { value: T; at: number } | undefined;
  #failure: { error: unknown; until: number; count: number } | undefined;

  constructor(private readonly load: () => Promise<T>) {}

  async get(maxAgeMs: number = Infinity): Promise<T> {
    const now = performance.now();
    if (this.#last && now - this.#last.at < maxAgeMs) return this.#last.value;
    if (this.#failure && now < this.#failure.until) throw this.#failure.error;
    return (this.#loading ??= this.#refresh().finally(() => (this.#loading = undefined)));
  }

  async #refresh(): Promise<T> {
    try {
      const value = await this.load();
      this.#last = { value, at: performance.now() };
      this.#failure = undefined;
      return value;
    } catch (error) {
      const count = (this.#failure?.count ?? 0) + 1;
      const holdMs = (error instanceof RetryLater && error.retryAfterMs) || backoffMs(AFTER_FAILURE, count);
      this.#failure = { error, count, until: performance.now() + holdMs };
      throw error;
    }
  }
}

/** A CachedCall for each of the 1,000 keys that were used last. */
export class CachedCalls<T> {
  readonly #calls: LRUCache<string, CachedCall<T>>;

  constructor(load: (key: string) => Promise<T>) {
    this.#calls = new LRUCache({ max: 1000, memoMethod: (key) => new CachedCall(() => load(key)) });
  }

  get(key: string, maxAgeMs?: number): Promise<T> {
    return this.#calls.memo(key).get(maxAgeMs);
  }

  forget(key: string): void {
    this.#calls.delete(key);
  }
}
