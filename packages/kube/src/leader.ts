import { messageOf, scoped, sleep, together, type Guard, type Readiness } from '@podtender/async';
import type { Kube } from './client.ts';
import { isApiError, unless } from './errors.ts';
import { leaseSchema, microTime, writeLease, type Lease } from './lease.ts';
import { LEASES, pathOf } from './paths.ts';

export interface ElectionOptions {
  namespace: string;
  name: string;
  identity: string;
  durationMs: number;
  readiness: Readiness;
}

/** Shares of the Lease's duration. A leader gives up well before a standby may take over. */
const TRUSTED_SHARE = 2 / 3;
const RENEW_SHARE = 1 / 5;
const POLL_SHARE = 1 / 15;

/** Competes for a Lease. A term lasts from taking the Lease until this replica can no longer be sure that it has it. */
export class LeaderElector {
  /** Expiry is judged by our own clock, from when we first saw this version, so clocks need not agree. */
  #seen: { version: string | undefined; at: number } = { version: undefined, at: 0 };
  #held: Lease | undefined;
  #trustedUntil = 0;

  constructor(
    private readonly kube: Kube,
    private readonly options: ElectionOptions,
  ) {}

  /**
   * Runs `work` once for each term, until `stop` aborts. The Lease is renewed for as long as the work goes on, also
   * after `stop`, and is then released. The guard fails for good when its term ends, or when `cancel` aborts.
   */
  async run(stop: AbortSignal, cancel: AbortSignal, work: (term: Guard) => Promise<void>): Promise<void> {
    while (!stop.aborted) {
      await this.#campaign({ renewOnly: false });
      if (this.#holds) await scoped(cancel, (term) => this.#serve(term, work));
      await sleep(this.options.durationMs * POLL_SHARE, stop);
    }
    await this.#release();
  }

  get #holds(): boolean {
    return performance.now() < this.#trustedUntil;
  }

  get #timeoutMs(): number {
    return this.options.durationMs / 3;
  }

  async #serve(term: AbortController, work: (term: Guard) => Promise<void>): Promise<void> {
    const assertActive = (): void => {
      if (!this.#holds) term.abort(new Error(`this replica no longer holds the Lease ${this.options.name}`));
      term.signal.throwIfAborted();
    };
    const renew = async (signal: AbortSignal): Promise<void> => {
      for (;;) {
        await sleep(this.options.durationMs * RENEW_SHARE, signal);
        if (signal.aborted) return;
        await this.#campaign({ renewOnly: true });
        assertActive();
      }
    };
    // A renewal that hangs must not keep the term alive.
    const expire = async (signal: AbortSignal): Promise<void> => {
      for (; !signal.aborted; assertActive()) await sleep(this.#trustedUntil - performance.now(), signal);
    };
    const holding = together(term.signal, [renew, expire]).catch(() => undefined);
    try {
      await work({ signal: term.signal, assertActive });
    } finally {
      term.abort();
      await holding;
    }
  }

  async #campaign({ renewOnly }: { renewOnly: boolean }): Promise<void> {
    const { namespace, name, readiness } = this.options;
    const topic = `the Lease ${namespace}/${name}`;
    try {
      // When the Lease has changed since our last write, it is read at once to learn whose it is.
      if ((await this.#acquire(renewOnly)) === 'conflict') await this.#acquire(renewOnly);
      readiness.settled(topic);
    } catch (error) {
      this.#held = undefined;
      const remedy = isApiError(error, 404) ? '; create the namespace, or name another with --own-namespace' : '';
      readiness.waiting(topic, messageOf(error) + remedy);
    }
  }

  async #acquire(renewOnly: boolean): Promise<'conflict' | undefined> {
    const { namespace, name, identity, durationMs } = this.options;
    const call = { path: pathOf(LEASES, namespace, name), timeoutMs: this.#timeoutMs };
    const current = this.#held ?? (await unless(this.kube.read(call, leaseSchema), 404));
    // A Lease that is free or gone may have had another holder meanwhile, so taking it again is a new term.
    if (renewOnly ? current?.spec.holderIdentity !== identity : current && !this.#mayTake(current)) {
      this.#trustedUntil = 0;
      return undefined;
    }
    const began = performance.now();
    const wanted = this.#claimed(current ?? { metadata: { namespace, name }, spec: {} });
    this.#held = await writeLease(this.kube, wanted, this.#timeoutMs);
    if (!this.#held) return 'conflict';
    this.#trustedUntil = began + durationMs * TRUSTED_SHARE;
    return undefined;
  }

  async #release(): Promise<void> {
    if (!this.#held) return;
    const released = { ...this.#held, spec: { ...this.#held.spec, holderIdentity: '' } };
    // Failing here only costs the standby its wait.
    await writeLease(this.kube, released, this.#timeoutMs).catch(() => undefined);
  }

  #mayTake({ metadata, spec }: Lease): boolean {
    if (!spec.holderIdentity || spec.holderIdentity === this.options.identity) return true;
    if (metadata.resourceVersion !== this.#seen.version) {
      this.#seen = { version: metadata.resourceVersion, at: performance.now() };
    }
    return performance.now() - this.#seen.at > (spec.leaseDurationSeconds ?? 0) * 1000;
  }

  #claimed({ metadata, spec }: Lease): Lease {
    const { identity, durationMs } = this.options;
    const now = microTime(Date.now());
    const takeover = spec.holderIdentity !== identity && {
      holderIdentity: identity,
      acquireTime: now,
      leaseTransitions: (spec.leaseTransitions ?? -1) + 1,
    };
    return {
      metadata,
      spec: { ...spec, ...takeover, renewTime: now, leaseDurationSeconds: Math.ceil(durationMs / 1000) },
    };
  }
}
