// Reads every stored form of a Migrator's status into today's. No other file knows that there are several.
//
//   migrations-operator: `lastSuccessfulMigration` and conditions alone.
//   Formats 1 and 2: a history, in which a Failed entry (or `rerun.failure`) is also the state of that migration.
//   Format 3: the states are in `migrations`, which is always written.
import * as z from 'zod';
import type { Migration } from '../pre/state.ts';
import { entryOf, recorded } from '../releases/history.ts';
import {
  metadataSchema,
  specSchema,
  statusSchema,
  type Migrator,
  type MigratorStatus,
  type RunRecord,
} from './migrator.ts';

const storedStatusSchema = statusSchema.extend({
  /** Reveals an outdated CRD: the current CRD defaults this field, and an older one drops it. */
  schemaVersion: z.number().optional(),
  rerun: z.object({ id: z.string(), release: z.string(), failure: z.string().optional() }).optional(),
});
type StoredStatus = z.infer<typeof storedStatusSchema>;

/** Only the latest failure can still have its Job. */
function failuresIn({ history = [], rerun }: StoredStatus): Migration[] {
  const failed = history.flatMap(({ release, result, message, jobUID }, place): Migration | [] =>
    result === 'Failed' ? { release, state: 'Failed', failures: 1, message, jobUID: place ? undefined : jobUID } : [],
  );
  if (!rerun?.failure) return failed;
  return [...failed, { release: rerun.release, rerun: rerun.id, state: 'Failed', failures: 1, message: rerun.failure }];
}

/** Builds `runs` for a status stored without it, whose history has only the end of each release's last run. */
function runsIn({ history = [] }: StoredStatus): RunRecord[] {
  const ran = /^(Succeeded|Failed|Skipped)$/;
  return history.flatMap(({ release, result, time, message, jobUID, partOf, post }) => {
    const after = post && ran.test(post.state) && { result: post.state, endedAt: post.time, jobUID: post.jobUID };
    return [
      ...(after ? [{ step: 'post', release, ...after }] : []),
      ...(ran.test(result) && !partOf ? [{ step: 'migration', release, result, endedAt: time, message, jobUID }] : []),
    ];
  });
}

function withLastSuccess(status: MigratorStatus): MigratorStatus {
  const release = status.lastSuccessfulMigration;
  if (!release || !/^(Failed|Abandoned)$/.test(entryOf(status, release)?.result ?? 'Failed')) return status;
  return recorded(status, { release, result: 'Adopted', message: 'It was found in lastSuccessfulMigration.' });
}

function crdOf({ schemaVersion, observedGeneration }: StoredStatus): Migrator['crd'] {
  // Every CRD of podtender's gives `observedGeneration` a default.
  if (observedGeneration === undefined) return 'no-history';
  return schemaVersion === undefined ? 'outdated' : 'current';
}

/** Parses a Migrator from the API server, or its trimmed copy from the bus. */
export const migratorSchema = z
  .object({ metadata: metadataSchema, spec: specSchema.optional(), status: storedStatusSchema.default({}) })
  .transform(({ metadata, spec, status: stored }): Migrator => {
    const { schemaVersion: _, rerun, ...rest } = stored;
    const status = withLastSuccess({
      ...rest,
      migrations: stored.migrations ?? failuresIn(stored),
      runs: stored.runs ?? runsIn(stored),
      rerun: rerun && { id: rerun.id, release: rerun.release },
    });
    return { metadata, spec, status, crd: crdOf(stored), storedStatus: { ...rest, ...(rerun && { rerun }) } };
  });
