// Keeps the list of migrated revisions. Only the release that was migrated last has one: any revision of an older
// release starts at once, since its tool must not meet the newer schema.
import type { HistoryEntry, MigratorStatus } from '../api/migrator.ts';
import type { Context } from '../context.ts';
import { amended, isSame, knownAs, latestOf } from './history.ts';
import { releaseOf } from './release.ts';

/** How many revision names are remembered besides those that still exist in the cluster. */
const MAX_PAST_NAMES = 20;

/** The fingerprint and the name of each revision in the cluster. */
function namesInCluster({ workloads }: Context): string[][] {
  return workloads.flatMap(({ fingerprint, current, revisions }) => [
    current ? [fingerprint, current.name] : [fingerprint],
    ...revisions.map((revision) => [revision.fingerprint, revision.name]),
  ]);
}

/** For a release that was migrated without a `revisions` list, all of its existing revisions count as migrated. */
function existingRevisions(entry: HistoryEntry, { migrator, status, workloads, selected, wanted }: Context): string[] {
  const templates = workloads.flatMap((workload) => [workload, ...workload.revisions]);
  const isOwn = (release: string): boolean => isSame(status, release, entry);
  return [
    ...templates.flatMap((each) =>
      isOwn(knownAs(status, releaseOf(each.template, migrator.spec))) ? each.fingerprint : [],
    ),
    ...wanted.flatMap(({ release, revision }) => (isOwn(release) ? revision : [])),
    ...selected.flatMap(({ release, revision }) => (isOwn(release) ? (revision ?? []) : [])),
  ];
}

/** A run covers a template by its fingerprint, and a pod knows only its revision's name, so the list gets both. */
function revisionsFor(entry: HistoryEntry, context: Context): string[] {
  const known = entry.revisions ?? existingRevisions(entry, context);
  const pairs = namesInCluster(context);
  const all = [...new Set([...known, ...pairs.filter((names) => names.some((name) => known.includes(name))).flat()])];
  const existing = new Set([...pairs.flat(), ...context.selected.map(({ revision }) => revision)]);
  const forgotten = new Set(all.filter((name) => !existing.has(name)).slice(0, -MAX_PAST_NAMES));
  return all.filter((name) => !forgotten.has(name));
}

export function withRevisions(context: Context): MigratorStatus {
  const { migrator, status } = context;
  const latest = migrator.spec?.runOn === 'Release' ? undefined : latestOf(status);
  const older = status.history?.flatMap((entry) => (entry.revisions && entry !== latest ? entry.release : [])) ?? [];
  const rest = amended(status, older, { revisions: undefined });
  return latest ? amended(rest, [latest.release], { revisions: revisionsFor(latest, context) }) : rest;
}
