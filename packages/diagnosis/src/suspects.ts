// Cheap checks for which objects need a closer look. They also work on the trimmed copies from the bus.
import { hasEnded, type Claim, type Pod } from '@podtender/contracts';
import { wantsMore } from '@podtender/disks';
import * as z from 'zod';
import type { WorkloadKind } from './kinds.ts';
import { conditionOf, controllerOf, type Workload } from './objects.ts';

/** A container that has run for this long since its last restart is no longer crashing. */
export const SETTLED_MS = 900_000;

/**
 * How long a failed Job counts as trouble. Failed Jobs stay until deleted, and old ones would crowd out new trouble.
 */
export const FAILURE_MS: number = 6 * 3_600_000;

const time = z.string().nullish();
const lastRunSchema = z.object({ terminated: z.object({ startedAt: time, finishedAt: time }).optional() });

/** A container that runs after a restart counts as crashing until it has clearly outlasted its last run. */
export function crashingUntil(status: {
  state?: { running?: { startedAt?: string | null | undefined } | undefined } | undefined;
  lastState?: unknown;
}): number {
  const { running } = status.state ?? {};
  if (!running) return Infinity;
  const before = lastRunSchema.safeParse(status.lastState).data?.terminated;
  const lengthMs = Date.parse(before?.finishedAt ?? '') - Date.parse(before?.startedAt ?? '') || 0;
  const graceMs = before && lengthMs < SETTLED_MS ? Math.min(SETTLED_MS, 2 * lengthMs + 30_000) : 0;
  return Date.parse(running.startedAt ?? '') + graceMs || 0;
}

const quickStatuses = z
  .array(
    z.object({
      ready: z.boolean().optional(),
      restartCount: z.number().optional(),
      lastState: z.unknown().optional(),
      state: z.object({ running: z.object({ startedAt: z.string().nullish() }).optional() }).optional(),
    }),
  )
  .optional();

/** Only the fields for a health check, which is far cheaper than parsing the whole pod. */
const quickSchema = z.compile(
  z.object({
    metadata: z.object({ uid: z.string(), deletionTimestamp: z.string().optional() }),
    status: z
      .object({
        phase: z.string().optional(),
        conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
        containerStatuses: quickStatuses,
        initContainerStatuses: quickStatuses,
      })
      .optional(),
  }),
);

/** Until when, in milliseconds since 1970, a pod may be stuck if it stays as it is. 0 for one that looks healthy. */
export function suspectUntil(pod: z.infer<typeof quickSchema> | Pod): number {
  const { metadata, status: { phase, conditions, containerStatuses = [], initContainerStatuses = [] } = {} } = pod;
  if (metadata.deletionTimestamp) return Infinity;
  if (hasEnded(pod)) return 0;
  const isUnready = (each: { type: string; status: string }): boolean =>
    each.type === 'Ready' && each.status !== 'True';
  const serves = phase === 'Running' && containerStatuses.every(({ ready, state }) => ready && state?.running);
  if (!serves || (Array.isArray(conditions) && conditions.some(isUnready))) return Infinity;
  const restarts = [...initContainerStatuses, ...containerStatuses]
    .filter(({ restartCount, state }) => restartCount && state?.running)
    .map(crashingUntil);
  return Math.max(0, ...restarts);
}

/** A quick check of a raw pod from a list. Pods whose uid is in `except` never count as healthy. */
export function looksHealthy(item: unknown, now: number, except?: ReadonlySet<string | undefined>): boolean {
  const pod = quickSchema.safeParse(item).data;
  return pod !== undefined && suspectUntil(pod) <= now && !except?.has(pod.metadata.uid);
}

export function claimLooksHealthy(claim: Claim): boolean {
  return claim.status?.phase === 'Bound' && !claim.metadata.deletionTimestamp && !wantsMore(claim);
}

export interface Counts {
  wanted: number;
  present: number;
  updated: number;
  ready: number;
  available: number;
}

/** For every kind but a Job. */
export function countsOf(kind: WorkloadKind, { spec, status }: Workload): Counts {
  const { replicas: present = 0, readyReplicas: ready = 0, availableReplicas: available = 0 } = status;
  if (kind === 'daemonset') {
    const { desiredNumberScheduled: wanted = 0, currentNumberScheduled = 0, updatedNumberScheduled = 0 } = status;
    const { numberReady = 0, numberAvailable = 0 } = status;
    return {
      wanted,
      present: currentNumberScheduled,
      updated: updatedNumberScheduled,
      ready: numberReady,
      available: numberAvailable,
    };
  }
  const updated = kind.startsWith('replica') ? present : (status.updatedReplicas ?? 0);
  return { wanted: spec.replicas ?? 1, present, updated, ready, available };
}

/** How many more pods a Job that has not ended should have at work. */
export function podsDue({
  spec: { parallelism = 1, completions },
  status: { active = 0, succeeded = 0 },
}: Workload): number {
  // Without `completions`, the Job creates no more pods after the first success.
  const left = completions === undefined ? (succeeded > 0 ? 0 : parallelism) : completions - succeeded;
  return Math.min(parallelism, left) - active;
}

export function lacksPods(kind: WorkloadKind, workload: Workload): boolean {
  const isOver = ['Complete', 'Failed'].some((type) => conditionOf(workload.status.conditions, type, 'True'));
  if (kind === 'job') return !isOver && podsDue(workload) > 0;
  const { wanted, present, updated } = countsOf(kind, workload);
  // Other kinds delete a pod before creating its replacement, and may keep old pods on purpose.
  return present < wanted || (kind === 'deployment' && updated < wanted);
}

/** Queues keep thousands of Jobs suspended on purpose, so that is no trouble here. */
export function workloadLooksHealthy(kind: WorkloadKind, workload: Workload): boolean {
  const { metadata, spec, status } = workload;
  if (metadata.deletionTimestamp) return false;
  if (spec.suspend || spec.paused) return true;
  if (kind === 'job') return conditionOf(status.conditions, 'Complete', 'True') !== undefined;
  const { wanted, ready } = countsOf(kind, workload);
  return !lacksPods(kind, workload) && ready >= wanted;
}

/** Until when, in milliseconds since 1970, a workload may have an incident of its own if it stays as it is. */
export function troubledUntil(kind: WorkloadKind, workload: Workload): number {
  const { metadata, status } = workload;
  if (workloadLooksHealthy(kind, workload) || /^(Deployment|Migrator)$/.test(controllerOf(metadata)?.kind ?? ''))
    return 0;
  if (kind !== 'job' || metadata.deletionTimestamp) return Infinity;
  const failure =
    conditionOf(status.conditions, 'Failed', 'True') ?? conditionOf(status.conditions, 'FailureTarget', 'True');
  if (failure) return Date.parse(failure.lastTransitionTime ?? '') + FAILURE_MS || Infinity;
  const isUncounted = Object.values(status.uncountedTerminatedPods ?? {}).flat().length > 0;
  return isUncounted || lacksPods(kind, workload) ? Infinity : 0;
}
