import type { ObjectReference } from '@podtender/kube';
import { MIGRATOR_TYPE, type Migrator, type Notice } from '@podtender/migrations';
import type { ServiceEvent } from '@podtender/runtime';

const EVENTS: Record<Notice['what'], [reason: string, severity: 'Normal' | 'Warning']> = {
  started: ['MigrationsStarted', 'Normal'],
  succeeded: ['MigrationsSucceeded', 'Normal'],
  failed: ['MigrationsFailed', 'Warning'],
  'try-failed': ['MigrationTryFailed', 'Warning'],
  'pod-replaced': ['PodReplaced', 'Normal'],
  replaced: ['StaleJob', 'Normal'],
  retried: ['MigrationsRetried', 'Normal'],
  skipped: ['MigrationsSkipped', 'Warning'],
  refused: ['RequestRefused', 'Warning'],
  invalid: ['InvalidMigrator', 'Warning'],
  'create-failed': ['CreateError', 'Warning'],
  unheld: ['StartedWithoutWaiter', 'Warning'],
  'history-pruned': ['HistoryPruned', 'Warning'],
  stranded: ['NoSuchMigrator', 'Warning'],
  'spec-changed': ['SpecChangedAfterMigration', 'Warning'],
  'post-started': ['PostMigrationsStarted', 'Normal'],
  'post-succeeded': ['PostMigrationsSucceeded', 'Normal'],
  'post-failed': ['PostMigrationsFailed', 'Warning'],
  'post-superseded': ['PostMigrationsSuperseded', 'Normal'],
  approved: ['PostMigrationsApproved', 'Normal'],
  fenced: ['ReleasesFenced', 'Normal'],
  unfenced: ['FenceLifted', 'Normal'],
  held: ['FencedPodHeld', 'Warning'],
  allowed: ['FencedReleaseAllowed', 'Warning'],
};

export function eventsFor(regarding: ObjectReference, notices: Notice[]): ServiceEvent[] {
  return notices.map((notice) => {
    const [reason, severity] = EVENTS[notice.what];
    return { ...notice, regarding, topic: 'migration', reason, severity };
  });
}

export function referenceTo({ metadata: { namespace, name, uid } }: Migrator): ObjectReference {
  return { apiVersion: MIGRATOR_TYPE.apiVersion, kind: 'Migrator', namespace, name, uid };
}
