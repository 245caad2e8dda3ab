// With no runner, a Migrator's status may be stale. Checking a Migrator costs several lists, so the list of pods that a
// search reads anyway is used to pick the Migrators that need checking.
import { hasEnded, stringMapInPlace } from '@podtender/contracts';
import { Catalog, startsAtOnce, type Migrator } from '@podtender/migrations';
import * as z from 'zod';

const labelledSchema = z.object({ metadata: z.object({ namespace: z.string(), labels: stringMapInPlace.optional() }) });

/** Only what names a pod's release, which is far cheaper than the whole schema. */
const outlineSchema = z.object({
  metadata: z.object({
    labels: stringMapInPlace.optional(),
    annotations: stringMapInPlace.optional(),
    ownerReferences: z
      .array(z.object({ kind: z.string(), name: z.string(), controller: z.boolean().optional() }))
      .optional(),
  }),
  spec: z.object({ containers: z.array(z.object({ name: z.string(), image: z.string().optional() })) }),
  status: z.object({ phase: z.string().optional() }).optional(),
});

export class UnrunMigrators {
  readonly #labelledSchema = z.compile(labelledSchema);
  readonly #outlineSchema = z.compile(outlineSchema);
  readonly #catalog: Catalog;
  readonly #withUnmigratedPods = new Set<string>();

  constructor(migrators: Migrator[]) {
    this.#catalog = new Catalog(migrators);
  }

  /** Takes a listed pod that has not been checked against its schema. */
  notePod(item: unknown): void {
    const { namespace = '', labels } = this.#labelledSchema.safeParse(item).data?.metadata ?? {};
    const selecting = this.#catalog.selecting(namespace, labels);
    const pod = selecting.length > 0 ? this.#outlineSchema.safeParse(item).data : undefined;
    if (!pod || hasEnded(pod)) return;
    for (const migrator of selecting)
      if (!startsAtOnce(pod, migrator)) this.#withUnmigratedPods.add(migrator.metadata.uid);
  }

  /** Call it once every pod has been noted. */
  mayBeBehind({ metadata, status }: Migrator): boolean {
    const hasRun = Boolean(status.history?.length) || status.lastSuccessfulMigration !== undefined;
    return !hasRun || this.#withUnmigratedPods.has(metadata.uid);
  }
}
