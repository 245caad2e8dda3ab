// The runner's writes to the application's own pods and ReplicaSets.
import { messageOf } from '@podtender/async';
import { isApiError, pathOf, PODS, unless } from '@podtender/kube';
import {
  readSelected,
  RESUMED,
  resumeStep,
  stepsAfterDeletion,
  type Backup,
  type Migrator,
  type Notice,
  type RolloutStep,
} from '@podtender/migrations';
import { write, type ReconcileContext } from '../context.ts';
import { eventsFor, referenceTo } from '../events.ts';

type Step<Action> = Extract<RolloutStep, { action: Action }>;

async function resume(
  context: ReconcileContext,
  namespace: string,
  { type, name, token }: Step<'resume'>,
): Promise<void> {
  const body = { metadata: { annotations: { [RESUMED]: token } } };
  await unless(write(context, { method: 'PATCH', path: pathOf(type, namespace, name), body }), 404);
}

/** An eviction keeps to PodDisruptionBudgets, and answers 429 until one allows it. False if the pod stays. */
async function evict(context: ReconcileContext, { pod, held }: Step<'evict'>): Promise<boolean> {
  const { namespace, name, uid, resourceVersion } = pod.metadata;
  const deleteOptions = { preconditions: held ? { uid, resourceVersion } : { uid } };
  const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
  const path = `${pathOf(PODS, namespace, name)}/eviction`;
  return (await unless(write(context, { method: 'POST', path, body }), 404, 409, 429)) !== undefined;
}

async function remove(context: ReconcileContext, { pod }: Step<'delete'>): Promise<boolean> {
  const { namespace, name, uid } = pod.metadata;
  const call = { method: 'DELETE', path: pathOf(PODS, namespace, name), body: { preconditions: { uid } } };
  return (await unless(write(context, call), 404, 409)) !== undefined;
}

async function take(context: ReconcileContext, namespace: string, step: RolloutStep): Promise<Notice[]> {
  const name = step.action === 'resume' ? step.name : step.pod.metadata.name;
  try {
    if (step.action === 'resume') return await resume(context, namespace, step).then(() => []);
    const message = `${step.action === 'evict' ? 'Evicted' : 'Deleted'} the pod ${name}, since ${step.why}`;
    return (await (step.action === 'evict' ? evict(context, step) : remove(context, step)))
      ? [{ what: 'pod-replaced', series: step.pod.metadata.uid, message, data: {} }]
      : [];
  } catch (error) {
    // A policy that protects one pod must not stop the migrations.
    if (!isApiError(error, 400, 403, 422)) throw error;
    const message = `The rollout may not go on by itself, since a request to ${step.action} ${name} was refused: ${messageOf(error)}`;
    return [{ what: 'refused', series: `${step.action} ${name}`, message, data: {} }];
  }
}

export async function takeRolloutSteps(
  context: ReconcileContext,
  migrator: Migrator,
  steps: RolloutStep[],
): Promise<void> {
  for (const step of steps) {
    const notices = await take(context, migrator.metadata.namespace, step);
    for (const event of eventsFor(referenceTo(migrator), notices)) await context.events.record(event);
  }
}

/** Wakes the workloads that a Migrator may have held back before it was deleted, or its selector changed. */
export async function resumeUnselected(context: ReconcileContext, backup: Backup | undefined): Promise<void> {
  const { kube, signal } = context;
  const { namespace = '', resourceVersion = '' } = backup?.metadata ?? {};
  const { workloads, pods } = await readSelected({ kube, namespace, signal }, backup?.content?.selector);
  for (const step of workloads.flatMap((workload) => resumeStep(workload, pods, resourceVersion)))
    await take(context, namespace, step);
}

/**
 * Replaces the pods that a deleted Migrator held for an exclusive migration, which would otherwise wait for ever. False
 * while the Job's pod has not ended.
 */
export async function replaceHeld(
  context: ReconcileContext,
  migrator: string,
  backup: Backup | undefined,
): Promise<boolean> {
  const { kube, signal } = context;
  if (!backup?.content?.status.exclusive) return true;
  const steps = await stepsAfterDeletion(
    { kube, namespace: backup.metadata.namespace ?? '', signal },
    migrator,
    backup,
  );
  for (const step of steps ?? []) await take(context, backup.metadata.namespace ?? '', step);
  return steps !== undefined;
}
