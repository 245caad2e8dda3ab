// Keeps the history true when `spec.releaseLabel` changes what the releases are called.
import { hasEnded } from '@podtender/contracts';
import type { HistoryEntry, MigratorStatus } from '../api/migrator.ts';
import { createdAt } from '../api/time.ts';
import type { Observed } from '../context.ts';
import { fitsTemplateSelector } from '../job/model.ts';
import { amended, entryOf, isMigrated, without } from './history.ts';
import type { SelectedPod } from './pods.ts';
import { imageReleaseOf, labelledReleaseOf, releaseOf, repositoryOf } from './release.ts';

function mayBeModel({ migrator, selected }: Observed): SelectedPod[] {
  const fits = fitsTemplateSelector(migrator);
  return selected.filter(({ pod }) => fits(pod.metadata.labels));
}

function inserted(status: MigratorStatus, place: number, entry: HistoryEntry): MigratorStatus {
  return { ...status, history: (status.history ?? []).toSpliced(place, 0, entry) };
}

function placeOf({ history = [] }: MigratorStatus, release: string): number {
  return history.findIndex((entry) => entry.release === release);
}

/** Whether, in the middle of a rollout, only some of the application's images carry the new release name so far. */
function isPartial(release: string, { migrator: { spec }, pods }: Observed): boolean {
  const live = pods.filter((pod) => !hasEnded(pod)).toSorted((a, b) => createdAt(a) - createdAt(b));
  if (!spec?.releaseLabel || (live[0] && releaseOf(live[0], spec) === release)) return false;
  const own = live.flatMap((pod) => (releaseOf(pod, spec) === release ? repositoryOf(pod, spec.container) : []));
  return live.some((pod) => !own.includes(repositoryOf(pod, spec.container)));
}

/** Records a new release name as migrated if every pod that could be its model was migrated under its old name. */
function withNewName(status: MigratorStatus, release: string, observed: Observed): MigratorStatus {
  const { spec } = observed.migrator;
  const naming = { container: spec?.container, releaseLabel: status.releaseLabel };
  const oldNames = mayBeModel(observed)
    .filter(({ pod }) => releaseOf(pod, spec) === release)
    .map(({ pod, awaited }) => awaited ?? releaseOf(pod, naming));
  if (entryOf(status, release) || isPartial(release, observed) || !oldNames.every((name) => isMigrated(status, name)))
    return status;
  const sources = (status.history ?? []).filter((entry) => oldNames.some((name) => entryOf(status, name) === entry));
  const [source] = sources;
  if (!source) return status;
  const parts = sources.flatMap((entry) => (entry.partOf ? [] : entry.release));
  const renamed = { ...source, release, alsoKnownAs: undefined, partOf: undefined, unlabelled: undefined };
  const rest = amended(status, parts, { partOf: release, post: undefined, revisions: undefined });
  return inserted(rest, placeOf(status, source.release), renamed);
}

export function withRenamedReleases(status: MigratorStatus, observed: Observed): MigratorStatus {
  const { spec } = observed.migrator;
  const releaseLabel = spec?.releaseLabel || undefined;
  if (releaseLabel === status.releaseLabel) return status;
  const newestFirst = new Set(observed.selected.toReversed().map(({ pod }) => releaseOf(pod, spec)));
  const renamed = [...newestFirst].reduce((sum, release) => withNewName(sum, release, observed), status);
  const unlabelled = observed.selected.flatMap(({ pod, release }) =>
    releaseLabel && !labelledReleaseOf(pod, spec) ? (entryOf(status, release)?.release ?? []) : [],
  );
  return { ...amended(renamed, unlabelled, { unlabelled: true }), releaseLabel };
}

/** Adds an alias for each pod that was held before `releaseLabel` changed, and still waits under the old name. */
export function withAwaitedNames(status: MigratorStatus, { selected }: Observed): MigratorStatus {
  return selected.reduce((sum, { release, awaited, state }) => {
    const whole = entryOf(sum, release);
    if (state !== 'waiting' || !awaited || !whole || !isMigrated(sum, release) || isMigrated(sum, awaited)) return sum;
    const rest = without(sum, awaited);
    const { time, fencedBy } = whole;
    const part = { release: awaited, result: 'Adopted', partOf: whole.release, time, fencedBy };
    return inserted(rest, placeOf(rest, whole.release) + 1, part);
  }, status);
}

/** Carries a fence over from a release's image name to its label name, if it had no pod when `releaseLabel` was set. */
export function withFencesByImage(status: MigratorStatus, observed: Observed): MigratorStatus {
  const { spec } = observed.migrator;
  const models = spec?.releaseLabel && status.history?.some(({ fencedBy }) => fencedBy) ? mayBeModel(observed) : [];
  return models.reduce((sum, { release }) => {
    if (entryOf(sum, release)) return sum;
    const own = models.filter((each) => each.release === release);
    const entries = own.map(({ pod }) => entryOf(sum, imageReleaseOf(pod, spec?.container)));
    const [whole] = entries;
    if (!whole || !entries.every((entry) => entry?.fencedBy && !entry.partOf)) return sum;
    const { time, fencedBy } = whole;
    return inserted(sum, placeOf(sum, whole.release) + 1, {
      release,
      result: 'Adopted',
      partOf: whole.release,
      time,
      fencedBy,
    });
  }, status);
}
