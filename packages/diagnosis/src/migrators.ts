import { mayStart, planFor, progressOf, sceneOf, type Migrator } from '@podtender/migrations';
import { releaseCauses } from './causes/migrations.ts';
import { failedRollouts, postStepCauses } from './causes/releases.ts';
import { finalizerCauses } from './causes/terminating.ts';
import { explanation, type Explanation } from './explanation.ts';
import { sentence, type Finding, type Sources } from './finding.ts';
import { metadataSchema } from './objects.ts';
import { seen } from './reader.ts';

/** From the API server or the bus. */
export function migratorLooksWell({ metadata, status }: Migrator): boolean {
  return (
    !metadata.deletionTimestamp &&
    !status?.conditions?.some(({ type, status }) => type.endsWith('MigrationsReady') && status === 'False')
  );
}

async function migrationHolds(migrator: Migrator, sources: Sources): Promise<{ findings: Finding[]; state: string }> {
  const { namespace, name } = migrator.metadata;
  const situation = seen(await sources.reader.migration(namespace, name));
  if (!situation) return { findings: [], state: progressOf(migrator)?.message ?? 'it has no status yet' };
  const { members, status } = sceneOf(situation, sources.now);
  const { reason, message, release } = planFor(situation, sources.now).progress;
  const waiting = members.filter((member) => member.state === 'waiting' && !mayStart(status, member.release));
  const usual = { concerns: 'podtender' as const, since: progressOf(migrator)?.lastTransitionTime };
  if (reason === 'Error' && waiting.length === 0)
    return {
      findings: [{ ...usual, cause: 'migration-blocked', why: sentence(message), next: ['Mend that in its spec.'] }],
      state: message,
    };
  const open =
    release && !mayStart(status, release) && members.some((member) => member.release === release) ? [release] : [];
  const findings = await Promise.all(
    [...new Set([...open, ...waiting.map((member) => member.release)])].map(async (each) => {
      const pods = waiting.flatMap((member) => (member.release === each ? member.pod.metadata.name : []));
      return (await releaseCauses(situation, each, sources)).map((found) => ({ ...usual, ...found, pods }));
    }),
  );
  return { findings: findings.flat(), state: message };
}

/** In a list, the pods that wait for a migration speak for themselves, and `withPods` is false. */
export async function explainMigrator(
  migrator: Migrator,
  sources: Sources,
  { withPods = true } = {},
): Promise<Explanation> {
  const metadata = metadataSchema.parse(migrator.metadata);
  const asks = withPods || progressOf(migrator)?.reason === 'Error';
  const { findings: own, state } = asks ? await migrationHolds(migrator, sources) : { findings: [], state: '' };
  const findings = [
    ...(await finalizerCauses('migrator', metadata, sources)),
    ...own.filter(({ pods }) => withPods || !pods?.length),
    ...(await postStepCauses(migrator, sources)),
  ];
  const told = state.includes('rolled back') ? [state] : [state, ...failedRollouts([migrator])];
  return explanation('migrator', metadata, { findings, state: told.join('. ') }, sources.now);
}
