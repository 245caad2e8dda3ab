import type { Pod } from '@podtender/contracts';
import { stopSequenceOf, type StopSequence } from './actions.ts';
import { assess, restartsAfter, statusOf, type Policy, type Sidecar } from './assess.ts';
import { nextProgress } from './escalation.ts';
import type { LivePod } from './live-pod.ts';
import type { StopLease, Progress } from './stop-lease.ts';
import type { Stop } from './stop.ts';
import type { Verdict } from './verdict.ts';

export type Step =
  /** Take the sidecar's lease and run its stop command. */
  | {
      do: 'stop';
      sidecar: Sidecar;
      lease: StopLease | undefined;
      stopSequence: StopSequence;
      progress: Progress;
      stop: Stop;
    }
  /** No stop action can be run; report why. */
  | { do: 'give-up'; sidecar: Sidecar; lease: StopLease | undefined; why: string }
  /** Our command is still running: keep the lease alive. */
  | { do: 'renew'; lease: StopLease }
  /** Our command has ended and the sidecar still runs: note when to try next. */
  | { do: 'record'; lease: StopLease; stopSequence: StopSequence; verdict: Verdict }
  /** The lease holds: another replica's command is running, or the next attempt is not due. */
  | { do: 'wait'; lease: StopLease }
  /** The leased container shows terminated. */
  | { do: 'confirm'; lease: StopLease; exitCode: number }
  /** The leased container ended, but the kubelet restarts it. */
  | { do: 'relapse'; lease: StopLease }
  /** The lease is no longer needed. */
  | { do: 'release'; lease: StopLease };

export interface Situation {
  /** Undefined when the pod is gone, or another has its name. */
  pod: LivePod | undefined;
  leases: StopLease[];
  /** This replica's own command for a container, if it started one. */
  attemptOn(containerID: string): { verdict?: Verdict } | undefined;
  policy: Policy;
  now: number;
}

export function sidecarsToStop(pod: Pod | undefined, policy: Policy): Sidecar[] {
  const assessment = pod && assess(pod, policy);
  return assessment?.kind === 'finished' ? assessment.due : [];
}

function stepForRunning(pod: LivePod, sidecar: Sidecar, situation: Situation): Step {
  const stopSequence = stopSequenceOf(pod, sidecar);
  const lease = situation.leases.find(({ containerID }) => containerID === sidecar.containerID);
  const attempt = situation.attemptOn(sidecar.containerID);
  if (lease && attempt)
    return attempt.verdict ? { do: 'record', lease, stopSequence, verdict: attempt.verdict } : { do: 'renew', lease };
  // Ignore a back-off from another rule, so that fixing the annotation takes effect at once.
  const sameRule = lease?.rule === undefined || lease.rule === sidecar.rule.name;
  const idle = lease?.failure !== undefined;
  if (lease && situation.now < lease.heldUntil && (sameRule || !idle)) return { do: 'wait', lease };
  const earlier = lease && !sameRule ? { ...lease, progress: undefined, method: undefined } : lease;
  const progress = nextProgress(stopSequence.stages, earlier, situation.now);
  const stop = stopSequence.stages[progress.stage]?.stop;
  return stop
    ? { do: 'stop', sidecar, lease, stopSequence, progress, stop }
    : { do: 'give-up', sidecar, lease, why: stopSequence.advice.join('. ') };
}

function stepForLeftover(pod: LivePod | undefined, lease: StopLease): Step {
  const status = pod && statusOf(pod, lease.container);
  const container = pod?.spec.containers.find(({ name }) => name === lease.container);
  // No command was run in this sidecar, so it exited by itself and podtender did not stop it.
  if (!pod || !status || !container || lease.method === undefined) return { do: 'release', lease };
  const { terminated, waiting } = status.state ?? {};
  const restarted = waiting !== undefined || (status.containerID ?? lease.container) !== lease.containerID;
  if (restarted) return { do: 'relapse', lease };
  if (!terminated) return { do: 'release', lease };
  const { exitCode } = terminated;
  return restartsAfter(pod, container, exitCode) ? { do: 'relapse', lease } : { do: 'confirm', lease, exitCode };
}

/** One step for each sidecar that should stop, and one for each lease that is left over. */
export function plan(situation: Situation): Step[] {
  const { pod, leases } = situation;
  const sidecars = sidecarsToStop(pod, situation.policy);
  const leftovers = leases.filter((lease) => !sidecars.some(({ containerID }) => containerID === lease.containerID));
  return [
    ...(pod ? sidecars.map((sidecar) => stepForRunning(pod, sidecar, situation)) : []),
    ...leftovers.map((lease) => stepForLeftover(pod, lease)),
  ];
}
