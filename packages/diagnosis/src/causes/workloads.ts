// What blocks a workload itself, as opposed to its pods.
import { selectorText } from '@podtender/kube';
import type { Explanation } from '../explanation.ts';
import { command, counted, inOrder, kubectl, patch, type Finding, type Found, type Sources } from '../finding.ts';
import { resourceOf, TYPES, type WorkloadKind } from '../kinds.ts';
import { conditionOf, controllerOf, quoted, type Pod, type Workload } from '../objects.ts';
import { countsOf, lacksPods, podsDue, SETTLED_MS } from '../suspects.ts';
import { failureOf } from './kubernetes.ts';
import { refusal } from './refusals.ts';
import { finalizerCauses } from './terminating.ts';

export const REVISION = 'controller-revision-hash';

function suspension(kind: WorkloadKind, { metadata, spec, status }: Workload): Found {
  const since = status.conditions.find(({ reason = '' }) =>
    /^(JobSuspended|DeploymentPaused)$/.test(reason),
  )?.lastTransitionTime;
  // A suspension is deliberate, as when a queue holds thousands of Jobs, so it never counts as stuck.
  const found = { cause: 'suspended' as const, passing: true, notBefore: Infinity, ...(since && { since }) };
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
  sources: Sources,
): Promise<Found | undefined> {
  const { metadata, status } = workload;
  const { wanted, present, updated } = countsOf(kind, workload);
  const missing =
    kind === 'job'
      ? Math.max(1, podsDue(workload))
      : Math.max(1, wanted - present, Math.min(wanted - updated, Math.ceil(wanted / 4)));
  const because = (why: string): Promise<Found> => refusal(why, { kind, metadata, missing }, sources);
  const failure =
    conditionOf(status.conditions, 'ReplicaFailure', 'True') ??
    status.conditions.find(({ reason }) => reason === 'ReplicaSetCreateError');
  if (failure) return { ...(await because(quoted(failure))), since: failure.lastTransitionTime ?? undefined };
  // Other kinds report this only in an Event, which outlasts the trouble, so ignore it if a pod was created since.
  const warning = await sources.reader.warning(metadata, /^Failed(Create|Delete)$/);
  const newest = inOrder(pods.map((pod) => pod.metadata.creationTimestamp)).at(-1) ?? '';
  if (!warning || Date.parse(warning.time) < Date.parse(newest)) return undefined;
  return { ...(await because(quoted(warning))), since: warning.firstTime };
}

/** The failure of the newest failed pod. */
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
  return last && { ...last, cause: 'job-retrying', why, summary: undefined, final: false, passing: true, since };
}

function failedJob({ metadata, spec, status }: Workload, pods: Pod[]): Found[] {
  const failure =
    conditionOf(status.conditions, 'Failed', 'True') ?? conditionOf(status.conditions, 'FailureTarget', 'True');
  if (!failure) return [];
  // At the deadline the Job stops its pods, so how they ended is no cause.
  const last = failure.reason === 'DeadlineExceeded' ? undefined : lastFailure(pods);
  const remedy =
    failure.reason === 'DeadlineExceeded'
      ? [`It is allowed ${spec.activeDeadlineSeconds ?? 0}s. Raise activeDeadlineSeconds, or fix what made it slow.`]
      : (last?.next ?? ['Its pods are gone, and their logs with them. With restartPolicy: Never they would stay.']);
  const again =
    controllerOf(metadata)?.kind === 'CronJob'
      ? 'Its CronJob makes a new one at its next time.'
      : 'A failed Job does not run again. Delete it, and apply it again.';
  const why = [`It has failed: ${quoted(failure)}.`, last?.why].filter(Boolean).join(' ');
  const since = failure.lastTransitionTime ?? undefined;
  const own: Found = {
    ...last,
    cause: 'job-failed',
    why,
    summary: last?.why,
    next: [...remedy, again],
    final: true,
    since,
  };
  return last?.cause === 'volume-full' ? [{ ...own, link: true, next: [again], logOf: undefined }, last] : [own];
}

/** The controller counts a pod that has ended by removing its own finalizer from it. */
function uncounted({ status }: Workload, pods: Pod[]): Found | undefined {
  const uids = Object.values(status.uncountedTerminatedPods ?? {}).flat();
  if (uids.length === 0) return undefined;
  const own = pods.filter(({ metadata }) => uids.includes(metadata.uid));
  const ends = own.flatMap((pod) => pod.status.containerStatuses.map(({ state }) => state?.terminated?.finishedAt));
  return {
    cause: 'job-uncounted',
    why: `${counted(uids.length, 'pod')} of it has ended, and the Job controller has not removed its finalizer yet.`,
    next: ["If this lasts, read kube-controller-manager's log."],
    since: inOrder(ends).at(-1),
    passing: true,
    needs: [{ operation: 'UPDATE', resource: 'pods', labels: own[0]?.metadata.labels }],
  };
}

/** Reports a recent eviction for a full volume, since each replacement pod looks healthy at first. */
function evictions(pods: Pod[], { now }: Sources): Found | undefined {
  const last = lastFailure(pods.filter(({ status }) => status.reason === 'Evicted'));
  const isRecent = last?.cause === 'volume-full' && now - Date.parse(last.since ?? '') < SETTLED_MS;
  return isRecent ? { ...last, final: false } : undefined;
}

export function isOutdated({ spec, status }: Workload, { metadata }: Pod): boolean {
  // The partition counts from the first ordinal.
  const index = Number(/\d+$/.exec(metadata.name)?.[0]) - (spec.ordinals?.start ?? 0);
  const isBelowPartition = index < (spec.updateStrategy?.rollingUpdate?.partition ?? 0);
  return (
    status.updateRevision !== undefined && metadata.labels?.[REVISION] !== status.updateRevision && !isBelowPartition
  );
}

/** A StatefulSet replaces no pod while one is not ready, even the one that a rollback is meant to fix. */
export function outdatedPod(workload: Workload, pod: Pod, told: Explanation | undefined): Finding | undefined {
  const { metadata, status } = pod;
  const isWaitedFor =
    workload.spec.podManagementPolicy !== 'Parallel' && !conditionOf(status.conditions, 'Ready', 'True');
  const causes = told?.stuck && isWaitedFor && isOutdated(workload, pod) ? told.findings.map(({ cause }) => cause) : [];
  const final = causes.some((cause) => /^(crash-loop|probe-kills|container-waiting)$/.test(cause));
  // These causes may come from the old template, or may clear up by themselves.
  if (
    !final &&
    !causes.some((cause) => /^(unschedulable|set-up-failed|not-ready|starting|post-start-hangs)$/.test(cause))
  )
    return undefined;
  const remedy = final
    ? 'Delete it, and it is recreated from the current template.'
    : 'If the current template fixes the cause, delete the pod.';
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

function stoppedRollout({ metadata, status }: Workload): Found | undefined {
  const stopped = conditionOf(status.conditions, 'Progressing', 'False');
  if (!stopped) return undefined;
  const next = [
    'Fix what keeps its new pods from being available, or go back:',
    kubectl('rollout undo', 'deployment', metadata),
  ];
  return { cause: 'rollout-stopped', why: quoted(stopped), next, since: stopped.lastTransitionTime ?? undefined };
}

/** Whether the workload has never had a pod. Once it has some, a pause before the next can be normal. */
function hasNotBegun(kind: WorkloadKind, workload: Workload): boolean {
  const { metadata, status } = workload;
  return kind === 'job'
    ? !status.startTime
    : countsOf(kind, workload).present === 0 && (metadata.generation ?? 1) === 1;
}

function missingPods(kind: WorkloadKind, workload: Workload): Found | undefined {
  const { metadata, spec, status } = workload;
  const { wanted, present, updated } = countsOf(kind, workload);
  const isUnseen = kind !== 'job' && (status.observedGeneration ?? 0) < (metadata.generation ?? 0);
  if (!isUnseen && !lacksPods(kind, workload)) return undefined;
  const has =
    kind === 'job' ? 'It has too few pods' : `It has ${Math.min(present, updated)} of its ${counted(wanted, 'pod')}`;
  const labels = spec.template?.metadata?.labels;
  return {
    cause: 'pods-missing',
    why: isUnseen ? 'Its controller has not seen its last change yet.' : `${has}, and its controller gives no reason.`,
    next: ["If this lasts, read kube-controller-manager's log."],
    passing: true,
    since: hasNotBegun(kind, workload) ? (metadata.creationTimestamp ?? undefined) : undefined,
    needs: [
      { operation: 'UPDATE', resource: `${resourceOf(TYPES[kind])}/status`, labels: metadata.labels },
      { operation: 'DELETE', resource: 'pods', labels },
      ...(kind === 'deployment' ? [{ operation: 'UPDATE' as const, resource: 'replicasets.apps', labels }] : []),
    ],
  };
}

/** Reports old pods under OnDelete. Some users keep them on purpose, so this never counts as stuck. */
function awaitedDeletion(kind: WorkloadKind, workload: Workload): Found | undefined {
  const { metadata, spec } = workload;
  const { present, updated } = countsOf(kind, workload);
  if (spec.updateStrategy?.type !== 'OnDelete' || updated >= present) return undefined;
  const why = `Its updateStrategy is OnDelete, so ${present - updated} of its ${counted(present, 'pod')} will keep the old template until someone deletes them.`;
  const next = [
    'Delete them one at a time, as the application allows. To see which revision each has:',
    command(
      'kubectl',
      'get',
      'pods',
      '-n',
      metadata.namespace,
      '-l',
      selectorText(spec.selector ?? {}),
      '-L',
      REVISION,
    ),
  ];
  return { cause: 'on-delete', why, next, passing: true };
}

/** For a workload that has no other cause, and none of whose pods has one. */
export function unexplainedCauses(kind: WorkloadKind, workload: Workload): Finding[] {
  const [stopped, missing] = [stoppedRollout(workload), missingPods(kind, workload)];
  const found = stopped ? { ...stopped, needs: missing?.needs ?? [] } : (missing ?? awaitedDeletion(kind, workload));
  return found ? [{ concerns: 'kubernetes', next: [], ...found }] : [];
}

async function holds(kind: WorkloadKind, workload: Workload, pods: Pod[], sources: Sources): Promise<Found[]> {
  const failure = kind === 'job' ? failedJob(workload, pods) : [];
  if (failure.length > 0) return failure;
  const found = kind === 'job' ? uncounted(workload, pods) : evictions(pods, sources);
  if (found || !lacksPods(kind, workload)) return found ? [found] : [];
  if (workload.spec.suspend || workload.spec.paused) return [suspension(kind, workload)];
  const lack =
    (await refused(kind, workload, pods, sources)) ??
    (kind === 'job' && !workload.status.active ? betweenTries(workload, pods) : undefined);
  return lack ? [lack] : [];
}

export async function workloadCauses(
  kind: WorkloadKind,
  workload: Workload,
  pods: Pod[],
  sources: Sources,
): Promise<Finding[]> {
  const { metadata } = workload;
  if (metadata.deletionTimestamp) return finalizerCauses(kind, metadata, sources);
  const usual = { concerns: 'kubernetes' as const, next: [], since: metadata.creationTimestamp ?? undefined };
  return (await holds(kind, workload, pods, sources)).map((found) => ({ ...usual, ...found }));
}
