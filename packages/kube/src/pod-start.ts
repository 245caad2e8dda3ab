// Why a pod cannot start, and which container made it fail. Migrators and `explain` each word the result themselves.
import type { ContainerStatus, Pod } from '@podtender/contracts';
import * as z from 'zod';

export type StartObstacle =
  | { cause: 'gated'; gates: string[] }
  /** No scheduler has looked at it. */
  | { cause: 'unscheduled' }
  | { cause: 'unschedulable'; reason: string; message: string }
  | { cause: 'container-waiting'; container: string; reason: string; message: string; isPull: boolean }
  /** An init container has not ended, or a native sidecar has not started. */
  | { cause: 'starting'; container: string; isSidecar: boolean }
  | { cause: 'set-up-failed'; reason: string; message: string };

/** One of the pod's Events. */
export interface StartEvent {
  reason: string;
  message: string;
}

export const SET_UP_FAILED: RegExp =
  /^(Failed(Mount|AttachVolume|MapVolume|CreatePodSandBox|PrepareDynamicResources)|NetworkNotReady)$/;
/** The kubelet pulls images only once the volumes and the network are set up. */
const AFTER_SET_UP = /^(Pulling|Pulled|Created)$/;
/** Waiting reasons that mean a container is about to start, or has run before. */
const NO_OBSTACLE = /^(|ContainerCreating|PodInitializing|CrashLoopBackOff)$/;

const text = z.string().catch('');
const waitingSchema = z.object({ reason: text, message: text });
const conditionsSchema = z.array(waitingSchema.extend({ type: text, status: text })).catch([]);
const gatesSchema = z.array(z.object({ name: z.string() })).catch([]);

export function gatesOf({ spec }: Pod): string[] {
  return spec.schedulingGates ? gatesSchema.parse(spec.schedulingGates).map(({ name }) => name) : [];
}

function isNativeSidecar({ spec }: Pod, name: string): boolean {
  return spec.initContainers?.find((each) => each.name === name)?.restartPolicy === 'Always';
}

/** Undefined unless the kubelet has said why it cannot start this container. */
export function whyContainerWaits({
  name,
  state,
}: ContainerStatus): Extract<StartObstacle, { cause: 'container-waiting' }> | undefined {
  const { reason, message } = waitingSchema.parse(state?.waiting ?? {});
  const isPull = reason === 'ErrImagePull' || reason === 'ImagePullBackOff';
  return NO_OBSTACLE.test(reason)
    ? undefined
    : { cause: 'container-waiting', container: name, reason, message, isPull };
}

function withoutNode(pod: Pod): StartObstacle {
  const gates = gatesOf(pod);
  if (gates.length > 0) return { cause: 'gated', gates };
  const refusal = conditionsSchema
    .parse(pod.status?.conditions)
    .find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  return refusal
    ? { cause: 'unschedulable', reason: refusal.reason, message: refusal.message }
    : { cause: 'unscheduled' };
}

function inInitContainer(pod: Pod): StartObstacle | undefined {
  for (const { name } of pod.spec.initContainers ?? []) {
    const status = pod.status?.initContainerStatuses?.find((each) => each.name === name);
    const { state, restartCount } = status ?? {};
    const isSidecar = isNativeSidecar(pod, name);
    if (isSidecar ? status?.started : state?.terminated?.exitCode === 0) continue;
    return state?.running || restartCount ? { cause: 'starting', container: name, isSidecar } : undefined;
  }
  return undefined;
}

/** Why a Pending pod has not started; undefined if nothing seems wrong. `events` are oldest first. */
export function whyNotStarted(pod: Pod, events: StartEvent[] = []): StartObstacle | undefined {
  const { containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  const statuses = [...initContainerStatuses, ...containerStatuses];
  const inContainer = statuses.map(whyContainerWaits).find(Boolean) ?? inInitContainer(pod);
  if (inContainer) return inContainer;
  if (!pod.spec.nodeName) return withoutNode(pod);
  const last = events.findLast(({ reason }) => SET_UP_FAILED.test(reason) || AFTER_SET_UP.test(reason));
  if (!last || AFTER_SET_UP.test(last.reason)) return undefined;
  const message = last.message.replace('(combined from similar events): ', '');
  return { cause: 'set-up-failed', reason: last.reason, message };
}

/** What a process exits with when SIGTERM or SIGKILL ends it. */
const STOPPED = [137, 143];

/**
 * The container whose failure came first. Native sidecars rank last, and on a tie so do containers ended by a signal,
 * since both are usually stopped only because another container ended.
 */
export function firstToFail(pod: Pod): ContainerStatus | undefined {
  const { containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  const rankOf = ({ name, state }: ContainerStatus): string => {
    const { exitCode = 0, reason, finishedAt } = state?.terminated ?? {};
    const wasStopped = STOPPED.includes(exitCode) && reason !== 'OOMKilled';
    return `${Number(isNativeSidecar(pod, name))} ${finishedAt ?? ''} ${Number(wasStopped)}`;
  };
  return [...initContainerStatuses, ...containerStatuses]
    .filter(({ state }) => state?.terminated?.exitCode)
    .sort((a, b) => rankOf(a).localeCompare(rankOf(b)))[0];
}
