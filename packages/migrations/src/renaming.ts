// Keeps the history true when `spec.releaseLabel` changes what the releases are called.
import { hasEnded } from '@podtender/contracts';
import { amended, entryOf, isMigrated, without } from './history.ts';
import { createdAt } from './job.ts';
import type { HistoryEntry, MigratorStatus } from './migrator.ts';
import { mayBeModel } from './model.ts';
import { imageReleaseOf, labelledReleaseOf, releaseOf, repositoryOf } from './release.ts';
import type { Facts } from './scene.ts';

function inserted(status: MigratorStatus, place: number, entry: HistoryEntry): MigratorStatus {
  return { ...status, history: (status.history ?? []).toSpliced(place, 0, entry) };
}

function placeOf({ history = [] }: MigratorStatus, release: string): number {
  return history.findIndex((entry) => entry.release === release);
}

/** In the middle of a rollout, the new name may so far be only on a workload whose image has not changed. */
function isPartial(release: string, { migrator: { spec }, pods }: Facts): boolean {
  const live = pods.filter((pod) => !hasEnded(pod)).toSorted((a, b) => createdAt(a) - createdAt(b));
  if (!spec?.releaseLabel || (live[0] && releaseOf(live[0], spec) === release)) return false;
  const own = live.flatMap((pod) => (releaseOf(pod, spec) === release ? repositoryOf(pod, spec.container) : []));
  return live.some((pod) => !own.includes(repositoryOf(pod, spec.container)));
}

/** A new name is taken for migrated if every pod that could be its model was so under its old name. */
function withNewName(status: MigratorStatus, release: string, facts: Facts): MigratorStatus {
  const { spec } = facts.migrator;
  const naming = { container: spec?.container, releaseLabel: status.releaseLabel };
  const oldNames = mayBeModel(facts)
    .filter(({ pod }) => releaseOf(pod, spec) === release)
    .map(({ pod, awaited }) => awaited ?? releaseOf(pod, naming));
  if (entryOf(status, release) || isPartial(release, facts) || !oldNames.every((name) => isMigrated(status, name)))
    return status;
  const sources = (status.history ?? []).filter((entry) => oldNames.some((name) => entryOf(status, name) === entry));
  const [source] = sources;
  if (!source) return status;
  const parts = sources.flatMap((entry) => (entry.partOf ? [] : entry.release));
  const renamed = { ...source, release, alsoKnownAs: undefined, partOf: undefined, unlabelled: undefined };
  const rest = amended(status, parts, { partOf: release, post: undefined });
  return inserted(rest, placeOf(status, source.release), renamed);
}

export function withRenamedReleases(status: MigratorStatus, facts: Facts): MigratorStatus {
  const { spec } = facts.migrator;
  const releaseLabel = spec?.releaseLabel || undefined;
  if (releaseLabel === status.releaseLabel) return status;
  const newestFirst = new Set(facts.members.toReversed().map(({ pod }) => releaseOf(pod, spec)));
  const renamed = [...newestFirst].reduce((sum, release) => withNewName(sum, release, facts), status);
  const unlabelled = facts.members.flatMap(({ pod, release }) =>
    releaseLabel && !labelledReleaseOf(pod, spec) ? (entryOf(status, release)?.release ?? []) : [],
  );
  return { ...amended(renamed, unlabelled, { unlabelled: true }), releaseLabel };
}

/** A pod that was held before the change still asks for its release by the old name. */
export function withAwaitedNames(status: MigratorStatus, { members }: Facts): MigratorStatus {
  return members.reduce((sum, { release, awaited, state }) => {
    const whole = entryOf(sum, release);
    if (state !== 'waiting' || !awaited || !whole || !isMigrated(sum, release) || isMigrated(sum, awaited)) return sum;
    const rest = without(sum, awaited);
    const { time, fencedBy } = whole;
    const part = { release: awaited, result: 'Adopted', partOf: whole.release, time, fencedBy };
    return inserted(rest, placeOf(rest, whole.release) + 1, part);
  }, status);
}

/** A release that was fenced under its image's name, and had no pod when the label came, is still fenced under the label's. */
export function withFencesByImage(status: MigratorStatus, facts: Facts): MigratorStatus {
  const { spec } = facts.migrator;
  const models = spec?.releaseLabel && status.history?.some(({ fencedBy }) => fencedBy) ? mayBeModel(facts) : [];
  return models.reduce((sum, { release }) => {
    if (entryOf(sum, release)) return sum;
    const own = models.filter((member) => member.release === release);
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
