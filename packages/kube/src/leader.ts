import { messageOf, scoped, sleep, together, Wake, type Guard, type Readiness } from '@podtender/async';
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
  /** Tells the other replicas of each write, so that they need not read the Lease. They pass it to `hear`. */
  announce?: (news: string) => void;
  /** An unfit leader resigns when a fit standby asks for the Lease. */
  isFit?: () => boolean;
  /**
   * An outer Lease that this replica holds and renews. This Lease is then renewed rarely, and counts as held only while
   * the outer one is, so renewing one Lease keeps any number of others.
   */
  under?: { name: string; guard: Guard };
  /**
   * This replica's pod, which becomes the owner of a Lease held `under` another. If the holder dies without releasing
   * it, the Lease is garbage-collected, so a competitor that ignores `under` need not wait for it to expire.
   */
  pod?: { name: string; uid: string } | undefined;
}

/** Fractions of the Lease's duration. A leader stops acting well before a standby may take over. */
const TRUSTED_SHARE = 2 / 3;
const RENEW_SHARE = 1 / 5;
const POLL_SHARE = 1 / 15;
/** Anyone on the bus could forge an announcement, so a standby still reads the Lease after this many durations. */
const UNCHECKED_DURATIONS = 4;
/** A Lease that is held under another lasts this many times the normal duration. */
const UNDER_FACTOR = 40;

/** `<holder> <the Lease that it is held under>` */
const HELD_UNDER = 'podtender.io/held-under';
const UNFIT = 'podtender.io/leader-unfit';
const WANTED_BY = 'podtender.io/wanted-by';
const RELEASED = 'released';

/** Judges expiry by our own clock, from when we first saw a version, so clocks need not agree. */
class Expiry {
  #seen: { version: string | undefined; at: number } = { version: undefined, at: 0 };

  note(version: string | undefined): void {
    if (version !== this.#seen.version) this.#seen = { version, at: performance.now() };
  }

  /** Records a version that was not a renewal, without restarting the expiry clock. */
  skipTo(version: string | undefined): void {
    this.#seen.version = version;
  }

  hasPassed({ metadata, spec }: Lease): boolean {
    this.note(metadata.resourceVersion);
    return performance.now() - this.#seen.at > (spec.leaseDurationSeconds ?? 0) * 1000;
  }
}

/** Competes for a Lease. A term lasts from taking the Lease until this replica can no longer be sure that it has it. */
export class LeaderElector {
  readonly #expiry = new Expiry();
  /** Tracks the expiry of the outer Lease under which another replica holds this one. */
  readonly #outerExpiry = new Expiry();
  readonly #released = new Wake();
  #held: Lease | undefined;
  #trustedUntil = 0;
  #heardAt = -Infinity;
  #fitAt = performance.now();
  #hasResigned = false;

  constructor(
    private readonly kube: Kube,
    private readonly options: ElectionOptions,
  ) {}

  /**
   * Runs `work` once for each term, until `stop` aborts. The Lease is renewed for as long as the work goes on, also
   * after `stop`, and is then released. The guard fails permanently when its term ends, or when `cancel` aborts.
   */
  async run(stop: AbortSignal, cancel: AbortSignal, work: (term: Guard) => Promise<void>): Promise<void> {
    while (!stop.aborted) {
      await this.#campaign({ renewOnly: false });
      if (this.#holds) await scoped(cancel, (term) => this.#serve(term, work));
      if (this.#hasResigned) await this.#release();
      await this.#untilWorthReading(stop);
    }
    await this.#release();
  }

  /** Handles a message that a replica sent with `announce`. */
  hear(news: string): void {
    const [identity, version] = news.split(' ');
    if (identity === this.options.identity) return;
    this.#heardAt = version === RELEASED ? -Infinity : performance.now();
    if (version === RELEASED) this.#released.call();
    else this.#expiry.note(version);
  }

  get #holds(): boolean {
    return performance.now() < this.#trustedUntil;
  }

  get #durationMs(): number {
    return this.options.durationMs * (this.options.under ? UNDER_FACTOR : 1);
  }

  get #timeoutMs(): number {
    return this.options.durationMs / 3;
  }

  /** True only after half a Lease duration of being unfit, so that a NATS restart does not cause a handover. */
  get #isUnfit(): boolean {
    if (this.options.isFit?.() ?? true) this.#fitAt = performance.now();
    return performance.now() - this.#fitAt > this.options.durationMs / 2;
  }

  /** Waits until the Lease should be read again. Announcements postpone the read, until two in a row are missed. */
  async #untilWorthReading(stop: AbortSignal): Promise<void> {
    const { durationMs } = this.options;
    const latest = performance.now() + UNCHECKED_DURATIONS * durationMs;
    for (let ms = durationMs * POLL_SHARE; ms > 0 && !stop.aborted;) {
      if (await this.#released.wait(ms, stop)) return;
      ms = Math.min(this.#heardAt + 2 * RENEW_SHARE * durationMs, latest) - performance.now();
    }
  }

  async #serve(term: AbortController, work: (term: Guard) => Promise<void>): Promise<void> {
    const assertActive = (): void => {
      this.options.under?.guard.assertActive();
      if (!this.#holds) term.abort(new Error(`this replica no longer holds the Lease ${this.options.name}`));
      term.signal.throwIfAborted();
    };
    const renew = async (signal: AbortSignal): Promise<void> => {
      for (;;) {
        await sleep(this.#durationMs * RENEW_SHARE, signal);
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

  #read(name: string): Promise<Lease | undefined> {
    const call = { path: pathOf(LEASES, this.options.namespace, name), timeoutMs: this.#timeoutMs };
    return unless(this.kube.read(call, leaseSchema), 404);
  }

  async #acquire(renewOnly: boolean): Promise<'conflict' | undefined> {
    const { namespace, name, identity } = this.options;
    const current = this.#held ?? (await this.#read(name));
    // A Lease that is free or gone may have had another holder meanwhile, so taking it again is a new term.
    if (renewOnly ? current?.spec.holderIdentity !== identity : current && !(await this.#mayTake(current))) {
      this.#trustedUntil = 0;
      if (current) await this.#askFor(current);
      return undefined;
    }
    if (renewOnly && current?.metadata.annotations?.[WANTED_BY] && this.#isUnfit) {
      [this.#held, this.#trustedUntil, this.#hasResigned] = [current, 0, true];
      return undefined;
    }
    return (await this.#write(current ?? { metadata: { namespace, name }, spec: {} })) ? undefined : 'conflict';
  }

  /** False when another writer was first. */
  async #write(current: Lease): Promise<boolean> {
    const { identity, under, announce } = this.options;
    under?.guard.assertActive();
    const began = performance.now();
    this.#held = await writeLease(this.kube, this.#claimed(current), this.#timeoutMs);
    if (!this.#held) return false;
    this.#trustedUntil = began + this.#durationMs * TRUSTED_SHARE;
    announce?.(`${identity} ${this.#held.metadata.resourceVersion ?? ''}`);
    return true;
  }

  async #askFor(lease: Lease): Promise<void> {
    const { identity, isFit } = this.options;
    const { annotations = {} } = lease.metadata;
    if (!annotations[UNFIT] || annotations[WANTED_BY] || !isFit?.()) return;
    const metadata = { ...lease.metadata, annotations: { ...annotations, [WANTED_BY]: identity } };
    const written = await writeLease(this.kube, { ...lease, metadata }, this.#timeoutMs);
    if (written) this.#expiry.skipTo(written.metadata.resourceVersion);
  }

  async #release(): Promise<void> {
    const held = this.#held;
    [this.#held, this.#hasResigned] = [undefined, false];
    if (!held) return;
    const released = {
      metadata: { ...held.metadata, ownerReferences: undefined },
      spec: { ...held.spec, holderIdentity: '' },
    };
    // If this fails, the standby just waits for the Lease to expire.
    await writeLease(this.kube, released, this.#timeoutMs).catch(() => undefined);
    this.options.announce?.(`${this.options.identity} ${RELEASED}`);
  }

  async #mayTake(lease: Lease): Promise<boolean> {
    const { identity, isFit } = this.options;
    const {
      metadata: { annotations = {} },
      spec: { holderIdentity: holder },
    } = lease;
    if (holder === identity || this.#expiry.hasPassed(lease)) return true;
    // A Lease that was released at a fit standby's request may be taken only by a fit replica.
    if (!holder) return !annotations[WANTED_BY] || (isFit?.() ?? true);
    return this.#hasLostOuterLease(holder, annotations[HELD_UNDER]);
  }

  async #hasLostOuterLease(holder: string, heldUnder = ''): Promise<boolean> {
    const [marker, name] = heldUnder.split(' ');
    // The annotation may be left from an earlier holder, if the current one does not write it.
    if (marker !== holder || !name) return false;
    if (name === this.options.under?.name) return true;
    const outer = await this.#read(name);
    return outer?.spec.holderIdentity !== holder || this.#outerExpiry.hasPassed(outer);
  }

  #claimed({ metadata, spec }: Lease): Lease {
    const { identity, under, pod } = this.options;
    const ownerReferences = under && pod && [{ apiVersion: 'v1', kind: 'Pod', ...pod }];
    const now = microTime(Date.now());
    const takeover = spec.holderIdentity !== identity && {
      holderIdentity: identity,
      acquireTime: now,
      leaseTransitions: (spec.leaseTransitions ?? -1) + 1,
    };
    const others = Object.entries(metadata.annotations ?? {}).filter(
      ([key]) => ![HELD_UNDER, UNFIT, WANTED_BY].includes(key),
    );
    const annotations = {
      ...Object.fromEntries(others),
      ...(under && { [HELD_UNDER]: `${identity} ${under.name}` }),
      ...(this.#isUnfit && { [UNFIT]: 'true' }),
    };
    return {
      metadata: { ...metadata, annotations, ownerReferences },
      spec: { ...spec, ...takeover, renewTime: now, leaseDurationSeconds: Math.ceil(this.#durationMs / 1000) },
    };
  }
}
