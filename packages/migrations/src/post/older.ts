// What still runs an older release's code, or would later, and whether the new release has proved itself.
import { hasEnded, type Pod } from '@podtender/contracts';
import { selectorOf, type HistoryEntry, type MigratorStatus } from '../api/migrator.ts';
import { NO_WAIT } from '../api/names.ts';
import type { Context, Snapshot } from '../context.ts';
import { entryOf, isSame, knownAs, olderThan } from '../releases/history.ts';
import { isReady, runsMigration, selectedPodOf } from '../releases/pods.ts';
import { isWrittenAs, labelledReleaseOf, releaseOf, repositoryOf, type PodOutline } from '../releases/release.ts';
import { podsOf } from '../releases/wanted.ts';
import { isRolledOut, type PodSource } from '../releases/workloads.ts';

type View = Pick<Snapshot, 'migrator' | 'pods' | 'workloads' | 'neighbours'> & { status: MigratorStatus };

/** Without a readiness probe, a container that keeps crashing is Ready between two crashes. */
const STABLE_AFTER_MS = 60_000;

function repositoriesOf(outlines: PodOutline[], { migrator }: View): string[] {
  return outlines.map((outline) => repositoryOf(outline, migrator.spec?.container));
}

/**
 * Gives the history's entry for a pod or a template that the Migrator does not select, such as a copy of the application
 * under other labels. Another application may have the same value of `releaseLabel`, so then the image must match too.
 */
export function entryFinder(view: View): (outline: PodOutline) => HistoryEntry | undefined {
  const { migrator, status, pods, workloads } = view;
  const own = new Set(repositoriesOf([...pods, ...workloads.map(({ template }) => template)], view));
  return (outline) => {
    if (runsMigration(outline.metadata.labels, migrator)) return undefined;
    const isLabelled = labelledReleaseOf(outline, migrator.spec) !== undefined;
    const isOther = isLabelled && !own.has(repositoryOf(outline, migrator.spec?.container));
    return isOther ? undefined : entryOf(status, knownAs(status, releaseOf(outline, migrator.spec)));
  };
}

function podsOfEntry(entry: HistoryEntry, view: View): Pod[] {
  const { migrator, status, pods, neighbours } = view;
  const entryFor = entryFinder(view);
  return [
    ...pods.filter((pod) => isSame(status, selectedPodOf(pod, migrator).release, entry)),
    ...(neighbours?.pods ?? []).filter((pod) => isSame(status, entryFor(pod)?.release ?? '', entry)),
  ];
}

/** A pod that opted out of waiting, and has an image that the application lacks, is not part of the application. */
function isUnrelated(outline: PodOutline, entry: HistoryEntry, view: View): boolean {
  const { spec } = view.migrator;
  if (outline.metadata.annotations?.[NO_WAIT] !== 'true' || labelledReleaseOf(outline, spec) !== undefined)
    return false;
  return !repositoriesOf(podsOfEntry(entry, view), view).includes(repositoryOf(outline, spec?.container));
}

/**
 * The pods that block the post step, terminating ones included. A selected pod of a release that was never migrated
 * counts too, unless it is held, since nothing shows that it is newer.
 */
export function olderPods(entry: HistoryEntry, view: View): Pod[] {
  const { migrator, status, pods, neighbours } = view;
  const older = new Set<HistoryEntry | undefined>(olderThan(status, entry));
  const entryFor = entryFinder(view);
  const selected = pods.filter((pod) => {
    if (hasEnded(pod) || runsMigration(pod.metadata.labels, migrator)) return false;
    const { release, state } = selectedPodOf(pod, migrator);
    if (isSame(status, release, entry)) return false;
    return older.has(entryOf(status, release)) || (state !== 'waiting' && !isUnrelated(pod, entry, view));
  });
  return [...selected, ...(neighbours?.pods ?? []).filter((pod) => older.has(entryFor(pod)))];
}

export function hasReadyPod(entry: HistoryEntry, view: View): boolean {
  return podsOfEntry(entry, view).some(isReady);
}

function hasJustRestarted({ status }: Pod, now: number): boolean {
  const isFresh = (startedAt: string | null | undefined): boolean =>
    !(Date.parse(startedAt ?? '') + STABLE_AFTER_MS < now);
  return (
    status?.containerStatuses?.some(({ restartCount, state }) => restartCount && isFresh(state?.running?.startedAt)) ??
    false
  );
}

/** The time at which every restarted, running container of the selected pods counts as stable; 0 if there is none. */
export function restartsSettleAt({ selected }: Context): number {
  const statuses = selected.flatMap(({ pod }) => pod.status?.containerStatuses ?? []);
  const starts = statuses.map(
    ({ restartCount, state }) => (restartCount && Date.parse(state?.running?.startedAt ?? '')) || 0,
  );
  return starts.reduce((latest, start) => (start ? Math.max(latest, start + STABLE_AFTER_MS + 1) : latest), 0);
}

/** The selected workloads that have not rolled out, or are not available. A rollback may yet be needed for them. */
export function unsteadyWorkloads({ workloads, selected, now }: Context): string[] {
  return workloads
    .filter(
      (workload) => !isRolledOut(workload) || podsOf(workload, selected).some(({ pod }) => hasJustRestarted(pod, now)),
    )
    .map(({ name }) => name);
}

/** A scaled-down workload that its controller keeps for a rollback. The controller's status is checked instead. */
function isRetired({ name, controller, replicas }: PodSource): boolean {
  return controller !== undefined && replicas === 0 && !/^(cron)?job\//.test(name);
}

/** The workloads that could later create a pod of an older release, each with its template's release. */
export function olderSources(entry: HistoryEntry, addedLater: boolean, context: Context): string[] {
  const { migrator, status, due, neighbours } = context;
  const selects = selectorOf(migrator);
  const older = new Set<HistoryEntry | undefined>(olderThan(status, entry));
  const entryFor = entryFinder(context);
  const sources = (neighbours?.sources ?? []).filter(
    (source) => !isRetired(source) && !runsMigration(source.template.metadata.labels, migrator),
  );
  return sources.flatMap(({ name, template, replicas }) => {
    const { labels } = template.metadata;
    const written = releaseOf(template, migrator.spec);
    const named = `${name} (${written})`;
    if (!selects(labels)) return older.has(entryFor(template)) ? named : [];
    const known = entryOf(status, knownAs(status, written));
    if (older.has(known)) return named;
    if (isUnrelated(template, entry, context)) return [];
    // A step that was added later may belong to a release whose pods are yet to be made.
    if (addedLater) return isSame(status, known?.release ?? '', entry) ? [] : named;
    return !known && replicas === 0 && !due.some(({ release }) => isWrittenAs(release, written)) ? named : [];
  });
}
