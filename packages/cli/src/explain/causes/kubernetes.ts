// What holds a pod where podtender has no part, in Kubernetes' own words.
import { NODES } from '@podtender/kube';
import { GATE } from '@podtender/migrations';
import * as z from 'zod';
import { UNSEEN } from '../cluster-reader.ts';
import { listed, type Finding, type Sources } from '../finding.ts';
import { conditionOf, conditionsSchema, quoted, type ContainerStatus, type Pod } from '../objects.ts';

type Found = Pick<Finding, 'cause' | 'why'> & Partial<Finding>;

const STARTING = /^(ContainerCreating|PodInitializing)$/;
const SET_UP = /^Failed(Mount|AttachVolume|MapVolume|CreatePodSandBox)$|^NetworkNotReady$/;
const nodeSchema = z.object({ status: z.object({ conditions: conditionsSchema }) });

/** These say only that a pod has not got further, and give way to a cause that says why. */
export const SYMPTOMS = ['unscheduled', 'starting', 'set-up-failed', 'not-ready'];

function terminating({ metadata: { deletionTimestamp, finalizers = [] }, spec }: Pod): Found {
  const waitsFor = finalizers.length > 0 ? `the finalizer ${listed(finalizers)}` : `node ${spec.nodeName ?? ''}`;
  // The time is that at which the grace period ends.
  const why = `It is being deleted, and waits for ${waitsFor}.`;
  return { cause: 'terminating', why, since: deletionTimestamp, passing: true };
}

function unscheduled({ spec, status }: Pod): Found[] {
  const gates = spec.schedulingGates?.map(({ name }) => name) ?? [];
  const foreign = gates.filter((name) => name !== GATE);
  if (foreign.length > 0) return [{ cause: 'gated', why: `It is held by the scheduling gate ${listed(foreign)}.` }];
  if (gates.length > 0) return [{ cause: 'unscheduled', why: `It is held by the scheduling gate ${GATE}.` }];
  const refusal = conditionOf(status.conditions, 'PodScheduled', 'False');
  if (!refusal) {
    const why = `The scheduler ${spec.schedulerName ?? ''} has not looked at it.`;
    return [{ cause: 'unscheduled', why, passing: true }];
  }
  const forClaims = /unbound immediate PersistentVolumeClaims|persistentvolumeclaim "/.test(refusal.message ?? '');
  return [{ cause: forClaims ? 'unscheduled' : 'unschedulable', why: quoted(refusal) }];
}

function exitOf({ exitCode, reason = 'Error' }: { exitCode: number; reason?: string | undefined }): string {
  return `exit code ${exitCode}${reason === 'Error' ? '' : ` (${reason})`}`;
}

function failing(pod: Pod, { name, state = {}, lastState, restartCount = 0 }: ContainerStatus): Found[] {
  const { waiting, terminated } = state;
  const end = terminated ?? lastState?.terminated;
  const looping = waiting?.reason === 'CrashLoopBackOff' || (terminated?.exitCode && restartCount > 0);
  if (looping && end) {
    const why = `CrashLoopBackOff: container ${name} keeps ending, last with ${exitOf(end)}.`;
    return [{ cause: 'crash-loop', why, logOf: { pod: pod.metadata.name, container: name, previous: !terminated } }];
  }
  if (!waiting?.reason || STARTING.test(waiting.reason)) return [];
  return [{ cause: 'container-waiting', why: `Container ${name}: ${quoted(waiting)}` }];
}

async function starting({ metadata, spec, status }: Pod, { reader }: Sources): Promise<Found> {
  const running = status.initContainerStatuses.findLast(({ state }) => state?.running);
  if (running) {
    const why = `Init container ${running.name} has not ended.`;
    return { cause: 'starting', why, passing: true, logOf: { pod: metadata.name, container: running.name } };
  }
  const warning = await reader.warning(metadata, SET_UP);
  if (warning) return { cause: 'set-up-failed', why: quoted(warning) };
  return { cause: 'starting', why: `Node ${spec.nodeName ?? ''} has not started its containers yet.`, passing: true };
}

async function notReady({ metadata, status }: Pod, { reader }: Sources): Promise<Found[]> {
  const condition = conditionOf(status.conditions, 'Ready', 'False');
  const unready = status.containerStatuses.filter(({ ready, state }) => !ready && state?.running);
  if (!condition || (unready.length === 0 && condition.reason !== 'ReadinessGatesNotReady')) return [];
  const why = quoted((await reader.warning(metadata, /^Unhealthy$/)) ?? condition);
  return [{ cause: 'not-ready', why, passing: true, since: condition.lastTransitionTime ?? undefined }];
}

async function nodeDown({ spec: { nodeName = '' } }: Pod, { reader }: Sources): Promise<Found | undefined> {
  const node = await reader.get(NODES, nodeSchema, { name: nodeName });
  const ready = node && node !== UNSEEN ? node.status.conditions.find(({ type }) => type === 'Ready') : undefined;
  if (!ready || ready.status === 'True') return undefined;
  const why = `Node ${nodeName} is not ready: ${quoted(ready)}`;
  const since = ready.lastTransitionTime ?? undefined;
  return { cause: 'node-not-ready', why, since, next: [`kubectl describe node ${nodeName}`] };
}

async function holds(pod: Pod, sources: Sources): Promise<Found[]> {
  const { metadata, spec, status } = pod;
  if (!spec.nodeName) return metadata.deletionTimestamp ? [terminating(pod)] : unscheduled(pod);
  const down = await nodeDown(pod, sources);
  if (metadata.deletionTimestamp) return [terminating(pod), ...(down ? [down] : [])];
  if (down) return [down];
  // An init container that failed and then succeeded has exit code 0, and so is not among these.
  const failures = [...status.initContainerStatuses, ...status.containerStatuses].flatMap((each) => failing(pod, each));
  if (failures.length > 0) return failures;
  return status.phase === 'Pending' ? [await starting(pod, sources)] : notReady(pod, sources);
}

export async function kubernetesCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  const { namespace, name, creationTimestamp } = pod.metadata;
  const unreadySince = conditionOf(pod.status.conditions, 'Ready', 'False')?.lastTransitionTime;
  const since = (pod.status.phase === 'Running' ? unreadySince : undefined) ?? creationTimestamp ?? undefined;
  const next = [`kubectl describe pod -n ${namespace} ${name}`];
  return (await holds(pod, sources)).map((found) => ({ concerns: 'kubernetes', since, next, ...found }));
}
