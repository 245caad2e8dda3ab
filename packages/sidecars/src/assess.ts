import type { Container, ContainerStatus, Pod } from '@podtender/contracts';
import { maybeSidecar, ruleFor } from './recognise.ts';
import type { Rule } from './rules/resolve.ts';

const SKIP = 'podtender.io/skip';

export interface Policy {
  rules: Rule[];
  optOutLabel: string | undefined;
}

export interface Sidecar {
  container: string;
  containerID: string;
  rule: Rule;
}

export type Assessment =
  | { kind: 'ignored'; why: string }
  /** `containers` are the workload's that run, wait or will restart. `sidecars` are those that have not ended. */
  | { kind: 'working'; containers: string[]; sidecars: Sidecar[] }
  /** The pod's work is over. `sidecars` have not ended, and are in stop order; `due` are those to stop now. */
  | { kind: 'finished'; sidecars: Sidecar[]; due: Sidecar[] };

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

export function hasEndedForGood(pod: Pod, container: Container): boolean {
  const terminated = statusOf(pod, container.name)?.state?.terminated;
  return terminated !== undefined && !restartsAfter(pod, container, terminated.exitCode);
}

const restartsAlways = ({ spec }: Pod): boolean => (spec.restartPolicy ?? 'Always') === 'Always';

function whyIgnored(pod: Pod, optOutLabel: string | undefined): string | undefined {
  const { labels = {}, annotations = {} } = pod.metadata;
  const skips = (marks: Record<string, string>): boolean => /^\s*(true|yes|1)\s*$/i.test(marks[SKIP] ?? '');
  if (skips(annotations)) return `it has the annotation ${SKIP}`;
  if (skips(labels)) return `it has the label ${SKIP}`;
  if (optOutLabel && Object.hasOwn(labels, optOutLabel)) return `it has the label ${optOutLabel}`;
  return restartsAlways(pod) ? 'its restartPolicy is Always' : undefined;
}

/** The running sidecars with the lowest `order` still left. Those with `stoppedBy` never hold up the others. */
function dueAmong(pod: Pod, sidecars: Sidecar[]): Sidecar[] {
  // The kubelet is stopping a deleted pod's containers itself.
  if (pod.status?.phase !== 'Running' || pod.metadata.deletionTimestamp !== undefined) return [];
  const ours = sidecars.filter(({ rule }) => rule.stoppedBy === undefined);
  return ours.filter(
    ({ container, rule }) => rule.order === ours[0]?.rule.order && statusOf(pod, container)?.state?.running,
  );
}

/** Assesses the pod by its containers alone, ignoring any opt-out. */
export function assessContainers(pod: Pod, rules: Rule[]): Assessment {
  const all = pod.spec.containers.map((container) => ({ container, rule: ruleFor(pod, container, rules) }));
  if (all.every(({ rule }) => rule)) return { kind: 'ignored', why: 'it has nothing but sidecars' };
  const left = all.filter(({ container }) => !hasEndedForGood(pod, container));
  const sidecars = left
    .flatMap(({ container: { name }, rule }) =>
      rule ? { container: name, containerID: statusOf(pod, name)?.containerID ?? name, rule } : [],
    )
    .sort((a, b) => a.rule.order - b.rule.order);
  const containers = left.flatMap(({ container, rule }) => (rule ? [] : container.name));
  if (containers.length > 0) return { kind: 'working', containers, sidecars };
  return { kind: 'finished', sidecars, due: dueAmong(pod, sidecars) };
}

/** Whether a pod's sidecars should be stopped, and which of them now. */
export function assess(pod: Pod, { rules, optOutLabel }: Policy): Assessment {
  const why = whyIgnored(pod, optOutLabel);
  return why === undefined ? assessContainers(pod, rules) : { kind: 'ignored', why };
}

/** Whether to read the live pod, judged from the bus's copy. It may give false positives, but no false negatives. */
export function mayHaveFinished(pod: Pod, { rules, optOutLabel }: Policy): boolean {
  if (restartsAlways(pod)) return false;
  const { containers } = pod.spec;
  const left = containers.filter((container) => !hasEndedForGood(pod, container));
  if (left.length === containers.length || whyIgnored(pod, optOutLabel) !== undefined) return false;
  const sidecar = (container: Container): boolean => maybeSidecar(pod, container, rules);
  return containers.length > 1 && left.every(sidecar) && containers.some(sidecar);
}
