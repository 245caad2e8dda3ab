import { messageOf, sleep, together, type Waits } from '@podtender/async';
import type { Kube } from './client.ts';
import { isApiError, unless } from './errors.ts';
import { leaseSchema, microTime, writeLease, type Lease } from './lease.ts';
import { LEASES, pathOf } from './paths.ts';

export interface Candidacy {
  namespace: string;
  name: string;
  identity: string;
  durationMs: number;
  waits: Waits;
}

export interface Term {
  /** Aborts when the Lease is lost or the process is stopping. */
  signal: AbortSignal;
  /** Throws once the Lease may have moved. A process that was paused learns it here, before any timer fires. */
  assertHeld(): void;
}

/** Shares of the Lease's duration. A leader gives up well before a standby may take over. */
const TRUSTED_SHARE = 2 / 3;
const RENEW_SHARE = 1 / 5;
const POLL_SHARE = 1 / 15;

class Election {
  /** Expiry is judged by our own clock, from when we first saw this version, so clocks need not agree. */
  #seen: { version: string | undefined; at: number } = { version: undefined, at: 0 };
  #held: Lease | undefined;
  #trustedUntil = 0;

  constructor(
    private readonly kube: Kube,
    private readonly candidacy: Candidacy,
  ) {}

  get holds(): boolean {
    return performance.now() < this.#trustedUntil;
  }

  /** Takes or renews the Lease if it may. */
  async campaign(): Promise<void> {
    const { namespace, name, waits } = this.candidacy;
    const topic = `the Lease ${namespace}/${name}`;
    try {
      await this.#acquire();
      waits.settled(topic);
    } catch (error) {
      this.#held = undefined;
      const remedy = isApiError(error, 404) ? '; create the namespace, or name another with --own-namespace' : '';
      waits.waiting(topic, messageOf(error) + remedy);
    }
  }

  async release(): Promise<void> {
    if (!this.#held) return;
    this.#trustedUntil = 0;
    const released = { ...this.#held, spec: { ...this.#held.spec, holderIdentity: '' } };
    this.#held = undefined;
    // Failing here only costs the standby its wait.
    await writeLease(this.kube, released, this.#timeoutMs).catch(() => undefined);
  }

  get #timeoutMs(): number {
    return this.candidacy.durationMs / 3;
  }

  async #acquire(): Promise<void> {
    const { namespace, name, durationMs } = this.candidacy;
    const call = { path: pathOf(LEASES, namespace, name), timeoutMs: this.#timeoutMs };
    const current = this.#held ?? (await unless(this.kube.read(call, leaseSchema), 404));
    if (current && !this.#mayTake(current)) {
      this.#trustedUntil = 0;
      return;
    }
    const began = performance.now();
    const wanted = this.#claimed(current ?? { metadata: { namespace, name }, spec: {} });
    this.#held = await writeLease(this.kube, wanted, this.#timeoutMs);
    if (this.#held) this.#trustedUntil = began + durationMs * TRUSTED_SHARE;
  }

  #mayTake({ metadata, spec }: Lease): boolean {
    if (!spec.holderIdentity || spec.holderIdentity === this.candidacy.identity) return true;
    if (metadata.resourceVersion !== this.#seen.version) {
      this.#seen = { version: metadata.resourceVersion, at: performance.now() };
    }
    return performance.now() - this.#seen.at > (spec.leaseDurationSeconds ?? 0) * 1000;
  }

  #claimed({ metadata, spec }: Lease): Lease {
    const { identity, durationMs } = this.candidacy;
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

/** Runs `work` whenever this replica holds the Lease, until the signal aborts; then hands the Lease back. */
export async function lead(
  kube: Kube,
  candidacy: Candidacy,
  signal: AbortSignal,
  work: (term: Term) => Promise<void>,
): Promise<void> {
  const election = new Election(kube, candidacy);
  const assertHeld = (): void => {
    if (!election.holds) throw new Error(`this replica no longer holds the Lease ${candidacy.name}`);
  };
  const renew = async (term: AbortSignal): Promise<void> => {
    while (election.holds) {
      await sleep(candidacy.durationMs * RENEW_SHARE, term);
      if (term.aborted) return;
      await election.campaign();
    }
  };
  while (!signal.aborted) {
    await election.campaign();
    if (election.holds) await together(signal, [renew, (term) => work({ signal: term, assertHeld })]);
    await sleep(candidacy.durationMs * POLL_SHARE, signal);
  }
  await election.release();
}
