// What a Migrator's status must remember of how its migration ended.
import { timestamp } from './conditions.ts';
import { amended, entryOf, isMigrated, isSame, recorded } from './history.ts';
import type { Run } from './job.ts';
import type { MigratorStatus } from './migrator.ts';
import { withAwaitedNames, withFencesByImage, withRenamedReleases } from './renaming.ts';
import type { Facts } from './scene.ts';
import { specHashOf, specIsFor, workOf } from './spec.ts';

function adopted(status: MigratorStatus, release: string, message: string, now: number): MigratorStatus {
  if (entryOf(status, release) && entryOf(status, release)?.result !== 'Failed') return status;
  return recorded(status, { release, result: 'Adopted', time: timestamp(now), message });
}

/** Releases that served before this one was migrated must never be run on its newer schema. */
function withForerunners(status: MigratorStatus, release: string, { members, now }: Facts): MigratorStatus {
  const first = members.find((member) => member.release === release)?.createdAt ?? 0;
  const serving = members.filter((member) => member.state !== 'waiting' && member.release !== release);
  const later = new Set(serving.filter(({ createdAt }) => createdAt > first).map((member) => member.release));
  return serving
    .filter((member) => !later.has(member.release) && !isMigrated(status, member.release))
    .reduce((sum, member) => adopted(sum, member.release, `It was serving when ${release} was migrated.`, now), status);
}

/** The Job did what the spec no longer says, and it is not too late: no pod of its release has started. */
export function ranWrongSpec({ release, specHash, rerun }: Run, { migrator, members }: Facts): boolean {
  if (rerun || specHash === undefined || specHash === specHashOf(workOf(migrator))) return false;
  const own = members.filter((member) => member.release === release);
  return specIsFor(migrator, release) && (own.length === 0 || own.some(({ state }) => state === 'waiting'));
}

/** A rerun is for a database that has lost its schema, so later releases that have been rolled back are not migrated any more. */
function withRerunOutcome(status: MigratorStatus, run: Run, { members, now }: Facts): MigratorStatus {
  const { rerun, history = [] } = status;
  const entry = entryOf(status, run.release);
  if (!rerun || rerun.id !== run.rerun || !entry) return status;
  if (run.phase === 'failed') return { ...status, rerun: { ...rerun, failure: run.detail ?? 'no cause is known' } };
  if (run.phase !== 'succeeded') return status;
  const kept = history.filter(
    (each, place) =>
      place >= history.indexOf(entry) ||
      each.post?.state === 'Running' ||
      members.some(({ release }) => release === each.release || isSame(status, release, each)),
  );
  // The post step is then taken afresh from the spec that has just run.
  const post = entry.post?.state === 'Waiting' && !entry.post.fence && !entry.post.jobUID ? undefined : entry.post;
  const success = { result: 'Succeeded', time: timestamp(now), jobUID: run.uid, specHash: run.specHash, post };
  const rest = { ...status, history: kept, rerun: undefined, lastSuccessfulMigration: entry.release };
  return amended(rest, [entry.release], { ...success, message: undefined });
}

function withRunOutcome(status: MigratorStatus, facts: Facts): MigratorStatus {
  const { run, now } = facts;
  if (run?.rerun) return withRerunOutcome(status, run, facts);
  if (!run || isMigrated(status, run.release) || entryOf(status, run.release)?.jobUID === run.uid) return status;
  const entry = { release: run.release, time: timestamp(now), jobUID: run.uid, specHash: run.specHash };
  if (run.phase === 'failed') return recorded(status, { ...entry, result: 'Failed', message: run.detail });
  if (run.phase !== 'succeeded' || ranWrongSpec(run, facts)) return status;
  const success = { ...entry, result: 'Succeeded', alsoKnownAs: run.alsoKnownAs };
  const migrated = recorded(withForerunners(status, run.release, facts), success);
  return { ...migrated, lastSuccessfulMigration: run.release, rerun: undefined };
}

export function withOutcome(facts: Facts): MigratorStatus {
  const { migrator, now } = facts;
  let status: MigratorStatus = { ...migrator.status };
  if (status.lastSuccessfulMigration) {
    status = adopted(status, status.lastSuccessfulMigration, 'It was found in lastSuccessfulMigration.', now);
  }
  const changes = [withRenamedReleases, withFencesByImage, withRunOutcome, withAwaitedNames];
  return changes.reduce((sum, change) => change(sum, facts), status);
}
