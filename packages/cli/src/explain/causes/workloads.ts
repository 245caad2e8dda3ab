// What holds a Job, a Deployment or a StatefulSet itself, as against its pods.
import type { Finding, Sources } from '../finding.ts';
import { conditionOf, quoted, type Workload, type WorkloadKind } from '../objects.ts';

export function endOf({ status }: Workload): string | undefined {
  const failure = conditionOf(status.conditions, 'Failed', 'True');
  if (failure) return `it has failed: ${quoted(failure)}`;
  return conditionOf(status.conditions, 'Complete', 'True') && 'it is complete';
}

export function lacksPods(kind: WorkloadKind, workload: Workload): boolean {
  const { spec, status } = workload;
  if (kind === 'job') return !status.active && !endOf(workload);
  const { replicas = 1 } = spec;
  return (status.replicas ?? 0) < replicas || (kind === 'deployment' && (status.updatedReplicas ?? 0) < replicas);
}

export async function workloadCauses(kind: WorkloadKind, workload: Workload, { reader }: Sources): Promise<Finding[]> {
  if (!lacksPods(kind, workload)) return [];
  const { metadata, spec, status } = workload;
  const next = [`kubectl describe ${kind} -n ${metadata.namespace} ${metadata.name}`];
  const found = (cause: string, why: string, since: string | null | undefined): Finding[] => [
    { cause, concerns: 'kubernetes', why, next, since: since ?? metadata.creationTimestamp ?? undefined },
  ];
  if (spec.suspend || spec.paused) {
    const reason = /^(JobSuspended|DeploymentPaused)$/;
    const since = status.conditions.find((each) => reason.test(each.reason ?? ''))?.lastTransitionTime;
    const findings = found('suspended', spec.paused ? 'Its rollout is paused.' : 'It is suspended.', since);
    return findings.map((finding) => ({ ...finding, passing: true }));
  }
  const failure = conditionOf(status.conditions, 'ReplicaFailure', 'True');
  if (failure) return found('pods-refused', quoted(failure), failure.lastTransitionTime);
  const warning = await reader.warning(metadata, /^FailedCreate$/);
  return warning ? found('pods-refused', quoted(warning), warning.firstTime) : [];
}
