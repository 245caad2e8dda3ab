import { keyOf, type ObjectName } from '@podtender/contracts';
import type { Migrator } from '@podtender/migrations';

/** A reconcile makes about ten reads, so sweeping hundreds of Migrators would dominate podtender's API traffic. */
const UNCHANGED_PER_SWEEP = 2;

/** Chooses the Migrators that a resync looks at. */
export class Sweep {
  /** The resourceVersion at which each Migrator was last reconciled, least recent first. */
  readonly #versions = new Map<string, string | undefined>();

  noteRead({ metadata }: Migrator): void {
    this.#versions.delete(keyOf(metadata));
    this.#versions.set(keyOf(metadata), metadata.resourceVersion);
  }

  /** A routine resync takes the Migrators that changed unnoticed, and a few others in turn. Any other takes them all. */
  choose(migrators: Migrator[], isRoutine: boolean): ObjectName[] {
    const listed = new Set(migrators.map(({ metadata }) => keyOf(metadata)));
    for (const key of this.#versions.keys()) if (!listed.has(key)) this.#versions.delete(key);
    const inTurn = [...this.#versions.keys()].slice(0, UNCHANGED_PER_SWEEP);
    const isDue = (metadata: Migrator['metadata']): boolean =>
      inTurn.includes(keyOf(metadata)) || this.#versions.get(keyOf(metadata)) !== metadata.resourceVersion;
    return migrators.map(({ metadata }) => metadata).filter((metadata) => !isRoutine || isDue(metadata));
  }
}
