// When a step that healthy objects go through has taken so long that it counts as stuck.
import type { Finding, Sources } from './finding.ts';
import { TYPES } from './kinds.ts';
import { workloadSchema, type Pod } from './objects.ts';
import { ownerOf } from './owners.ts';
import { seen } from './reader.ts';

export const STUCK_AFTER_MS = 120_000;
/** For a step that may be normal progress, where the workload sets no deadline. */
export const LONG_STUCK_AFTER_MS = 3_600_000;
/** Kubernetes gives this to every Deployment that sets none. */
export const DEFAULT_DEADLINE_MS = 600_000;

/** When the finding starts to count as stuck, in milliseconds since 1970. Infinity if it may take any time. */
export function stuckFrom({ passing, since, notBefore = 0 }: Finding): number {
  const began = Date.parse(since ?? '');
  return passing ? Math.max(began + STUCK_AFTER_MS || Infinity, notBefore) : 0;
}

export function isStuck(finding: Finding, now: number): boolean {
  return now > stuckFrom(finding);
}

/** How long the pod's Deployment allows it to start. It is read only after `STUCK_AFTER_MS`. */
export async function deadlineOf(pod: Pod, sources: Sources): Promise<number | undefined> {
  const { namespace, creationTimestamp } = pod.metadata;
  if (sources.now - Date.parse(creationTimestamp ?? '') < STUCK_AFTER_MS) return 0;
  const owner = await ownerOf(pod.metadata, sources);
  if (owner?.kind !== 'deployment') return undefined;
  const deployment = seen(await sources.reader.get(TYPES.deployment, workloadSchema, { namespace, name: owner.name }));
  const seconds = deployment?.spec.progressDeadlineSeconds;
  return seconds === undefined ? undefined : seconds * 1000;
}
