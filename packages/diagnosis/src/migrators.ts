import { contextOf, mayStart, planFor, progressOf, type Migrator } from '@podtender/migrations';
import { releaseCauses } from './causes/migrations.ts';
import { failedRollouts, postStepCauses, replacingPods } from './causes/releases.ts';
import { finalizerCauses } from './causes/terminating.ts';
import { explanation, type Explanation } from './explanation.ts';
import { sentence, type Finding, type Sources } from './finding.ts';
import { metadataSchema } from './objects.ts';
import { seen } from './reader.ts';

/** Works on a Migrator from the API server or the bus. */
export function migratorLooksHealthy({ metadata, status }: Migrator): boolean {
  return (
    !metadata.deletionTimestamp &&
    !status.conditions?.some(({ type, status }) => type.endsWith('MigrationsReady') && status === 'False')
  );
}

async function migrationHolds(migrator: Migrator, sources: Sources): Promise<{ findings: Finding[]; state: string }> {
  const { namespace, name } = migrator.metadata;
  const snapshot = seen(await sources.reader.migration(namespace, name));
  if (!snapshot) return { findings: [], state: progressOf(migrator)?.message ?? 'it has no status yet' };
  const { selected, wanted, status } = contextOf(snapshot, sources.now);
  const { reason, message } = planFor(snapshot, sources.now).progress;
  const waiting = selected.filter((pod) => pod.state === 'waiting' && !mayStart(status, pod.release, pod.revision));
  const usual = { concerns: 'podtender' as const, since: progressOf(migrator)?.lastTransitionTime };
  if (reason === 'Error' && waiting.length === 0)
    return {
      findings: [{ ...usual, cause: 'migration-blocked', why: sentence(message), next: ['Fix that in its spec.'] }],
      state: message,
    };
  // migrations-operator looks only at pods, not at templates.
  const asking = wanted.filter(({ pod }) => pod ?? migrator.crd !== 'no-history');
  const open = asking.flatMap(({ release, revision }) => (mayStart(status, release, ...revision) ? [] : release));
  const findings = await Promise.all(
    [...new Set([...open, ...waiting.map((pod) => pod.release)])].map(async (each) => {
      const pods = waiting.flatMap((pod) => (pod.release === each ? pod.pod.metadata.name : []));
      return (await releaseCauses(snapshot, each, sources)).map((found) => ({ ...usual, ...found, pods }));
    }),
  );
  return { findings: [...findings.flat(), ...replacingPods(migrator)], state: message };
}

/** In a list, pods that wait for a migration have their own entries, and `withPods` is false. */
export async function explainMigrator(
  migrator: Migrator,
  sources: Sources,
  { withPods = true } = {},
): Promise<Explanation> {
  const metadata = metadataSchema.parse(migrator.metadata);
  const asks = withPods || progressOf(migrator)?.status === 'False' || sources.podtender.installed === false;
  const { findings: own, state } = asks ? await migrationHolds(migrator, sources) : { findings: [], state: '' };
  const findings = [
    ...(await finalizerCauses('migrator', metadata, sources)),
    ...own.filter(({ pods }) => withPods || !pods?.length),
    ...(await postStepCauses(migrator, sources)),
  ];
  const told = /rolled back|not wanted/.test(state) ? [state] : [state, ...failedRollouts([migrator])];
  const idle =
    withPods &&
    findings.length === 0 &&
    migrator.crd !== 'no-history' &&
    (await sources.podtender.whyIdle('migration-runner', migrator.metadata.namespace));
  if (idle)
    told.push(`Nothing runs this Migrator, so the next deploy will not be migrated: ${idle.replace(/\.$/, '')}`);
  return explanation('migrator', metadata, { findings, state: told.join('. ') }, sources.now);
}
