// Reads Migrators and their backups from the API server.
import type { ObjectName } from '@podtender/contracts';
import { isApiError, pathOf, type KubeReads } from '@podtender/kube';
import { CONTROLLER_REVISIONS } from '../releases/workloads.ts';
import { backupName, backupSchema, type Backup } from './backup.ts';
import { migratorSchema } from './formats.ts';
import { MIGRATOR_TYPE, type Migrator } from './migrator.ts';

/** In these namespaces, or in all if none is named. A cluster without the CRD has none. */
export async function listMigrators(kube: KubeReads, namespaces: string[], signal: AbortSignal): Promise<Migrator[]> {
  const lists = (namespaces.length > 0 ? namespaces : [undefined]).map((namespace) =>
    kube.list({ path: pathOf(MIGRATOR_TYPE, namespace) }, (item) => migratorSchema.safeParse(item).data, signal),
  );
  try {
    return (await Promise.all(lists)).flat();
  } catch (error) {
    if (isApiError(error, 404)) return [];
    throw error;
  }
}

export function getMigrator(
  kube: KubeReads,
  { namespace, name }: ObjectName,
  signal?: AbortSignal,
): Promise<Migrator | undefined> {
  return kube.get(pathOf(MIGRATOR_TYPE, namespace, name), migratorSchema, signal);
}

export function getBackup(
  kube: KubeReads,
  { namespace, name }: ObjectName,
  signal: AbortSignal,
): Promise<Backup | undefined> {
  return kube.get(pathOf(CONTROLLER_REVISIONS, namespace, backupName(name)), backupSchema, signal);
}
