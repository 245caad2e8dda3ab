// A copy of the history that outlasts the Migrator. It is a ControllerRevision, which the selected workloads own too, so
// Kubernetes deletes it with the last of them. A ConfigMap would need the permission to read every ConfigMap.
import { objectMetaSchema } from '@podtender/contracts';
import * as z from 'zod';
import type { Owner } from '../releases/workloads.ts';
import { MIGRATOR_TYPE, selectorTextOf, statusSchema, type Migrator, type MigratorStatus } from './migrator.ts';
import { labelValue } from './names.ts';

/** An annotation, since a ControllerRevision's data cannot be changed. */
const HISTORY = 'podtender.io/history';

const contentSchema = z.object({ migratorUID: z.string(), selector: z.string().optional(), status: statusSchema });

function parseContent(text = ''): z.infer<typeof contentSchema> | undefined {
  try {
    return contentSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export const backupSchema = z
  .object({ metadata: objectMetaSchema })
  .transform(({ metadata }) => ({ metadata, content: parseContent(metadata.annotations?.[HISTORY]) }));
export type Backup = z.infer<typeof backupSchema>;

export function backupName(migrator: string): string {
  return `${labelValue(migrator)}-migration-history`;
}

function lasting(status: MigratorStatus): MigratorStatus {
  const { history, runs, exclusive, lastSuccessfulMigration, releaseLabel, lastRequest } = status;
  return { history, runs, exclusive, lastSuccessfulMigration, releaseLabel, lastRequest };
}

/** The status fields that the runner needs and an older CRD may drop. */
function workInProgress({ migrations, lastJobUID, rerun, lastRequest }: MigratorStatus): MigratorStatus {
  return { migrations, lastJobUID, rerun, lastRequest };
}

/**
 * Restores lost status from the backup. An earlier Migrator's backup is used only if one of `owners`, the selected
 * workloads, owns it; otherwise it is left over from an uninstall.
 */
export function withBackup(migrator: Migrator, backup: Backup | undefined, owners: Owner[]): Migrator {
  if (!backup?.content) return migrator;
  const { migratorUID, status } = backup.content;
  const adding = (more: MigratorStatus): Migrator => ({ ...migrator, status: { ...migrator.status, ...more } });
  if (migratorUID === migrator.metadata.uid)
    return migrator.crd !== 'current' && status.migrations ? adding(workInProgress(status)) : migrator;
  const isOwned = backup.metadata.ownerReferences?.some(({ uid }) => owners.some((owner) => owner.uid === uid));
  return isOwned && !migrator.status.history?.length ? adding(lasting(status)) : migrator;
}

/** Undefined when the present copy is up to date. */
export function backupManifest(
  migrator: Migrator,
  status: MigratorStatus,
  owners: Owner[],
  present: Backup | undefined,
): object | undefined {
  const { name, namespace, uid } = migrator.metadata;
  const content = JSON.stringify({
    migratorUID: uid,
    selector: selectorTextOf(migrator),
    status: statusSchema.parse({ ...lasting(status), ...(migrator.crd !== 'current' && workInProgress(status)) }),
  });
  const ownerReferences = [{ apiVersion: MIGRATOR_TYPE.apiVersion, kind: 'Migrator', name, uid }, ...owners];
  const uids = (references: { uid: string }[] = []): string => String(references.map((each) => each.uid).sort());
  const { annotations, resourceVersion, ownerReferences: before } = present?.metadata ?? {};
  if (annotations?.[HISTORY] === content && uids(before) === uids(ownerReferences)) return undefined;
  return {
    apiVersion: 'apps/v1',
    kind: 'ControllerRevision',
    metadata: {
      name: backupName(name),
      namespace,
      resourceVersion,
      labels: { 'app.kubernetes.io/managed-by': 'podtender' },
      annotations: { [HISTORY]: content },
      ownerReferences,
    },
    data: {},
    revision: 1,
  };
}
