// A Migrator's memory: one entry for each release, the latest first.
import type { HistoryEntry, MigratorStatus } from './migrator.ts';

const LETS_PODS_START = new Set(['Succeeded', 'Skipped', 'Adopted']);

export function entryOf(status: MigratorStatus | undefined, release: string): HistoryEntry | undefined {
  return status?.history?.find((entry) => entry.release === release || entry.alsoKnownAs === release);
}

export function isMigrated(status: MigratorStatus | undefined, release: string): boolean {
  if (release === '') return false;
  return status?.lastSuccessfulMigration === release || LETS_PODS_START.has(entryOf(status, release)?.result ?? '');
}

/** The release whose post step keeps the pods of this one from starting. */
export function fencedBy(status: MigratorStatus | undefined, release: string): string | undefined {
  return entryOf(status, release)?.fencedBy;
}

export function mayStart(status: MigratorStatus | undefined, release: string): boolean {
  return isMigrated(status, release) && fencedBy(status, release) === undefined;
}

/** The release that the schema was last brought to. */
export function latestOf(status: MigratorStatus | undefined): HistoryEntry | undefined {
  return status?.history?.find(({ result, partOf }) => LETS_PODS_START.has(result) && !partOf);
}

/** Under any of its names. */
export function isSame(status: MigratorStatus, release: string, entry: HistoryEntry): boolean {
  const own = entryOf(status, release);
  return (own?.partOf ?? own?.release) === entry.release;
}

export function olderThan({ history = [] }: MigratorStatus, { release }: HistoryEntry): HistoryEntry[] {
  const place = history.findIndex((entry) => entry.release === release);
  return history.slice(place + 1).filter(({ partOf }) => partOf !== release);
}

/** Changes entries where they stand. */
export function amended(status: MigratorStatus, releases: string[], change: Partial<HistoryEntry>): MigratorStatus {
  const history = status.history?.map((entry) => (releases.includes(entry.release) ? { ...entry, ...change } : entry));
  return { ...status, history };
}

export function without(status: MigratorStatus, release: string): MigratorStatus {
  return { ...status, history: (status.history ?? []).filter((entry) => entry.release !== release) };
}

export function recorded(status: MigratorStatus, entry: HistoryEntry): MigratorStatus {
  return { ...status, history: [entry, ...(without(status, entry.release).history ?? [])] };
}

/** Forgets the oldest releases, and first those that no pod has. */
export function bounded(history: HistoryEntry[], limit: number, inUse: Set<string>): HistoryEntry[] {
  const needed = (entry: HistoryEntry, index: number): boolean =>
    index === 0 || inUse.has(entry.release) || inUse.has(entry.alsoKnownAs ?? '');
  const kept = new Set([...new Set([...history.filter(needed), ...history])].slice(0, limit));
  return history.filter((entry) => kept.has(entry));
}
