// What the condition MigrationsReady says in each state.
import { whyFenced } from '../admission/start.ts';
import type { Progress } from '../api/conditions.ts';
import type { MigratorStatus } from '../api/migrator.ts';
import { jobName } from '../api/names.ts';
import { specHashOf, specIsFor, workOf } from '../api/spec.ts';
import { timestamp } from '../api/time.ts';
import type { Context } from '../context.ts';
import { adviceIfForeign, hasInitContainer } from '../job/model.ts';
import { describe, type Run } from '../job/run.ts';
import { entryOf, fencedBy, isMigrated, latestOf } from '../releases/history.ts';
import { workloadOf } from '../releases/pods.ts';
import { migrationOf } from './observe.ts';
import type { Migration } from './state.ts';

const joined = (parts: (string | false | undefined)[], separator = '. '): string =>
  parts.filter(Boolean).join(separator);

/** The release that is wanted now, or the newest of several. */
export function currentRelease({ wanted, status }: Context): string | undefined {
  return (wanted.findLast(({ release }) => isMigrated(status, release)) ?? wanted.at(-1))?.release;
}

/** The latest release, if it is the one that is wanted and the spec is no longer the one that migrated it. */
function migratedWithOtherSpec(context: Context): string | undefined {
  const { migrator, status, due } = context;
  const { release = '', specHash } = latestOf(status) ?? {};
  const isCurrent = due.length === 0 && currentRelease(context) === release && specIsFor(migrator, release);
  return isCurrent && specHash !== undefined && specHash !== specHashOf(workOf(migrator)) ? release : undefined;
}

/** When the deploy counts as settled. A spec change gets that time too before a warning, as templates may follow it. */
export function settlingOf(context: Context): MigratorStatus['settling'] {
  const { migrator, status, now, settleMs } = context;
  const until = status.migrations?.find((migration) => migration.state === 'Pending')?.notBefore;
  if (until !== undefined) return { until };
  if (migratedWithOtherSpec(context) === undefined) return undefined;
  const key = specHashOf(workOf(migrator));
  return status.settling?.key === key ? status.settling : { key, until: new Date(now + settleMs).toISOString() };
}

/** The warning for a change of the spec that came after the pods were let go. */
export function lateChange(context: Context): { release: string; message: string } | undefined {
  const release = migratedWithOtherSpec(context);
  if (release === undefined || Date.parse(context.status.settling?.until ?? '') > context.now) return undefined;
  const command = `podtender migrations rerun ${context.migrator.metadata.name}`;
  return {
    release,
    message: `The spec has changed since ${release} was migrated; if the change is meant for it, run: ${command}`,
  };
}

export function starting(release: string, { migrator }: Context): Progress {
  const message = `The Job ${jobName(migrator.metadata.name)} is running for ${release}`;
  return { reason: 'MigrationsRunning', release, message };
}

function triesSoFar({ failures, message }: Migration, { options }: Context): string | undefined {
  if (message === undefined) return undefined;
  const counted = `${failures} of its ${options.backoffLimit + 1} tries failed, the last with`;
  return `${failures > 0 ? counted : 'a try that does not count failed with'} ${message}`;
}

export function retrying(migration: Extract<Migration, { state: 'Retrying' }>, context: Context): string {
  const { release, notBefore } = migration;
  const { namespace, name } = context.migrator.metadata;
  const next = `The Job ${jobName(name)} runs again for ${release} at ${timestamp(Date.parse(notBefore))}`;
  const log = `its log: kubectl logs -n ${namespace} job/${jobName(name)}`;
  return joined([next, triesSoFar(migration, context), log, adviceIfForeign(release, context)], '; ');
}

function remarksOnSpec({ release }: Run, { migrator, selected }: Context): (string | false | undefined)[] {
  const { command, args, image, job } = migrator.spec ?? {};
  const own = selected.filter((pod) => pod.release === release);
  const unknown = job?.skipInitContainers?.find((name) => !own.some(({ pod }) => hasInitContainer(pod, name)));
  return [
    unknown && own.length > 0 && `spec.job.skipInitContainers names ${unknown}, which its pods do not have`,
    !command && !args && !image && "the spec has no command, so it runs the application's own",
  ];
}

export function running(run: Run, context: Context): Progress {
  const { migrator, status, due } = context;
  const migration = migrationOf(status, run.release);
  const next = due.find(({ release }) => release !== run.release)?.release;
  const tries = migration && triesSoFar(migration, context);
  const isOvertaken = migration?.state === 'Running' && migration.overtaken;
  const how = describe(run, `podtender migrations retry ${migrator.metadata.name}`, ` is running for ${run.release}`);
  const remarks = [
    tries,
    isOvertaken && 'the deploy has changed since it began, so its result will not count',
    status.exclusive && 'it is exclusive, so no pod starts until it has ended',
    ...remarksOnSpec(run, context),
    tries && adviceIfForeign(run.release, context),
    next && `${next} is next`,
  ];
  return { reason: 'MigrationsRunning', release: run.release, message: joined([`The Job ${how}`, ...remarks], '; ') };
}

export function failureOf(release: string, context: Context): Progress {
  const { migrator, status } = context;
  const { name } = migrator.metadata;
  const detail = migrationOf(status, release)?.message ?? entryOf(status, release)?.message;
  const foreign = adviceIfForeign(release, context);
  const remedy = `${foreign ? `${foreign}. Otherwise read` : 'Read'} its log, fix the cause, then run: podtender migrations retry ${name}`;
  const down = status.exclusive && 'It is exclusive, so no pod runs until it succeeds or is rolled back';
  const message = joined([`The Job ${jobName(name)} failed for ${release}: ${detail ?? ''}`, down, remedy]);
  return { reason: 'MigrationsFailed', release, message, stalled: true };
}

/** What went wrong with a deploy that is no longer wanted. */
function pastFailure({ status, wanted, run }: Context): (string | false | undefined)[] {
  const [newest] = status.history ?? [];
  const latest = latestOf(status);
  const isGone = newest?.result === 'Failed' && !wanted.some(({ release }) => release === newest.release);
  return [
    isGone && `${newest.release} was rolled back after its migration failed: ${newest.message ?? ''}`,
    latest?.lastFailure &&
      `A later run for ${latest.release} failed, and is not wanted any more: ${latest.lastFailure.message}`,
    run?.phase === 'running' &&
      `The Job ${run.name} still runs for ${run.release}, which is not wanted any more; it is left to end`,
  ];
}

/** The message about a pod that is held for a release which gets no Job. */
function leftOver(context: Context): string | undefined {
  const { selected, status, workloads } = context;
  const { pod, release } =
    selected.findLast(
      (each) =>
        each.state === 'waiting' &&
        !isMigrated(status, each.release) &&
        !workloads.some(({ name }) => name === workloadOf(each.pod)),
    ) ?? {};
  if (!pod || !release) return undefined;
  if (!entryOf(status, release)?.rolledBack) return failureOf(release, context).message;
  return `The pod ${pod.metadata.name} stays held, since ${release} was rolled back; delete it, or its Job`;
}

function migrated(release: string, context: Context): Progress {
  const { status } = context;
  const { result, release: recordedAs } = entryOf(status, release) ?? {};
  const isLast = result === 'Succeeded' && recordedAs === status.lastSuccessfulMigration;
  const how = `${release} ${isLast ? 'is migrated' : result === 'Skipped' ? 'was skipped' : 'was migrated earlier'}`;
  const left = status.podsToReplace?.length;
  if (left) {
    const pods = left === 1 ? '1 pod that started before that is' : `${left} pods that started before that are`;
    const message = `${how}. ${pods} being replaced, one at a time, as far as a PodDisruptionBudget allows`;
    return { reason: 'ReplacingPods', release, message };
  }
  const message = joined([how, ...pastFailure(context), leftOver(context), lateChange(context)?.message]);
  return { reason: isLast ? 'MigrationsSucceeded' : 'MigrationsUpToDate', release, message };
}

/** The progress to report when nothing is due, or the Migrator is invalid. */
export function atRest(context: Context): Progress {
  const { migrator, status, wanted, due, options, selected } = context;
  const release =
    due[0]?.release ?? currentRelease(context) ?? selected.findLast((pod) => isMigrated(status, pod.release))?.release;
  if (options.problems.length > 0)
    return {
      reason: 'Error',
      release,
      message: `The Migrator is invalid: ${options.problems.join('; ')}`,
      stalled: true,
    };
  if (status.exclusive) {
    const message = `No pod starts until the exclusive Job of ${status.exclusive.release} and its pod are gone`;
    return { reason: 'StaleJob', release, message };
  }
  const fenced = wanted.findLast((want) => fencedBy(status, want.release))?.release;
  if (fenced) {
    const message = `Pods of ${fenced} are held: ${whyFenced(migrator, fenced)}`;
    return { reason: 'ReleaseFenced', release: fenced, message, stalled: true };
  }
  if (release !== undefined && isMigrated(status, release)) return migrated(release, context);
  return { reason: 'Unknown', release, message: leftOver(context) ?? 'No pod or workload matches spec.selector' };
}
