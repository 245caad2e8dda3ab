import type { Guard } from '@podtender/async';
import type { StateStore } from '@podtender/bus';
import type { Content, FeedIndex } from './published-index.ts';
import { DIGEST_HEADER } from './restore.ts';

/**
 * Writes a feed's messages, many at a time. Each names the sequence it replaces, so a deposed leader cannot overwrite
 * a newer one. After one failure it writes no more: the index is then ahead of the stream, and must be read back.
 */
export class Publisher {
  /** Rejects at the first failure. */
  readonly failed: Promise<never>;
  readonly #inFlight = new Set<Promise<void>>();
  readonly #outbox: { write: () => void; reject: (error: unknown) => void }[] = [];
  #failure: Error | undefined;
  #fail: (error: Error) => void = () => undefined;

  constructor(
    readonly index: FeedIndex,
    private readonly store: StateStore,
    private readonly guard: Guard,
    private readonly maxInFlight: number,
  ) {
    this.failed = new Promise((_, reject) => (this.#fail = reject));
    this.failed.catch(() => undefined);
  }

  /** A write to wait for before this subject may be written; undefined if it may be written now. */
  blocker(subject: string): Promise<void> | undefined {
    const [oldest] = this.#inFlight.size >= this.maxInFlight ? this.#inFlight : [];
    return this.index.entries.get(subject)?.pending ?? oldest;
  }

  /** Sends without waiting for the acknowledgement. */
  send(subject: string, text: string, content: Content): void {
    this.#assertUsable();
    const entry = this.index.record(subject, content);
    entry.pending = this.#track(
      this.put(subject, text, entry.sequence).then((sequence) => {
        this.index.acknowledge(entry, sequence);
        entry.pending = undefined;
      }),
    );
  }

  /** Takes a subject's message out of the stream, leaving no tombstone. */
  async erase(subject: string): Promise<void> {
    this.#assertUsable();
    const entry = this.index.entries.get(subject);
    if (!entry || entry.pending) return;
    entry.pending = this.#track(this.store.remove(entry.sequence).then(() => this.index.forget(subject)));
    await entry.pending;
  }

  /** Messages leave in order, and those of one turn of the event loop in one write to the socket. */
  put(subject: string, text: string, replaces: number): Promise<number> {
    const headers = { [DIGEST_HEADER]: String(this.index.digest) };
    return new Promise((resolve, reject) => {
      const write = (): void => void this.store.put(subject, text, replaces, headers).then(resolve, reject);
      if (this.#outbox.push({ write, reject }) === 1) setImmediate(() => this.#emptyOutbox());
    });
  }

  /** Resolves when everything sent so far is acknowledged. */
  async flush(): Promise<void> {
    await Promise.all(this.#inFlight);
  }

  /** Resolves when every write sent so far has either succeeded or failed. */
  async settle(): Promise<void> {
    await Promise.allSettled(this.#inFlight);
  }

  #emptyOutbox(): void {
    const messages = this.#outbox.splice(0);
    try {
      this.#assertUsable();
      for (const { write } of messages) write();
    } catch (error) {
      for (const { reject } of messages) reject(error);
    }
  }

  #track(write: Promise<void>): Promise<void> {
    this.#inFlight.add(write);
    write.then(
      () => this.#inFlight.delete(write),
      (error: unknown) => {
        this.#failure ??= error instanceof Error ? error : new Error(String(error));
        this.#fail(this.#failure);
      },
    );
    return write;
  }

  #assertUsable(): void {
    if (this.#failure) throw this.#failure;
    this.guard.assertActive();
  }
}
