// What a workload's Migrators have to say when none of its pods is held.
import { unless } from '@podtender/kube';
import { listMigrators, postProgressOf, selectorOf, type Migrator } from '@podtender/migrations';
import { UNSEEN } from '../cluster-reader.ts';
import { sentence, type Finding, type Sources } from '../finding.ts';
import type { Pod } from '../objects.ts';
import { jobPodOf, logFrom } from './migrations.ts';

export async function migratorsSelecting(pods: Pod[], { reader }: Sources): Promise<Migrator[]> {
  const namespace = pods[0]?.metadata.namespace;
  if (namespace === undefined) return [];
  // Most workloads have no Migrator, so one who may not read them is not told so.
  const all = await reader.attempt('migrators', () =>
    unless(listMigrators(reader.kube, [namespace], reader.signal), 403),
  );
  if (all === UNSEEN || !all) return [];
  return all.filter((migrator) => pods.some(({ metadata }) => selectorOf(migrator)(metadata.labels)));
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

/** The condition's message ends with its remedy, which an answer has apart and with the namespace. */
function whyAndNext(message: string, { metadata: { namespace, name } }: Migrator): Pick<Finding, 'why' | 'next'> {
  const remedy = /^(.*?)(?::|\. Read its log.*:) podtender migrations (approve|retry) \S+( --post)?$/;
  const [, why = message, verb, flag = ''] = remedy.exec(message) ?? [];
  const command = verb ? `podtender migrations ${verb}` : 'kubectl describe migrator';
  return { why: `Migrator ${name}: ${sentence(why)}`, next: [`${command} -n ${namespace} ${name}${flag}`] };
}

export async function postStepCauses(migrator: Migrator, { reader }: Sources): Promise<Finding[]> {
  const { namespace, name, uid } = migrator.metadata;
  const { status, reason = '', message = '', lastTransitionTime } = postProgressOf(migrator) ?? {};
  if (status !== 'False' || reason === 'WaitingForMigration') return [];
  const failed = reason === 'PostMigrationsFailed';
  const situation = failed ? await reader.migration(namespace, name) : undefined;
  const { postJob: job, postJobPods: jobPods = [] } = situation && situation !== UNSEEN ? situation : {};
  return [
    {
      ...whyAndNext(message, migrator),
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
