// What a post step waits for. When in doubt it waits, since the step is destructive and can always run later.
import { hasEnded, type Pod } from '@podtender/contracts';
import type { PostProgress } from '../api/conditions.ts';
import type { HistoryEntry } from '../api/migrator.ts';
import { specHashOf } from '../api/spec.ts';
import { timestamp } from '../api/time.ts';
import type { Context, Step } from '../context.ts';
import { LOOK_AGAIN, NONE } from '../job/steps.ts';
import { selectedPodOf, workloadOf } from '../releases/pods.ts';
import { delayOf } from './observe.ts';
import { hasReadyPod, olderSources, restartsSettleAt, unsteadyWorkloads } from './older.ts';
import type { WaitingPost } from './state.ts';

export type Waiting = HistoryEntry & { post: WaitingPost };
export type Wait = Pick<PostProgress, 'reason' | 'message'> & { step: Step };

const MAX_NAMED = 5;
/** Polls for objects that are not on the bus: a bare ReplicaSet, or another project's controller. */
const OFF_THE_BUS: Step = { action: 'wait', ms: 30_000 };

function some(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return names.slice(0, MAX_NAMED).join(', ') + more;
}

export function forOldPods(pods: Pod[], { migrator }: Context): Wait {
  const named = new Set(pods.map((pod) => `${workloadOf(pod)} (${selectedPodOf(pod, migrator).release})`));
  const stopping = pods.every(({ metadata }) => metadata.deletionTimestamp) ? 'stop' : 'go';
  const count = pods.length === 1 ? 'the last pod' : `${pods.length} pods`;
  const message = `waits for ${count} of older releases to ${stopping}: ${some([...named].sort())}`;
  return { reason: 'WaitingForOldPods', message, step: NONE };
}

function forWorkloads(entry: Waiting, context: Context): Wait | undefined {
  const wait = (message: string, step: Step): Wait => ({ reason: 'WaitingForWorkloads', message, step });
  const sources = olderSources(entry, entry.post.addedLater ?? false, context);
  const hasReplicaSet = (names: string[]): boolean => names.some((name) => name.startsWith('replicaset/'));
  if (sources.length > 0) {
    const message = `waits for what would make a pod of another release to be updated or deleted: ${some(sources)}`;
    return wait(message, hasReplicaSet(sources) ? OFF_THE_BUS : NONE);
  }
  const busy = context.neighbours?.controllers.flatMap(({ name, state, why }) =>
    state === 'busy' ? `${name} (${why ?? ''})` : [],
  );
  const unsteady = [...unsteadyWorkloads(context), ...(busy ?? [])];
  if (unsteady.length === 0) return undefined;
  const ms = restartsSettleAt(context) - context.now;
  const step: Step = busy?.length || hasReplicaSet(unsteady) ? OFF_THE_BUS : ms > 0 ? { action: 'wait', ms } : NONE;
  return {
    ...wait(`waits for every workload to roll out and stay available: ${some(unsteady)}`, step),
    reason: 'WaitingForRollout',
  };
}

/** A workload that wants a migration has not rolled out, whatever its status says. */
function forMigration({ release }: Waiting, { run, jobPods, due, options }: Context): Wait | undefined {
  if (options.problems.length > 0) return { reason: 'Error', message: 'waits for a valid Migrator', step: NONE };
  const leftover = run?.phase !== 'running' && jobPods.some((pod) => !hasEnded(pod));
  const isDue = due.some((target) => target.release === release || target.rerun || target.workloads.length > 0);
  if (run?.phase !== 'running' && !leftover && !isDue) return undefined;
  return { reason: 'WaitingForMigration', message: 'waits for a migration to end', step: leftover ? LOOK_AGAIN : NONE };
}

/** Why a step needs approval although its spec does not ask for it. */
function doubtAbout({ release, result, post, doubtfulPost }: Waiting, { neighbours }: Context): string | undefined {
  if (result === 'Skipped') return `the migration of ${release} was skipped`;
  const unknown = neighbours?.controllers.find(({ state }) => state === 'unknown');
  if (unknown) return `podtender cannot tell whether ${unknown.name} has finished its rollout (${unknown.why ?? ''})`;
  const cameWithAnother = post.addedLater && doubtfulPost === specHashOf(post.step ?? {});
  return cameWithAnother ? 'spec.post may be meant for a later release that was rolled back' : undefined;
}

function forUsers(entry: Waiting, context: Context): Wait | undefined {
  const { step: copy, addedLater, clearSince = '', approvedBy } = entry.post;
  const until = Date.parse(clearSince) + Math.max(delayOf(copy), addedLater ? context.settleMs : 0);
  if (until > context.now) {
    const step: Step = { action: 'wait', ms: until - context.now };
    return { reason: 'WaitingForDelay', message: `waits for its delay to end at ${timestamp(until)}`, step };
  }
  const doubt = doubtAbout(entry, context);
  if (approvedBy || (copy?.approval !== 'Manual' && !doubt)) return undefined;
  const command = `podtender migrations approve ${context.migrator.metadata.name}`;
  const message = `waits for approval${doubt ? `, since ${doubt}` : ''}: ${command}`;
  return { reason: 'WaitingForApproval', message, step: NONE };
}

/** What the step still waits for once no older pod is left. */
export function forConditions(entry: Waiting, context: Context): Wait | undefined {
  const migration = forMigration(entry, context);
  if (migration) return migration;
  if (hasReadyPod(entry, context)) return forWorkloads(entry, context) ?? forUsers(entry, context);
  return { reason: 'WaitingForReadyPod', message: 'waits for a pod of it to be Ready', step: NONE };
}
