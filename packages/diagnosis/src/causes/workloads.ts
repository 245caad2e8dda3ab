// What holds a workload itself, as against its pods.
import type { Explanation } from '../explanation.ts';
import { counted, inOrder, kubectl, patch, type Finding, type Found, type Sources } from '../finding.ts';
import type { WorkloadKind } from '../kinds.ts';
import { conditionOf, controllerOf, quoted, type Pod, type Workload } from '../objects.ts';
import { countsOf, lacksPods, podsDue } from '../suspects.ts';
import { failureOf } from './kubernetes.ts';
import { refusal } from './refusals.ts';
import { finalizerCauses } from './terminating.ts';

export const REVISION = 'controller-revision-hash';

function suspension(kind: WorkloadKind, { metadata, spec, status }: Workload): Found {
  const since = status.conditions.find(({ reason = '' }) =>
    /^(JobSuspended|DeploymentPaused)$/.test(reason),
  )?.lastTransitionTime;
  const found = { cause: 'suspended', passing: true, ...(since && { since }) };
  if (spec.paused)
    return { ...found, why: 'Its rollout is paused.', next: ['To go on:', kubectl('rollout resume', kind, metadata)] };
  const next = [
    'A queue resumes the Jobs that it has suspended. To resume it yourself:',
    patch(kind, metadata, { spec: { suspend: false } }),
  ];
  return { ...found, why: 'It is suspended.', next };
}

async function refused(
  kind: WorkloadKind,
  workload: Workload,
  pods: Pod[],
  { reader }: Sources,
): Promise<Found | undefined> {
  const { metadata, status } = workload;
  const { wanted, present, updated } = countsOf(kind, workload);
  const missing =
    kind === 'job'
      ? Math.max(1, podsDue(workload))
      : Math.max(1, wanted - present, Math.min(wanted - updated, Math.ceil(wanted / 4)));
  const failure = conditionOf(status.conditions, 'ReplicaFailure', 'True');
  if (failure)
    return { ...refusal(quoted(failure), metadata.namespace, missing), since: failure.lastTransitionTime ?? undefined };
  // The other kinds have only an Event, which outlasts the trouble.
  const warning = await reader.warning(metadata, /^FailedCreate$/);
  const newest = inOrder(pods.map((pod) => pod.metadata.creationTimestamp)).at(-1) ?? '';
  if (!warning || Date.parse(warning.time) < Date.parse(newest)) return undefined;
  return { ...refusal(quoted(warning), metadata.namespace, missing), since: warning.firstTime };
}

/** That of the Job's newest failed pod. */
function lastFailure(pods: Pod[]): Finding | undefined {
  const failed = pods.filter(({ status }) => status.phase === 'Failed');
  const newest = inOrder(failed.map(({ metadata }) => metadata.creationTimestamp)).at(-1);
  const pod = failed.findLast(({ metadata }) => metadata.creationTimestamp === newest);
  return pod && { ...failureOf(pod), pods: [pod.metadata.name], involves: [pod.metadata.uid] };
}

function betweenTries({ metadata, status }: Workload, pods: Pod[]): Found | undefined {
  const last = lastFailure(pods);
  const why = `It tries again after ${counted(status.failed ?? 1, 'failure')}. ${last?.why ?? ''}`;
  const since = metadata.creationTimestamp ?? undefined;
  return last && { ...last, cause: 'job-retrying', why, final: false, passing: true, since };
}

function failedJob({ metadata, spec, status }: Workload, pods: Pod[]): Found | undefined {
  const failure =
    conditionOf(status.conditions, 'Failed', 'True') ?? conditionOf(status.conditions, 'FailureTarget', 'True');
  if (!failure) return undefined;
  const last = lastFailure(pods);
  const remedy =
    failure.reason === 'DeadlineExceeded'
      ? [`It is allowed ${spec.activeDeadlineSeconds ?? 0}s. Raise activeDeadlineSeconds, or mend what made it slow.`]
      : (last?.next ?? ['Its pods are gone, and their logs with them. With restartPolicy: Never they would stay.']);
  const again =
    controllerOf(metadata)?.kind === 'CronJob'
      ? 'Its CronJob makes a new one at its next time.'
      : 'A failed Job does not run again. Delete it, and apply it anew.';
  const why = [`It has failed: ${quoted(failure)}.`, last?.why].filter(Boolean).join(' ');
  const since = failure.lastTransitionTime ?? undefined;
  return { ...last, cause: 'job-failed', why, next: [...remedy, again], final: true, since };
}

function isOutdated({ spec, status }: Workload, { metadata }: Pod): boolean {
  const isBelowPartition =
    Number(/\d+$/.exec(metadata.name)?.[0]) < (spec.updateStrategy?.rollingUpdate?.partition ?? 0);
  return (
    status.updateRevision !== undefined && metadata.labels?.[REVISION] !== status.updateRevision && !isBelowPartition
  );
}

/** A StatefulSet replaces no pod while one is not ready, even the one that a rollback is meant to cure. */
export function outdatedPod(workload: Workload, pod: Pod, told: Explanation | undefined): Finding | undefined {
  const { metadata, status } = pod;
  const isWaitedFor =
    workload.spec.podManagementPolicy !== 'Parallel' && !conditionOf(status.conditions, 'Ready', 'True');
  const causes = told?.stuck && isWaitedFor && isOutdated(workload, pod) ? told.findings.map(({ cause }) => cause) : [];
  const final = causes.some((cause) => /^(crash-loop|probe-kills|container-waiting)$/.test(cause));
  // These may lie in the old template, or may pass by themselves.
  if (
    !final &&
    !causes.some((cause) => /^(unschedulable|set-up-failed|not-ready|starting|post-start-hangs)$/.test(cause))
  )
    return undefined;
  const remedy = final
    ? 'Delete it, and it is made anew from the present template.'
    : 'If the present template mends what holds it, delete it.';
  return {
    cause: 'outdated-pod',
    concerns: 'kubernetes',
    why: `Pod ${metadata.name} is of an earlier revision and is not ready. Kubernetes waits for it, and will not replace it.`,
    next: [`${remedy} Its claims are kept:`, kubectl('delete', 'pod', metadata)],
    since: metadata.creationTimestamp ?? undefined,
    final,
    pods: [metadata.name],
    involves: [metadata.uid],
  };
}

/** For a Deployment none of whose pods has a cause. */
export function stoppedRollout({ metadata, status }: Workload): Finding[] {
  const stopped = conditionOf(status.conditions, 'Progressing', 'False');
  if (!stopped) return [];
  const next = [
    'Mend what keeps its new pods from being available, or go back:',
    kubectl('rollout undo', 'deployment', metadata),
  ];
  return [
    {
      cause: 'rollout-stopped',
      concerns: 'kubernetes',
      why: quoted(stopped),
      next,
      since: stopped.lastTransitionTime ?? undefined,
    },
  ];
}

async function holds(
  kind: WorkloadKind,
  workload: Workload,
  pods: Pod[],
  sources: Sources,
): Promise<Found | undefined> {
  const failure = kind === 'job' ? failedJob(workload, pods) : undefined;
  if (failure || !lacksPods(kind, workload)) return failure;
  if (workload.spec.suspend || workload.spec.paused) return suspension(kind, workload);
  return (
    (await refused(kind, workload, pods, sources)) ??
    (kind === 'job' && !workload.status.active ? betweenTries(workload, pods) : undefined)
  );
}

export async function workloadCauses(
  kind: WorkloadKind,
  workload: Workload,
  pods: Pod[],
  sources: Sources,
): Promise<Finding[]> {
  const { metadata } = workload;
  if (metadata.deletionTimestamp) return finalizerCauses(kind, metadata, sources);
  const found = await holds(kind, workload, pods, sources);
  return found ? [{ concerns: 'kubernetes', next: [], since: metadata.creationTimestamp ?? undefined, ...found }] : [];
}
