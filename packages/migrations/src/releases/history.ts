// A Migrator's history: one entry for each release, the latest first.
import type { HistoryEntry, MigratorStatus } from '../api/migrator.ts';
import { timestamp } from '../api/time.ts';
import type { Context } from '../context.ts';
import { isWrittenAs } from './release.ts';

const LETS_PODS_START = new Set(['Succeeded', 'Skipped', 'Adopted']);

export function entryOf(status: MigratorStatus, release: string): HistoryEntry | undefined {
  return status.history?.find((entry) => entry.release === release || entry.alsoKnownAs === release);
}

export function isMigrated(status: MigratorStatus, release: string): boolean {
  return LETS_PODS_START.has(entryOf(status, release)?.result ?? '');
}

/** The release's entry, following `partOf` if the name is an alias. */
export function mainEntryOf(status: MigratorStatus, release: string): HistoryEntry | undefined {
  const entry = entryOf(status, release);
  return (entry?.partOf ? entryOf(status, entry.partOf) : undefined) ?? entry;
}

/** Whether a migration has run for the release, and for a revision that has any of these names. */
export function isCovered(status: MigratorStatus, release: string, ...names: (string | undefined)[]): boolean {
  if (!isMigrated(status, release)) return false;
  const given = names.filter((name) => name !== undefined);
  const revisions = mainEntryOf(status, release)?.revisions;
  return !revisions || given.length === 0 || given.some((name) => revisions.includes(name));
}

/** The history's name for a release that a template gives, whose image a webhook may change in the pods. */
export function knownAs(status: MigratorStatus, written: string): string {
  const matches = ({ release, alsoKnownAs, result }: HistoryEntry): boolean =>
    LETS_PODS_START.has(result) && (alsoKnownAs === written || isWrittenAs(release, written));
  return status.history?.find(matches)?.release ?? written;
}

/** The release whose post step or exclusive migration keeps the pods of this one from starting. */
export function fencedBy(status: MigratorStatus, release: string): string | undefined {
  return entryOf(status, release)?.fencedBy;
}

export function mayStart(status: MigratorStatus, release: string, ...revision: (string | undefined)[]): boolean {
  return !status.exclusive && isCovered(status, release, ...revision) && fencedBy(status, release) === undefined;
}

/** The release that the schema was last brought to. */
export function latestOf(status: MigratorStatus): HistoryEntry | undefined {
  return status.history?.find(({ result, partOf }) => LETS_PODS_START.has(result) && !partOf);
}

/** Whether `release` is one of the names of the entry's release. */
export function isSame(status: MigratorStatus, release: string, entry: HistoryEntry): boolean {
  const own = entryOf(status, release);
  return (own?.partOf ?? own?.release) === entry.release;
}

export function olderThan({ history = [] }: MigratorStatus, { release }: HistoryEntry): HistoryEntry[] {
  const place = history.findIndex((entry) => entry.release === release);
  return history.slice(place + 1).filter(({ partOf }) => partOf !== release);
}

/** Applies `change` to these releases' entries, keeping the history's order. */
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

/** Trims the history to `limit`, dropping unused releases first, and the oldest of them first. */
export function bounded(history: HistoryEntry[], limit: number, inUse: Set<string>): HistoryEntry[] {
  const latest = latestOf({ history });
  const needed = (entry: HistoryEntry, index: number): boolean =>
    index === 0 || entry === latest || inUse.has(entry.release) || inUse.has(entry.alsoKnownAs ?? '');
  const kept = new Set([...new Set([...history.filter(needed), ...history])].slice(0, limit));
  return history.filter((entry) => kept.has(entry));
}

/** Adopts the releases that were serving before this one, so that their migrations never run on the newer schema. */
export function withForerunners(release: string, { status, selected, wanted, now }: Context): MigratorStatus {
  const first = selected.find((pod) => pod.release === release)?.createdAt ?? now;
  const serving = selected.filter((pod) => pod.state !== 'waiting' && pod.release !== release);
  const later = [...serving.filter(({ createdAt }) => createdAt > first), ...wanted.filter(({ workload }) => workload)];
  const adopted = { result: 'Adopted', time: timestamp(now), message: `It was serving when ${release} was migrated.` };
  return serving
    .filter((pod) => !later.some((each) => each.release === pod.release))
    .reduce(
      (sum, pod) => (isMigrated(sum, pod.release) ? sum : recorded(sum, { release: pod.release, ...adopted })),
      status,
    );
}
