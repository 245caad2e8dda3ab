import { done, type Manager, type Outcome } from '@podtender/runtime';
import { assess, stopSequenceOf, readPod, type PodIdentity } from '@podtender/sidecars';
import type { Settings } from '../config.ts';
import { wouldGiveUp, wouldStop } from '../events.ts';

/** Makes the same decisions as the real reconciler, but only records them as events, once for each container. */
export async function dryRun(manager: Manager<Settings>, identity: PodIdentity, signal: AbortSignal): Promise<Outcome> {
  const pod = await readPod(manager.kube, identity, signal);
  const assessment = pod && assess(pod, manager.settings.policy);
  if (!pod || assessment?.kind !== 'finished' || assessment.due.length === 0) return done;
  // Nothing stops in a dry run, so also report the sidecars that would be stopped later.
  for (const { container, containerID, rule } of assessment.sidecars) {
    if (rule.stoppedBy) continue;
    const subject = { pod: identity, container, containerID, rule: rule.name };
    const { stages, advice } = stopSequenceOf(pod, { container, rule });
    const event = stages[0] ? wouldStop(subject, stages[0].stop.method) : wouldGiveUp(subject, advice.join('. '));
    await manager.events.recordOngoing(containerID, [event]);
  }
  return done;
}
