import * as z from 'zod';

export const MIGRATORS = 'migrators.migrations.coderanger.net';

export const MIGRATION_EVENT_KINDS = [
  ...(['started', 'succeeded', 'failed', 'replaced', 'retried', 'skipped', 'refused'] as const),
  ...(['invalid', 'create-failed', 'unheld', 'history-pruned', 'stranded', 'spec-changed'] as const),
  ...(['post-started', 'post-succeeded', 'post-failed', 'post-superseded', 'approved'] as const),
  ...(['fenced', 'unfenced', 'held', 'allowed'] as const),
  ...(['try-failed', 'pod-replaced'] as const),
] as const;

/** What events of the topic `migration` add to `data`. */
export const migrationEventDataSchema = z.looseObject({
  release: z.string().optional(),
  job: z.string().optional(),
  by: z.string().optional().describe('Who made the request, as reported by the client.'),
});
export type MigrationEventData = z.infer<typeof migrationEventDataSchema>;
