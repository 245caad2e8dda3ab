// A try that fails while another workload is still starting, such as the database on a first install, is not counted.
import { hasEnded, type Pod } from '@podtender/contracts';
import { selectorOf } from '../api/migrator.ts';
import { NO_WAIT } from '../api/names.ts';
import { createdAt } from '../api/time.ts';
import type { Observed } from '../context.ts';
import { isHeld, readySince, workloadOf } from '../releases/pods.ts';
import { getWorkload, scanPods, type Reading } from '../releases/read.ts';

/** A Deployment's default `progressDeadlineSeconds`. It also serves for what has no deadline of its own. */
const DEADLINE_SECONDS = 600;
const MAX_LOOKED_AT = 10;

/** Whether the pod was still starting when the try began. Held pods are excluded: they wait for a migration too. */
function wasStarting(pod: Pod, triedAt: number): boolean {
  const isServer = (pod.spec.restartPolicy ?? 'Always') === 'Always';
  return (
    isServer &&
    !pod.metadata.deletionTimestamp &&
    !hasEnded(pod) &&
    !isHeld(pod) &&
    (readySince(pod) ?? triedAt) >= triedAt
  );
}

/** Undefined unless a try has just failed while a workload was starting, within its own deadline. */
export async function readStartingWorkload(
  reading: Reading,
  { migrator, run, now }: Observed,
): Promise<string | undefined> {
  const migration = migrator.status.migrations?.find((each) => each.state === 'Running' && each.jobUID === run?.uid);
  if (run?.phase !== 'failed' || !migration) return undefined;
  const selects = selectorOf(migrator);
  // Ignore pods created after this time, or the tries would never run out where something is always starting.
  const madeBy = Date.parse(migration.since ?? '') + DEADLINE_SECONDS * 1000;
  const newest = new Map<string, number>();
  await scanPods(reading, undefined, (pod) => {
    const isOwn = selects(pod.metadata.labels) && pod.metadata.annotations?.[NO_WAIT] !== 'true';
    if (isOwn || createdAt(pod) > madeBy || !wasStarting(pod, run.createdAt)) return;
    newest.set(workloadOf(pod), Math.max(createdAt(pod), newest.get(workloadOf(pod)) ?? 0));
  });
  for (const [name, madeAt] of [...newest].sort(([, a], [, b]) => b - a).slice(0, MAX_LOOKED_AT)) {
    const [kind, own = ''] = name.split('/');
    const deployment = kind === 'deployment' ? await getWorkload(reading, 'Deployment', own) : undefined;
    if (madeAt + (deployment?.spec.progressDeadlineSeconds ?? DEADLINE_SECONDS) * 1000 > now) return name;
  }
  return undefined;
}
