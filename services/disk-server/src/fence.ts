import { backoffMs, every, formatDuration, jitter, messageOf, sleep } from '@podtender/async';
import { CallFailed, type BlobCalls } from './blob-calls.ts';
import type { Pages } from './io-queue.ts';

export interface FenceOptions {
  leaseMs: number;
  stallTimeoutMs: number;
  /** The `performance.now()` just before the lease was requested. Absent if an earlier server acquired it. */
  acquiredAt?: number;
  /** The blob's sequence number after this node raised it. Absent if an earlier server acquired the lease. */
  sequenceNumber?: number;
  onRetry(reason: string): void;
  onFailure(reason: string): void;
}

const RETRY = { firstMs: 50, maxMs: 3000 };
/** A shorter wait is ordinary throttling, and is not reported. */
const STALLED_AFTER_MS = 5000;
const UNKNOWN = -1;
const TAKEN = 'its lease was broken or taken by another node';

const isLeaseError = ({ code }: CallFailed): boolean => code.startsWith('Lease');

/** Whether to retry. A 403 counts, because the provisioner renews a refused SAS. */
const mayPass = (error: CallFailed): boolean => error.transient || error.status === 403;

function explain(error: CallFailed): string {
  return error.status === 403 ? `${error.message}: the volume's SAS has expired or was revoked` : error.message;
}

/**
 * A blob's pages, under its lease. Calls are repeated until they succeed, or until the volume fails permanently.
 *
 * Two things keep out a write that should not land. The lease id stops a node that has lost the disk; the lease is
 * only ever renewed, since acquiring it again would hide another's writes. The sequence number stops this node's own
 * delayed writes: after a write of unknown outcome it is raised, before that write is repeated.
 */
export class Fence implements Pages {
  failed: string | undefined;
  readonly #closing = new AbortController();
  readonly #troubles = new Map<object, { since: number; reason: string }>();
  #renewedAt: number;
  #sequenceNumber: number;
  #wantedNumber: number;
  #renewing: Promise<void> | undefined;
  #raising: Promise<void> | undefined;

  constructor(
    private readonly calls: BlobCalls,
    private readonly options: FenceOptions,
  ) {
    this.#renewedAt = options.acquiredAt ?? -Infinity;
    this.#sequenceNumber = this.#wantedNumber = options.sequenceNumber ?? UNKNOWN;
    void this.#keepLease();
  }

  get sound(): boolean {
    return this.failed === undefined && performance.now() - this.#renewedAt < this.options.leaseMs;
  }

  get stalled(): string | undefined {
    const [oldest] = this.#troubles.values();
    return oldest && this.failed === undefined && performance.now() - oldest.since > STALLED_AFTER_MS
      ? oldest.reason
      : undefined;
  }

  read(offset: number, into: Buffer[]): Promise<void> {
    return this.#persist(() => this.calls.read(offset, into));
  }

  write(offset: number, data: Buffer[]): Promise<void> {
    return this.#change((sequenceNumber) => this.calls.write(offset, data, sequenceNumber));
  }

  clear(offset: number, length: number): Promise<void> {
    return this.#change((sequenceNumber) => this.calls.clear(offset, length, sequenceNumber));
  }

  /** Stops renewing the lease, and aborts all retries. */
  close(): void {
    this.failed ??= 'it is detached';
    this.#closing.abort();
  }

  fail(reason: string): void {
    if (this.failed !== undefined) return;
    this.failed = reason;
    this.#closing.abort();
    this.options.onFailure(reason);
  }

  async #persist(attempt: () => Promise<void>): Promise<void> {
    const { stallTimeoutMs } = this.options;
    const since = performance.now();
    const giveUp = (): void =>
      this.fail(
        `I/O waited for ${formatDuration(stallTimeoutMs)}: ${this.#troubles.get(attempt)?.reason ?? 'Azure did not answer'}`,
      );
    const timer = setTimeout(giveUp, stallTimeoutMs);
    await this.#repeat(attempt, since).finally(() => {
      clearTimeout(timer);
      this.#troubles.delete(attempt);
    });
  }

  async #repeat(attempt: () => Promise<void>, since: number): Promise<void> {
    let leaseInDoubt = false;
    for (let failures = 1; ; failures++) {
      this.#throwIfFailed();
      try {
        if (leaseInDoubt) await this.#renew();
        return await attempt();
      } catch (error) {
        leaseInDoubt ||= error instanceof CallFailed && isLeaseError(error);
        await this.#recover(error, { attempt, since, failures });
      }
    }
  }

  #throwIfFailed(): void {
    if (this.failed !== undefined) throw new Error(this.failed);
  }

  async #recover(error: unknown, trying: { attempt: object; since: number; failures: number }): Promise<void> {
    const { attempt, since, failures } = trying;
    if (!(error instanceof CallFailed) || !(mayPass(error) || isLeaseError(error))) return this.fail(messageOf(error));
    this.#troubles.set(attempt, { since, reason: explain(error) });
    this.options.onRetry(explain(error));
    await sleep(jitter(Math.max(error.retryAfterMs, backoffMs(RETRY, failures))), this.#closing.signal);
  }

  #change(send: (sequenceNumber: number) => Promise<void>): Promise<void> {
    return this.#persist(async () => {
      for (;;) {
        while (this.#sequenceNumber === UNKNOWN || this.#sequenceNumber < this.#wantedNumber) await this.#raise();
        this.#throwIfFailed();
        const sentUnder = this.#sequenceNumber;
        try {
          return await send(sentUnder);
        } catch (error) {
          if (!(error instanceof CallFailed)) throw error;
          if (error.outcomeUnknown) this.#wantedNumber = Math.max(this.#wantedNumber, sentUnder + 1);
          if (error.code !== 'SequenceNumberConditionNotMet') throw error;
          // Either this node raised the sequence number meanwhile, or another node has held the disk.
          if (sentUnder === this.#wantedNumber) throw new Error(TAKEN, { cause: error });
        }
      }
    });
  }

  #raise(): Promise<void> {
    const raise = async (): Promise<void> => {
      // Any write of an earlier server may still be on its way.
      if (this.#wantedNumber === UNKNOWN) {
        await this.#renew();
        this.#wantedNumber = (await this.calls.properties({ leased: true })).sequenceNumber + 1;
      }
      const wanted = this.#wantedNumber;
      if ((await this.calls.raiseSequenceNumber(wanted)) !== wanted) throw new Error(TAKEN);
      this.#sequenceNumber = wanted;
    };
    return (this.#raising ??= raise().finally(() => (this.#raising = undefined)));
  }

  /** Azure renews even an expired lease, but only if nobody has touched the blob since. */
  #renew(): Promise<void> {
    const renew = async (began: number): Promise<void> => {
      const ours = await this.calls.renewLease().catch((error: unknown) => {
        if (error instanceof CallFailed && isLeaseError(error)) return false;
        throw error;
      });
      if (!ours) throw new Error(TAKEN);
      this.#renewedAt = began;
    };
    return (this.#renewing ??= renew(performance.now()).finally(() => (this.#renewing = undefined)));
  }

  /** Keeps renewing through an outage of any length, since an idle volume loses nothing by one. */
  async #keepLease(): Promise<void> {
    const { leaseMs } = this.options;
    await every(leaseMs / 16, this.#closing.signal, async () => {
      if (performance.now() - this.#renewedAt < leaseMs / 4) return;
      const since = this.#troubles.get(this)?.since ?? performance.now();
      try {
        await this.#renew();
        this.#troubles.delete(this);
      } catch (error) {
        if (!(error instanceof CallFailed) || !mayPass(error)) return this.fail(messageOf(error));
        this.#troubles.set(this, { since, reason: explain(error) });
        this.options.onRetry(explain(error));
      }
    });
  }
}
