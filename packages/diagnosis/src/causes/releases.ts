// What a workload's Migrators have to say when none of its pods is held.
import { MIGRATOR_TYPE, migratorSchema, postProgressOf, selectorOf, type Migrator } from '@podtender/migrations';
import { command, sentence, type Finding, type Sources } from '../finding.ts';
import type { Pod } from '../objects.ts';
import { seen } from '../reader.ts';
import { jobPodOf, logFrom } from './migrations.ts';

export async function migratorsSelecting(pods: Pod[], { reader }: Sources): Promise<Migrator[]> {
  const namespace = pods[0]?.metadata.namespace;
  if (namespace === undefined) return [];
  const keep = (migrator: Migrator): boolean => pods.some(({ metadata }) => selectorOf(migrator)(metadata.labels));
  return reader.list(MIGRATOR_TYPE, migratorSchema, { namespace, keep });
}

/** The last rollout, if its migration failed and it has been undone. */
export function failedRollouts(migrators: Migrator[]): string[] {
  return migrators.flatMap(({ metadata, status }) => {
    const [last] = status?.history ?? [];
    if (last?.result !== 'Failed' || status?.release === last.release) return [];
    return `${last.release} was rolled back after its migration (Migrator ${metadata.name}) failed at ${last.time ?? ''}: ${last.message ?? ''}`;
  });
}

const TAKES_ITS_TIME = /^(WaitingForDelay|Fencing|PostMigrationsRunning)$/;
const NEEDS_SOMEONE = /^(WaitingFor(Workloads|Approval)|PostMigrationsFailed|Error|CreateError)$/;

function nextFor(reason: string, { metadata: { namespace, name } }: Migrator): string[] {
  const run = (verb: string, ...flags: string[]): string =>
    command('podtender', 'migrations', verb, '-n', namespace, name, ...flags);
  if (reason === 'PostMigrationsFailed') return ['Mend the cause, then run it again:', run('retry', '--post')];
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
      // The message ends with a command, which an answer has apart and with the namespace.
      why: `Migrator ${name}: ${sentence(message.replace(/(\. Read its log.*)?: podtender migrations .*$/, ''))}`,
      next: nextFor(reason, migrator),
      final: failed,
      cause: failed ? 'post-step-failed' : 'post-step-waiting',
      concerns: 'podtender',
      // A delay, or the Job, may take as long as its author likes.
      since: TAKES_ITS_TIME.test(reason) ? undefined : lastTransitionTime,
      passing: !NEEDS_SOMEONE.test(reason),
      logOf: logFrom(jobPodOf({ job, jobPods })),
      involves: [uid],
    },
  ];
}
