// The causes of a blocked pod that do not involve podtender, in Kubernetes' own words.
import { firstToFail } from '@podtender/kube';
import type { Cause } from '../cause.ts';
import type { Finding, Found, Sources } from '../finding.ts';
import { claimsOf, conditionOf, quoted, statusesOf, type Pod } from '../objects.ts';
import { containerCauses } from './containers.ts';
import { endOf, logOf, neverRan } from './crashes.ts';
import { evictedForSpace } from './full-volumes.ts';
import { nodeTrouble, outOfService } from './nodes.ts';
import { schedulingCause } from './scheduling.ts';

/** These say only that a pod is not progressing, so a more specific cause replaces them. */
export const SYMPTOMS: Cause[] = ['unscheduled', 'starting', 'set-up-failed', 'not-ready'];

async function holds(pod: Pod, sources: Sources): Promise<Found[]> {
  if (!pod.spec.nodeName) return [await schedulingCause(pod, sources)];
  const down = await nodeTrouble(pod.spec.nodeName, sources);
  if (!down) return containerCauses(pod, sources);
  return [
    claimsOf(pod).length > 0 ? { ...down, next: [...(down.next ?? []), ...outOfService(pod.spec.nodeName)] } : down,
  ];
}

export async function kubernetesCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  const { phase, conditions } = pod.status;
  // Time spent in a queue or waiting for a node does not count towards a slow start.
  const began =
    phase === 'Running' ? conditionOf(conditions, 'Ready', 'False') : conditionOf(conditions, 'PodScheduled', 'True');
  const since = began?.lastTransitionTime ?? pod.metadata.creationTimestamp ?? undefined;
  return (await holds(pod, sources)).map((found) => ({ concerns: 'kubernetes', since, next: [], ...found }));
}

/** For a pod in the phase Failed. */
export function failureOf(pod: Pod): Finding {
  const { name = '', state } = statusesOf(pod).find((each) => each.name === firstToFail(pod)?.name) ?? {};
  const end = state?.terminated;
  const found = { cause: 'failed', concerns: 'kubernetes', final: true, since: end?.finishedAt ?? undefined } as const;
  const log = end && !neverRan(end) ? logOf(pod, name) : undefined;
  if (!end || pod.status.reason)
    return {
      ...found,
      why: `It has failed: ${quoted(pod.status) || 'no cause is known.'}`,
      next: ['Fix that, and run it again.'],
      logOf: log,
      ...evictedForSpace(pod),
    };
  const { how, remedy } = endOf(pod, name, end);
  return {
    ...found,
    why: `Container ${name} has failed${neverRan(end) ? ':' : ' with'} ${how}.`,
    next: [remedy],
    logOf: log,
  };
}
