// Which releases are wanted now, and which of them need a migration. A workload's template says what it wants. Pods are
// used instead where podtender can follow no template: bare pods, a Job's, and those of an unknown controller.
import type { MigratorStatus } from '../api/migrator.ts';
import { NO_WAIT } from '../api/names.ts';
import type { Context, Observed, Target, Want } from '../context.ts';
import { entryOf, fencedBy, isCovered, isMigrated, knownAs } from './history.ts';
import type { SelectedPod } from './pods.ts';
import { labelledReleaseOf, releaseOf } from './release.ts';
import { placeOf, type Workload } from './workloads.ts';

export function podsOf({ revisions }: Workload, selected: SelectedPod[]): SelectedPod[] {
  return selected.filter(({ revision }) => revisions.some(({ name }) => name === revision));
}

/** Prefer the release name from one of the template's pods, since a webhook may have pinned its image. */
export function releaseOfWorkload(
  workload: Workload,
  { migrator, selected }: Observed,
  status: MigratorStatus,
): string {
  const written = releaseOf(workload.template, migrator.spec);
  if (status.migrations?.some(({ release, state }) => release === written && state === 'Running')) return written;
  const pod = workload.current && selected.findLast(({ revision }) => revision === workload.current?.name);
  return pod ? pod.release : knownAs(status, written);
}

/**
 * Whether the workload's template asks for a release. It does not if the workload is paused before its rollout, is kept
 * at zero by a controller such as Knative, or lacks the release label, so that its pods are refused.
 */
function isFollowed(workload: Workload, { migrator: { spec } }: Observed, status: MigratorStatus): boolean {
  const { template, replicas, controller } = workload;
  const unlabelled = spec?.releaseLabel && !labelledReleaseOf(template, spec);
  if (unlabelled && !entryOf(status, releaseOf(template, spec))) return false;
  return workload.spec.paused ? Boolean(workload.current?.replicas) : !(controller && replicas === 0);
}

/** Workloads that opted out of waiting count only when every workload and selected pod has opted out. */
function followedWorkloads(observed: Observed, status: MigratorStatus): Workload[] {
  const followed = observed.workloads.filter((workload) => isFollowed(workload, observed, status));
  const waiting = followed.filter(({ template }) => template.metadata.annotations?.[NO_WAIT] !== 'true');
  return waiting.length > 0 || observed.selected.some(({ state }) => state !== 'exempt') ? waiting : followed;
}

/** Skips a release that only scaled-down workloads want while others run: its old tool must not see a newer schema. */
function wantsOfWorkloads(observed: Observed, status: MigratorStatus): Want[] {
  const wants = followedWorkloads(observed, status).map((workload) => ({
    release: releaseOfWorkload(workload, observed, status),
    revision:
      workload.kind === 'CronJob' ? [] : [workload.fingerprint, ...(workload.current ? [workload.current.name] : [])],
    workload,
  }));
  const active = wants.filter(({ workload }) => workload.replicas > 0);
  if (active.length === 0) return wants;
  return wants.filter(({ release }) => active.some((want) => want.release === release));
}

/** False for a StatefulSet's pod below the partition, which keeps its old revision. */
export function followsTemplate({ pod }: SelectedPod, workload: Workload): boolean {
  const partition = workload.spec.updateStrategy?.rollingUpdate?.partition ?? 0;
  return !(placeOf(pod.metadata.name, workload) < partition);
}

/** Whether a pod that is held is merely left over from a release that its workloads, or newer pods, have moved on from. */
function isLeftOver({ release, createdAt }: SelectedPod, { selected }: Observed, status: MigratorStatus): boolean {
  if (isMigrated(status, release)) return false;
  const { history = [], migrations = [] } = status;
  const entry = entryOf(status, release);
  const rollouts = migrations.find((migration) => migration.release === release)?.rollouts ?? {};
  if (entry?.rolledBack || Object.keys(rollouts).length > 0) return true;
  const later = entry ? history.slice(0, history.indexOf(entry)).map((each) => each.release) : [];
  return selected.some(
    (pod) => later.includes(pod.release) && isMigrated(status, pod.release) && pod.createdAt >= createdAt,
  );
}

/** What pods that no template covers want: every held pod, and the newest pod if no workload has replicas. */
function wantsOfPods(followed: Want[], observed: Observed, status: MigratorStatus): Want[] {
  const { selected } = observed;
  const covered = new Set(
    followed.flatMap(({ workload }) =>
      workload ? podsOf(workload, selected).filter((pod) => followsTemplate(pod, workload)) : [],
    ),
  );
  const standsIn = (pod: SelectedPod): boolean =>
    !covered.has(pod) &&
    (pod.state === 'waiting' || (pod === selected.at(-1) && !followed.some(({ workload }) => workload?.replicas))) &&
    !isLeftOver(pod, observed, status);
  return selected
    .filter(standsIn)
    .map((pod) => ({ release: pod.release, revision: pod.revision ? [pod.revision] : [], pod }));
}

/** The wanted releases, oldest first. */
export function wantedOf(observed: Observed, status: MigratorStatus): Want[] {
  const sinceOf = ({ workload }: Want): number => workload?.current?.createdAt ?? observed.now;
  const followed = wantsOfWorkloads(observed, status).sort((a, b) => sinceOf(a) - sinceOf(b));
  return [...wantsOfPods(followed, observed, status), ...followed];
}

export function targetOf(release: string, wanted: Want[], rerun?: string): Target {
  const own = wanted.filter((want) => want.release === release);
  const revisions = [...new Set(own.flatMap(({ revision }) => revision.slice(0, 1)))].sort();
  return { release, revisions, workloads: own.flatMap(({ workload }) => workload ?? []), rerun };
}

function dueOf(wanted: Want[], { migrator }: Observed, status: MigratorStatus): Target[] {
  const open = wanted.filter(
    ({ release, revision }) => !isCovered(status, release, ...revision) && !fencedBy(status, release),
  );
  const releases = [...new Set(open.map(({ release }) => release))];
  // With no history, two releases would migrate alternately for ever.
  const newest = releases.filter((release) => migrator.crd !== 'no-history' || release === wanted.at(-1)?.release);
  const { rerun } = status;
  const others = newest.filter((release) => release !== rerun?.release).map((release) => targetOf(release, wanted));
  return rerun ? [targetOf(rerun.release, wanted, rerun.id), ...others] : others;
}

/** What is wanted and due depends on the history, so each change of the status goes through here. */
export function withStatus(observed: Observed, status: MigratorStatus): Context {
  const wanted = wantedOf(observed, status);
  return { ...observed, status, wanted, due: dueOf(wanted, observed, status) };
}

/** Whether a selected workload or pod has this release. */
export function isInUse(release: string, { wanted, selected }: Context): boolean {
  return [...wanted, ...selected].some((each) => each.release === release);
}
