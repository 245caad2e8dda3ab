// An exclusive migration is one that old code cannot run beside. While `status.exclusive` is set, no selected pod starts.
//
//   set -> admissions in flight end -> the pods are deleted -> the Job runs -> cleared
//
// Their controllers replace the deleted pods with held ones, so no `replicas` is edited, and clearing it brings them back.
import { hasEnded, type Pod } from '@podtender/contracts';
import type { Progress } from '../api/conditions.ts';
import type { Migrator, MigratorStatus } from '../api/migrator.ts';
import { EXCLUSIVE } from '../api/names.ts';
import type { Context, Step, Target } from '../context.ts';
import { LOOK_AGAIN } from '../job/steps.ts';
import { amended, entryOf, isCovered, isMigrated, latestOf, olderThan, withForerunners } from '../releases/history.ts';
import { runsMigration, selectedPodOf, workloadOf } from '../releases/pods.ts';
import { withStatus } from '../releases/wanted.ts';
import { controllerOf } from '../releases/workloads.ts';

const MAX_NAMED = 5;

export function isExclusive({ release }: Target, { migrator, wanted }: Context): boolean {
  const outlines = wanted.flatMap(
    (want) => (want.release === release && (want.workload?.template ?? want.pod?.pod)) || [],
  );
  const asks = outlines.some(({ metadata }) => metadata.annotations?.[EXCLUSIVE]?.trim().toLowerCase() === 'true');
  return asks || migrator.spec?.exclusive === true;
}

/** A pod that was told to start just before the hold may not show it yet. */
function mayBeRunning(pod: Pod, since: string, { migrator, status }: Context): boolean {
  if (hasEnded(pod) || runsMigration(pod.metadata.labels, migrator)) return false;
  const { state, release, revision, createdAt } = selectedPodOf(pod, migrator);
  if (state !== 'waiting') return state !== 'exempt';
  return isCovered(status, release, revision) && createdAt <= Date.parse(since);
}

/**
 * Spares a pod with no controller, which nothing would recreate, and a started batch pod, which would lose its work.
 */
function mayBeDeleted(pod: Pod, migrator: Migrator): boolean {
  const isServer = (pod.spec.restartPolicy ?? 'Always') === 'Always';
  return controllerOf(pod.metadata) !== undefined && (isServer || selectedPodOf(pod, migrator).state === 'waiting');
}

function podsInTheWay(context: Context): Pod[] {
  const { exclusive } = context.status;
  return exclusive ? context.pods.filter((pod) => mayBeRunning(pod, exclusive.since, context)) : [];
}

/** The pods to delete now. None while an undeletable pod still blocks the migration, to avoid needless downtime. */
export function podsToStop(context: Context): Pod[] {
  const { status, migrator, now } = context;
  if (!(Date.parse(status.exclusive?.drainedAt ?? '') <= now)) return [];
  const pods = podsInTheWay(context);
  const isBlocked = pods.some((pod) => !pod.metadata.deletionTimestamp && !mayBeDeleted(pod, migrator));
  return isBlocked ? [] : pods.filter(({ metadata }) => !metadata.deletionTimestamp);
}

function whileStopping(pods: Pod[], { migrator }: Context): string {
  const kept = pods.filter((pod) => !pod.metadata.deletionTimestamp && !mayBeDeleted(pod, migrator));
  const some = (these: Pod[]): string => [...new Set(these.map(workloadOf))].sort().slice(0, MAX_NAMED).join(', ');
  return kept.length > 0
    ? `waits for ${some(kept)} to end, since podtender deletes no bare pod and no pod of a Job; the other pods serve until then`
    : `waits for the pods of ${some(pods)} to stop`;
}

/** Takes the next step in stopping all pods for an exclusive migration. `wait` is undefined once the Job may run. */
export function clearTheWay(target: Target, given: Context): { context: Context; wait?: [Progress, Step] } {
  if (!isExclusive(target, given)) return { context: given };
  const { release } = target;
  const { status, migrator, now, drainMs } = given;
  const waiting = (context: Context, words: string, step: Step): ReturnType<typeof clearTheWay> => ({
    context,
    wait: [{ reason: 'StoppingPods', release, message: `The exclusive migration of ${release} ${words}` }, step],
  });
  const holding = 'holds new pods, and waits for admissions in flight';
  if (!status.exclusive || !migrator.status.exclusive) {
    // Record the serving releases as migrated, or their pods could not start again after a rollback.
    const exclusive = { release, since: new Date(now).toISOString() };
    return waiting(withStatus(given, { ...withForerunners(release, given), exclusive }), holding, {
      action: 'wait',
      ms: 0,
    });
  }
  // The wait begins when the hold has been read back, since a write may land long after it was decided on.
  const { since, drainedAt } = status.exclusive;
  const exclusive = drainedAt
    ? { release, since, drainedAt }
    : {
        release,
        since: new Date(now).toISOString(),
        drainedAt: new Date(now + (latestOf(status) ? drainMs : 0)).toISOString(),
      };
  const context = withStatus(given, { ...status, exclusive });
  const ms = Date.parse(exclusive.drainedAt) - now;
  if (ms > 0 || !drainedAt) return waiting(context, holding, { action: 'wait', ms: Math.max(0, ms) });
  const pods = podsInTheWay(context);
  return pods.length > 0 ? waiting(context, whileStopping(pods, context), LOOK_AGAIN) : { context };
}

/** Fences older releases after an exclusive Job has changed the schema, even if the Job's result does not count. */
export function withOlderFenced(release: string, context: Context): Context {
  const { status } = context;
  const entry = entryOf(status, release) ?? { release, result: '' };
  const older = olderThan(status, entry).filter((each) => isMigrated(status, each.release) && !each.fencedBy);
  const names = older.map((each) => each.release);
  return withStatus(context, amended(status, names, { fencedBy: release }));
}

/** The hold lasts through a failure, since the schema may be half changed, and through a rollback for as long as a try runs. */
export function exclusiveOf(context: Context): MigratorStatus['exclusive'] {
  const { status, due, run, jobPods } = context;
  const isTrying = run?.phase === 'running' || run?.phase === 'unstarted' || jobPods.some((pod) => !hasEnded(pod));
  return isTrying || due.some((target) => isExclusive(target, context)) ? status.exclusive : undefined;
}
