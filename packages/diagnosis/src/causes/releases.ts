// Findings from a workload's Migrators when none of its pods is held.
import { MIGRATORS } from '@podtender/contracts';
import { unless } from '@podtender/kube';
import {
  contextOf,
  mayStart,
  MIGRATOR_TYPE,
  migratorSchema,
  postProgressOf,
  progressOf,
  selectorOf,
  type Migrator,
} from '@podtender/migrations';
import { command, sentence, type Finding, type Sources } from '../finding.ts';
import type { Pod, Workload } from '../objects.ts';
import { seen } from '../reader.ts';
import { jobPodOf, logFrom, releaseCauses } from './migrations.ts';

/**
 * The Migrators that select the workload's template or any of these pods. A 403 is not reported as a gap if the cluster
 * has no Migrator CRD.
 */
export async function migratorsOf({ metadata, spec }: Workload, pods: Pod[], { reader }: Sources): Promise<Migrator[]> {
  const labels = [spec.template?.metadata?.labels, ...pods.map((pod) => pod.metadata.labels)];
  const keep = (migrator: Migrator): boolean => labels.some(selectorOf(migrator));
  const listing = { namespace: metadata.namespace, keep };
  const found = await unless(reader.list(MIGRATOR_TYPE, migratorSchema, listing), 403);
  return (
    found ?? ((await reader.typeOf(MIGRATORS)) ? reader.listIfAllowed(MIGRATOR_TYPE, migratorSchema, listing) : [])
  );
}

export function replacingPods(migrator: Migrator): Finding[] {
  const { reason, message = '', lastTransitionTime: since } = progressOf(migrator) ?? {};
  if (reason !== 'ReplacingPods') return [];
  const { namespace, name, uid } = migrator.metadata;
  const next = [
    'If this lasts, see whether a budget or a new pod holds it up:',
    command('kubectl', 'get', 'pdb,pods', '-n', namespace),
  ];
  const why = `Migrator ${name}: ${sentence(message)}`;
  return [
    { cause: 'migration-replacing-pods', concerns: 'podtender', why, next, since, passing: true, involves: [uid] },
  ];
}

/** The migration that a workload's template waits for, while its old pods serve or its new ones have started unheld. */
export async function templateCauses({ metadata }: Workload, migrator: Migrator, sources: Sources): Promise<Finding[]> {
  // migrations-operator looks only at pods, not at templates.
  if (migrator.crd === 'no-history') return [];
  const snapshot = seen(await sources.reader.migration(migrator.metadata.namespace, migrator.metadata.name));
  const context = snapshot && contextOf(snapshot, sources.now);
  const want = context?.wanted.find(({ workload }) => workload?.metadata.uid === metadata.uid);
  if (!snapshot || !want) return [];
  if (mayStart(snapshot.migrator.status, want.release, ...want.revision)) return replacingPods(snapshot.migrator);
  // The runner is about to record that the release may start.
  if (context && mayStart(context.status, want.release, ...want.revision)) return [];
  const { status, lastTransitionTime } = progressOf(snapshot.migrator) ?? {};
  const made = want.workload?.current && new Date(want.workload.current.createdAt).toISOString();
  const since = status === 'False' ? lastTransitionTime : made;
  return (await releaseCauses(snapshot, want.release, sources)).map((found) => ({
    concerns: 'podtender',
    since,
    ...found,
  }));
}

/** The last rollout, if its migration failed and it has been undone. */
export function failedRollouts(migrators: Migrator[]): string[] {
  return migrators.flatMap(({ metadata, status }) => {
    const [last] = status.history ?? [];
    if (last?.lastFailure && !status.migrations?.length)
      return `A later deploy of ${last.release} was rolled back after its migration (Migrator ${metadata.name}) failed at ${last.lastFailure.time}: ${last.lastFailure.message}`;
    if (last?.result !== 'Failed' || status.release === last.release) return [];
    return `${last.release} was rolled back after its migration (Migrator ${metadata.name}) failed at ${last.time ?? ''}: ${last.message ?? ''}`;
  });
}

const TAKES_ITS_TIME = /^(WaitingForDelay|Fencing|PostMigrationsRunning)$/;
const NEEDS_SOMEONE = /^(WaitingFor(Workloads|Approval)|PostMigrationsFailed|Error|CreateError)$/;

function nextFor(reason: string, { metadata: { namespace, name } }: Migrator): string[] {
  const run = (verb: string, ...flags: string[]): string =>
    command('podtender', 'migrations', verb, '-n', namespace, name, ...flags);
  if (reason === 'PostMigrationsFailed') return ['Fix the cause, then run it again:', run('retry', '--post')];
  if (reason === 'WaitingForRollout')
    return ['To see what holds the rollout:', command('podtender', 'explain', '-n', namespace)];
  return reason === 'WaitingForApproval' ? ['To let it run:', run('approve')] : [];
}

export async function postStepCauses(migrator: Migrator, { reader }: Sources): Promise<Finding[]> {
  const { namespace, name, uid } = migrator.metadata;
  const { status, reason = '', message = '', lastTransitionTime } = postProgressOf(migrator) ?? {};
  if (status !== 'False' || reason === 'WaitingForMigration') return [];
  const failed = reason === 'PostMigrationsFailed';
  const situation = failed ? await reader.migration(namespace, name) : undefined;
  const { postJob: job, postJobPods: jobPods = [] } = seen(situation) ?? {};
  return [
    {
      // Strip the command at the end of the message; `next` gives it separately, with the namespace.
      why: `Migrator ${name}: ${sentence(message.replace(/(\. Read its log.*)?: podtender migrations .*$/, ''))}`,
      next: nextFor(reason, migrator),
      final: failed,
      cause: failed ? 'post-step-failed' : 'post-step-waiting',
      concerns: 'podtender',
      // A delay, or the Job, may take any time.
      since: TAKES_ITS_TIME.test(reason) ? undefined : lastTransitionTime,
      passing: !NEEDS_SOMEONE.test(reason),
      logOf: logFrom(jobPodOf({ job, jobPods })),
      involves: [uid],
    },
  ];
}
