import { jitter } from '@podtender/async';
import { isApiError } from '@podtender/kube';
import { again, done, type Manager, type Outcome } from '@podtender/runtime';
import {
  afterPrelude,
  escalatesAt,
  pauseAfter,
  plan,
  readPod,
  sidecarsToStop,
  stageAfter,
  triesOf,
  type PodIdentity,
  type Sidecar,
  type Step,
  type StopLease,
} from '@podtender/sidecars';
import type { Attempts } from '../attempts.ts';
import type { Settings } from '../config.ts';
import * as events from '../events.ts';
import type { StopLeases } from '../stop-leases.ts';

type StepTo<Name> = Extract<Step, { do: Name }>;

/** When to look again after losing a race for a lease. */
const SOON_MS = 1000;
/** When to reconcile again while this replica is already running `maxStops` stops. */
const WHILE_FULL_MS = 15_000;
/**
 * A container's status lags its exit by a second or so, and a command often fails only because its container exited. A
 * failure is reported only after the status has had this long to catch up.
 */
const STATUS_LAG_MS = 2000;
/** A hanging command is abandoned when the rule's next action is due, but always gets at least this long. */
const MIN_COMMAND_MS = 2000;

function subjectOf({ container, containerID, rule }: Sidecar): Pick<StopLease, 'container' | 'containerID' | 'rule'> {
  return { container, containerID, rule: rule.name };
}

/** Carries out the plan for one pod. Each step returns the delay until the pod's next reconcile, if it needs one. */
export class SidecarReconciler {
  constructor(
    private readonly manager: Manager<Settings>,
    private readonly leases: StopLeases,
    private readonly attempts: Attempts,
  ) {}

  async reconcile(identity: PodIdentity, signal: AbortSignal): Promise<Outcome> {
    const { kube, settings } = this.manager;
    // Read the leases first: a pod read before them could be older than a lease, and make a live one look left over.
    const leases = await this.leases.of(identity, signal);
    const abandoned =
      leases.length > 0 && leases.every(({ heldUntil }) => heldUntil + settings.slowRetryDelay < Date.now());
    const pod = await readPod(kube, identity, signal).catch((error: unknown) => {
      // podtender has lost access to the pod's namespace. Treat the pod as gone, so that its leases are released.
      if (abandoned && isApiError(error, 403)) return undefined;
      throw error;
    });
    this.attempts.keepOnly(identity, leases);
    const attemptOn = this.attempts.on.bind(this.attempts);
    const steps = plan({ pod, leases, attemptOn, policy: settings.policy, now: Date.now() });
    // A failed step for one sidecar must not block the steps for the others.
    const results = await Promise.allSettled(steps.map((step) => this.#take(step, identity, signal)));
    const pauses = results.flatMap((result) => {
      if (result.status === 'rejected') throw result.reason;
      return result.value ?? [];
    });
    return pauses.length > 0 ? again(Math.min(...pauses)) : done;
  }

  async #take(step: Step, pod: PodIdentity, signal: AbortSignal): Promise<number | undefined> {
    switch (step.do) {
      case 'stop':
        return this.#stop(step, pod, signal);
      case 'give-up':
        return this.#giveUp(step, pod);
      case 'renew':
        return this.#renew(step.lease);
      case 'record':
        return this.#record(step);
      case 'wait':
        return step.lease.heldUntil - Date.now();
      case 'confirm':
        await this.manager.events.record(events.stopped(step.lease, step.exitCode));
        return this.#release(step.lease);
      case 'relapse':
        await this.manager.events.record(events.relapsed(step.lease));
        return this.#release(step.lease);
      case 'release':
        return this.#release(step.lease);
    }
  }

  async #stop(
    { sidecar, lease: earlier, stopSequence, progress, stop }: StepTo<'stop'>,
    pod: PodIdentity,
    signal: AbortSignal,
  ): Promise<number> {
    const { kube, settings } = this.manager;
    if (this.attempts.size >= settings.maxStops || this.manager.signal.aborted) return jitter(WHILE_FULL_MS);
    const attempts = (earlier?.attempts ?? 0) + 1;
    const heldUntil = Date.now() + settings.claimDuration;
    const lease = await this.leases.write({
      ...earlier,
      pod,
      ...subjectOf(sidecar),
      attempts,
      progress,
      heldUntil,
      method: stop.method,
      failure: undefined,
    });
    if (!lease) return SOON_MS;
    // Exec finds a pod by name alone, so make sure at the last moment that it is still this one and this container.
    const stillDue = async (cancel?: AbortSignal): Promise<boolean> =>
      sidecarsToStop(await readPod(kube, pod, cancel), settings.policy).some(
        ({ containerID }) => containerID === sidecar.containerID,
      );
    if (!(await stillDue(signal)) || Date.now() > heldUntil) return 0;
    const untilEscalationMs = Math.max(MIN_COMMAND_MS, escalatesAt(stopSequence.stages, progress) - Date.now());
    this.attempts.start(lease, { stopSequence, stop, untilEscalationMs, stillDue });
    // A slow Event must not delay the lease's renewal.
    void this.manager.events.record(events.stopping(lease, stop.method));
    const tried = triesOf(lease) - 1;
    if (earlier?.failure === undefined && tried >= settings.stuckAfter) {
      const why = `it still runs after ${tried} runs of ${stop.method} that reported no error; make that end the container's main process`;
      void this.manager.events.record(
        events.stuck(lease, [why, ...stopSequence.advice].join('. '), settings.slowRetryDelay),
      );
    }
    return settings.claimDuration / 3;
  }

  async #giveUp({ sidecar, lease: earlier, why }: StepTo<'give-up'>, pod: PodIdentity): Promise<number> {
    const pause = this.manager.settings.slowRetryDelay;
    const attempts = (earlier?.attempts ?? 0) + 1;
    const lease = await this.leases.write({
      ...earlier,
      pod,
      ...subjectOf(sidecar),
      attempts,
      heldUntil: Date.now() + pause,
      failure: why,
    });
    if (!lease) return SOON_MS;
    await this.manager.events.record(events.stuck(lease, why, pause));
    return pause;
  }

  async #renew(lease: StopLease): Promise<number> {
    const { claimDuration } = this.manager.settings;
    if (lease.heldUntil - Date.now() < claimDuration * 0.8)
      await this.leases.write({ ...lease, heldUntil: Date.now() + claimDuration });
    return claimDuration / 3;
  }

  async #record({ lease: held, stopSequence, verdict }: StepTo<'record'>): Promise<number> {
    const { settings } = this.manager;
    const { endedAt = 0, hookDone, preludeMs } = this.attempts.on(held.containerID) ?? {};
    const lag = endedAt + STATUS_LAG_MS - Date.now();
    if (!verdict.accepted && lag > 0) return Math.min(lag, await this.#renew(held));
    const lease = { ...held, progress: afterPrelude(held.progress, preludeMs) };
    const untilNext = Math.max(0, escalatesAt(stopSequence.stages, lease.progress) - Date.now());
    const repeat = pauseAfter(triesOf(lease), verdict, settings);
    const pause = Math.min(repeat, untilNext);
    const failure = verdict.accepted ? undefined : verdict.why;
    if (!(await this.leases.write({ ...lease, failure, hookDone, heldUntil: Date.now() + pause }))) return 0;
    this.attempts.forget(lease.containerID);
    if (verdict.accepted) return pause;
    const hopeless = (verdict.lasting === true || triesOf(lease) >= settings.stuckAfter) && repeat < untilNext;
    const why = [verdict.why, ...(verdict.advisable || hopeless ? stopSequence.advice : [])].join('. ');
    const next = repeat < untilNext ? undefined : stageAfter(stopSequence.stages, lease.progress)?.stop.method;
    await this.manager.events.record(
      hopeless ? events.stuck(lease, why, pause) : events.failed(lease, why, pause, next),
    );
    return pause;
  }

  async #release(lease: StopLease): Promise<undefined> {
    await this.leases.release(lease);
    this.attempts.forget(lease.containerID);
    return undefined;
  }
}
