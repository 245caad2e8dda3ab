import type { Container, ContainerStatus, Pod } from '@podtender/contracts';
import { isFuseSidecar, whyNotFluid } from './fluid.ts';

export type Assessment =
  | { kind: 'ignored'; why: string }
  /** These containers run, wait, or will be restarted. */
  | { kind: 'working'; containers: string[] }
  /** The pod's work is over, and these sidecars still run. There may be none. */
  | { kind: 'finished'; running: string[] };

export function statusOf(pod: Pod, container: string): ContainerStatus | undefined {
  return pod.status?.containerStatuses?.find(({ name }) => name === container);
}

/** Whether the kubelet starts a container again after this exit. Its own rules come first, then its own policy. */
export function restartsAfter(pod: Pod, container: Container, exitCode: number): boolean {
  const ruled = container.restartPolicyRules?.some(
    ({ exitCodes }) => (exitCodes?.values ?? []).includes(exitCode) === (exitCodes?.operator === 'In'),
  );
  const policy = container.restartPolicy ?? pod.spec.restartPolicy ?? 'Always';
  return ruled === true || policy === 'Always' || (policy === 'OnFailure' && exitCode !== 0);
}

function hasEndedForGood(pod: Pod, container: Container): boolean {
  const terminated = statusOf(pod, container.name)?.state?.terminated;
  return terminated !== undefined && !restartsAfter(pod, container, terminated.exitCode);
}

function whyIgnored(pod: Pod, optOutLabel: string | undefined): string | undefined {
  const names = pod.spec.containers.map(({ name }) => name);
  if (optOutLabel && Object.hasOwn(pod.metadata.labels ?? {}, optOutLabel)) return `it has the label ${optOutLabel}`;
  if ((pod.spec.restartPolicy ?? 'Always') === 'Always') return 'its restartPolicy is Always';
  if (!names.some(isFuseSidecar)) return 'none of its containers is a FUSE sidecar';
  if (names.every(isFuseSidecar)) return 'it has nothing but sidecars';
  return whyNotFluid(pod.metadata);
}

/** Whether a pod's sidecars should be stopped. It gives the same answer for the bus's copy and for the live pod. */
export function assess(pod: Pod, optOutLabel: string | undefined): Assessment {
  const why = whyIgnored(pod, optOutLabel);
  if (why !== undefined) return { kind: 'ignored', why };
  const working = pod.spec.containers.filter((each) => !isFuseSidecar(each.name) && !hasEndedForGood(pod, each));
  if (working.length > 0) return { kind: 'working', containers: working.map(({ name }) => name) };
  // The kubelet is stopping a deleted pod's containers itself.
  const ours = pod.status?.phase === 'Running' && pod.metadata.deletionTimestamp === undefined;
  const sidecars = pod.spec.containers.map(({ name }) => name).filter(isFuseSidecar);
  return { kind: 'finished', running: ours ? sidecars.filter((name) => statusOf(pod, name)?.state?.running) : [] };
}
