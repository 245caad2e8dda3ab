// Everything that users are told about a sidecar.
import { formatDuration } from '@podtender/async';
import type { SidecarEventData } from '@podtender/contracts';
import type { ServiceEvent } from '@podtender/runtime';
import type { StopLease } from '@podtender/sidecars';

type Subject = Pick<StopLease, 'pod' | 'container' | 'containerID' | 'rule'> & { attempts?: number };

function about(
  { pod, container, containerID, rule, attempts }: Subject,
  exitCode?: number,
): Pick<ServiceEvent, 'regarding' | 'topic' | 'series' | 'count' | 'data'> {
  const data: SidecarEventData = { container, containerID, rule, attempt: attempts, exitCode };
  const regarding = { apiVersion: 'v1', kind: 'Pod', ...pod, fieldPath: `spec.containers{${container}}` };
  return { regarding, topic: 'sidecar', series: containerID, count: attempts, data };
}

export function stopping(lease: StopLease, method: string): ServiceEvent {
  const message = `The pod's work is done; stopping sidecar ${lease.container} with ${method}`;
  return { ...about(lease), what: 'stopping', reason: 'StoppingSidecar', severity: 'Normal', message };
}

export function stopped(lease: StopLease, exitCode: number): ServiceEvent {
  const message = `Sidecar ${lease.container} has stopped, with exit code ${exitCode}`;
  const severity = exitCode === 0 ? 'Normal' : 'Warning';
  return { ...about(lease, exitCode), count: 1, what: 'stopped', reason: 'SidecarStopped', severity, message };
}

/** `nextMethod` is given when the rule's next action takes over. */
export function failed(lease: StopLease, why: string, pauseMs: number, nextMethod?: string): ServiceEvent {
  const when = pauseMs > 0 ? `in ${formatDuration(pauseMs)}` : 'now';
  const message = `Could not stop sidecar ${lease.container}: ${why}. Trying ${nextMethod ?? 'again'} ${when}`;
  return { ...about(lease), what: 'failed', reason: 'SidecarStopFailed', severity: 'Warning', message };
}

export function stuck(lease: StopLease, why: string, pauseMs: number): ServiceEvent {
  const message = `Sidecar ${lease.container} keeps this pod from finishing: ${why}. Trying again every ${formatDuration(pauseMs)}`;
  return { ...about(lease), what: 'stuck', reason: 'SidecarStuck', severity: 'Warning', message };
}

export function relapsed(lease: StopLease): ServiceEvent {
  const message = `Sidecar ${lease.container} keeps this pod from finishing: it fails when it is stopped, so the kubelet starts it again. Make it exit with 0, or set restartPolicy: Never`;
  return { ...about(lease), what: 'stuck', reason: 'SidecarStuck', severity: 'Warning', message };
}

export function wouldStop(subject: Subject, method: string): ServiceEvent {
  const message = `Dry run: would stop sidecar ${subject.container} with ${method}`;
  return { ...about(subject), what: 'would-stop', severity: 'Normal', message };
}

export function wouldGiveUp(subject: Subject, why: string): ServiceEvent {
  const message = `Dry run: could not stop sidecar ${subject.container}: ${why}`;
  return { ...about(subject), what: 'would-fail', severity: 'Warning', message };
}
