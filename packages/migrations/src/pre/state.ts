// The states of one release's migration, and the only function that moves between them.
//
//   Pending -> Running -> Succeeded
//      ^          |-----> Retrying -> Running
//      '--------- '-----> Failed
//
// Any of them ends as Abandoned when nobody wants the release any more, or as Skipped on request.
import * as z from 'zod';

/** What is being deployed. A change of it is a new deploy, whose tries are counted afresh. */
const deploySchema = z.object({
  release: z.string(),
  /** The revisions that a success covers. */
  revisions: z.array(z.string()).optional(),
  /** The rollout counter of each workload that wants the release. */
  rollouts: z.record(z.string(), z.number()).optional(),
  /** The id of the request that runs a migrated release again. */
  rerun: z.string().optional(),
  jobHash: z.string().optional(),
  /** The rank of the Job's model, from `rankOf`; lower is better. */
  modelRank: z.number().optional(),
});
export type Deploy = z.infer<typeof deploySchema>;

const triesSchema = deploySchema.extend({
  /** The failed tries that count towards the limit. */
  failures: z.number(),
  /** Why the last try failed. */
  message: z.string().optional(),
  since: z.string().optional(),
});

export const migrationSchema = z.discriminatedUnion('state', [
  triesSchema.extend({ state: z.literal('Pending'), notBefore: z.string() }),
  triesSchema.extend({ state: z.literal('Running'), jobUID: z.string(), overtaken: z.boolean().optional() }),
  triesSchema.extend({ state: z.literal('Retrying'), notBefore: z.string() }),
  // `jobUID` is cleared once the failed Job has been deleted to make room for another release's.
  triesSchema.extend({ state: z.literal('Failed'), jobUID: z.string().optional() }),
]);
export type Migration = z.infer<typeof migrationSchema>;
type Tries = z.infer<typeof triesSchema>;

/** The final states, which are recorded in the history instead of `status.migrations`. */
export type Ended = Tries & ({ state: 'Succeeded' } | { state: 'Abandoned' } | { state: 'Skipped' });

export function hasEnded(migration: Migration | Ended): migration is Ended {
  return migration.state === 'Succeeded' || migration.state === 'Abandoned' || migration.state === 'Skipped';
}

export type MigrationEvent =
  /** `specReverted`: the spec is again that of the last migrated release, so a rollback is under way. */
  | { type: 'wanted'; deploy: Deploy; settleMs: number; specReverted: boolean }
  | { type: 'unwanted' }
  | { type: 'started'; deploy: Deploy; jobUID: string }
  | { type: 'succeeded'; specChanged: boolean }
  /** `tries` is how many of the `limit` tries this failure uses up. */
  | { type: 'failed'; message: string; tries: number; limit: number; delayMs: number }
  | { type: 'jobDeleted' }
  | { type: 'jobReplaced' }
  | { type: 'retry' }
  | { type: 'skip'; deploy: Deploy; by: string };

const MAX_DELAY_MS = 360_000;

const at = (ms: number): string => new Date(ms).toISOString();

function deployOf({ release, revisions, rollouts, rerun, jobHash, modelRank }: Deploy): Deploy {
  return { release, revisions, rollouts, rerun, jobHash, modelRank };
}

function triesOf(migration: Migration): Tries {
  return { ...deployOf(migration), failures: migration.failures, message: migration.message, since: migration.since };
}

function pending(deploy: Deploy, now: number, settleMs = 0): Migration {
  return { ...deployOf(deploy), state: 'Pending', failures: 0, since: at(now), notBefore: at(now + settleMs) };
}

/**
 * Detects an unseen rollback and redeploy, which together add two to a workload's rollout counter. A rise of one proves
 * nothing, since a controller counts a rollout a moment after it has begun.
 */
function wasRedeployed({ rollouts: before = {} }: Deploy, { rollouts: now = {} }: Deploy): boolean {
  return Object.entries(before).some(([workload, count]) => (now[workload] ?? count) >= count + 2);
}

function isNewDeploy(before: Deploy, now: Deploy, specReverted: boolean): boolean {
  const newRevision = now.revisions?.some((revision) => before.revisions?.includes(revision) === false);
  const betterModel = (now.modelRank ?? Infinity) < (before.modelRank ?? 0);
  const otherJob = betterModel || (before.jobHash ?? now.jobHash) !== now.jobHash;
  return before.rerun !== now.rerun || newRevision || wasRedeployed(before, now) || (otherJob && !specReverted);
}

type Of<Type> = Extract<MigrationEvent, { type: Type }>;

function onWanted(migration: Migration | undefined, event: Of<'wanted'>, now: number): Migration {
  const { deploy, settleMs, specReverted } = event;
  if (!migration) return pending(deploy, now, settleMs);
  if (migration.state === 'Running') {
    const left = Object.keys(migration.rollouts ?? {}).some((workload) => deploy.rollouts?.[workload] === undefined);
    return left || wasRedeployed(migration, deploy) ? { ...migration, overtaken: true } : migration;
  }
  if (isNewDeploy(migration, deploy, specReverted && migration.state === 'Failed'))
    return pending(deploy, now, settleMs);
  return migration.revisions ? migration : { ...migration, ...deploy };
}

function onFailed(migration: Tries, jobUID: string, event: Of<'failed'>, now: number): Migration {
  const tries = { ...migration, failures: migration.failures + event.tries, message: event.message };
  if (tries.failures >= event.limit) return { ...tries, state: 'Failed', jobUID };
  const delayMs = Math.min(event.delayMs * 2 ** (event.tries > 0 ? tries.failures - 1 : 0), MAX_DELAY_MS);
  return { ...tries, state: 'Retrying', notBefore: at(now + delayMs) };
}

/** A try during which a rollback happened may have used the other release's ConfigMaps, so its result is ignored. */
function onJobEnd(
  migration: Extract<Migration, { state: 'Running' }>,
  event: Of<'succeeded' | 'failed' | 'jobDeleted'>,
  now: number,
): Migration | Ended {
  const tries = triesOf(migration);
  if (migration.overtaken)
    return { ...tries, state: 'Abandoned', ...(event.type === 'failed' && { message: event.message }) };
  if (event.type === 'failed') return onFailed(tries, migration.jobUID, event, now);
  if (event.type === 'succeeded' && !event.specChanged) return { ...tries, state: 'Succeeded' };
  return { ...tries, state: 'Pending', notBefore: at(now) };
}

/** Undefined stands for a release that needs no migration. An event that means nothing in a state leaves it as it is. */
export function transition(
  migration: Migration | undefined,
  event: MigrationEvent,
  now: number,
): Migration | Ended | undefined {
  if (event.type === 'wanted') return onWanted(migration, event, now);
  if (event.type === 'skip')
    return {
      ...event.deploy,
      state: 'Skipped',
      failures: 0,
      message: `${event.by} asked to skip ${event.deploy.release}`,
    };
  if (event.type === 'started') {
    const tries = migration ? triesOf(migration) : { failures: 0, since: at(now) };
    return { ...tries, ...event.deploy, state: 'Running', jobUID: event.jobUID };
  }
  if (!migration) return undefined;
  switch (event.type) {
    case 'unwanted':
      return migration.state === 'Running'
        ? { ...migration, overtaken: true }
        : { ...triesOf(migration), state: 'Abandoned' };
    case 'retry':
      return pending(migration, now);
    case 'jobReplaced':
      return migration.state === 'Failed' ? { ...migration, jobUID: undefined } : migration;
    case 'jobDeleted':
    case 'succeeded':
    case 'failed':
      if (migration.state === 'Running') return onJobEnd(migration, event, now);
      // Deleting a failed Job is a way to retry.
      return migration.state === 'Failed' && event.type === 'jobDeleted' ? pending(migration, now) : migration;
  }
}
