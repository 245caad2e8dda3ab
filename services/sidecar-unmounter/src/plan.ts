import { backoffMs } from '@podtender/async';
import type { Pod } from '@podtender/contracts';
import { assess, restartsAfter, statusOf } from './assess.ts';
import type { Claim } from './claims.ts';
import type { Settings } from './config.ts';
import { stopCommandOf, type StopCommand } from './fluid.ts';
import type { LivePod } from './live-pod.ts';
import type { Verdict } from './verdict.ts';

export interface Sidecar {
  container: string;
  containerID: string;
}

export type Step =
  /** Claim the sidecar and run its stop command. */
  | { do: 'stop'; sidecar: Sidecar; claim: Claim | undefined; stop: StopCommand }
  /** Nothing can be run; say so. */
  | { do: 'give-up'; sidecar: Sidecar; claim: Claim | undefined; why: string }
  /** Our command is still running: keep the claim alive. */
  | { do: 'renew'; claim: Claim }
  /** Our command has ended and the sidecar still runs: note when to try next. */
  | { do: 'record'; claim: Claim; verdict: Verdict }
  /** The claim holds: another replica's command is running, or the next attempt is not due. */
  | { do: 'wait'; claim: Claim }
  /** The claimed container shows terminated. */
  | { do: 'confirm'; claim: Claim; exitCode: number }
  /** The claimed container ended, and the kubelet starts it again. */
  | { do: 'relapse'; claim: Claim }
  /** The claim has no more use. */
  | { do: 'release'; claim: Claim };

export interface Situation {
  /** Undefined when the pod is gone, or another has its name. */
  pod: LivePod | undefined;
  claims: Claim[];
  /** This replica's own command for a container, if it started one. */
  attemptOn(containerID: string): { verdict?: Verdict } | undefined;
  optOutLabel: string | undefined;
  now: number;
}

export function sidecarsToStop(pod: Pod | undefined, optOutLabel: string | undefined): Sidecar[] {
  const assessment = pod && assess(pod, optOutLabel);
  if (!pod || assessment?.kind !== 'finished') return [];
  return assessment.running.map((container) => ({
    container,
    containerID: statusOf(pod, container)?.containerID ?? container,
  }));
}

function freshAttempt(pod: LivePod, sidecar: Sidecar, claim: Claim | undefined): Step {
  const container = pod.spec.containers.find(({ name }) => name === sidecar.container) ?? { name: sidecar.container };
  const stop = restartsAfter(pod, container, 0)
    ? { impossible: 'its own restartPolicy would start it again; remove that policy' }
    : stopCommandOf(container);
  return 'impossible' in stop
    ? { do: 'give-up', sidecar, claim, why: stop.impossible }
    : { do: 'stop', sidecar, claim, stop };
}

function stepForRunning(pod: LivePod, sidecar: Sidecar, situation: Situation): Step {
  const claim = situation.claims.find(({ containerID }) => containerID === sidecar.containerID);
  const attempt = situation.attemptOn(sidecar.containerID);
  if (claim && attempt)
    return attempt.verdict ? { do: 'record', claim, verdict: attempt.verdict } : { do: 'renew', claim };
  if (claim && situation.now < claim.heldUntil) return { do: 'wait', claim };
  return freshAttempt(pod, sidecar, claim);
}

function stepForLeftover(pod: LivePod | undefined, claim: Claim): Step {
  const status = pod && statusOf(pod, claim.container);
  const container = pod?.spec.containers.find(({ name }) => name === claim.container);
  // A sidecar that nothing could be run in ended by itself, which is no stop of ours.
  if (!pod || !status || !container || claim.method === undefined) return { do: 'release', claim };
  const { terminated, waiting } = status.state ?? {};
  const restarted = waiting !== undefined || (status.containerID ?? claim.container) !== claim.containerID;
  if (restarted) return { do: 'relapse', claim };
  if (!terminated) return { do: 'release', claim };
  const { exitCode } = terminated;
  return restartsAfter(pod, container, exitCode) ? { do: 'relapse', claim } : { do: 'confirm', claim, exitCode };
}

/** One step for each sidecar that should stop, and one for each claim that is left over. */
export function plan(situation: Situation): Step[] {
  const { pod, claims } = situation;
  const sidecars = sidecarsToStop(pod, situation.optOutLabel);
  const leftovers = claims.filter((claim) => !sidecars.some(({ containerID }) => containerID === claim.containerID));
  return [
    ...(pod ? sidecars.map((sidecar) => stepForRunning(pod, sidecar, situation)) : []),
    ...leftovers.map((claim) => stepForLeftover(pod, claim)),
  ];
}

export type Timing = Pick<Settings, 'confirmTimeout' | 'retryDelay' | 'stuckAfter' | 'slowRetryDelay'>;

/** How long after an attempt's verdict the next one is due. */
export function pauseAfter(attempts: number, verdict: Verdict, timing: Timing): number {
  if (verdict.accepted && attempts <= timing.stuckAfter) return timing.confirmTimeout;
  if (attempts >= timing.stuckAfter) return timing.slowRetryDelay;
  return backoffMs({ firstMs: timing.retryDelay, maxMs: timing.slowRetryDelay }, attempts);
}
