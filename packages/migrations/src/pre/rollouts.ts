// What the runner does to the application's own pods, so that a rollout goes on.
import { hash } from 'node:crypto';
import { hasEnded, type Pod } from '@podtender/contracts';
import { PODS, type ResourceType } from '@podtender/kube';
import { templateMayStart } from '../admission/removal.ts';
import type { Backup } from '../api/backup.ts';
import { jobName, RESUMED } from '../api/names.ts';
import { createdAt } from '../api/time.ts';
import type { Context } from '../context.ts';
import { isCovered, mayStart } from '../releases/history.ts';
import { isReady, selectedPodOf } from '../releases/pods.ts';
import { readPods, type Reading } from '../releases/read.ts';
import { revisionOf } from '../releases/release.ts';
import { followsTemplate, podsOf } from '../releases/wanted.ts';
import { controllerOf, WORKLOAD_TYPES, type Workload } from '../releases/workloads.ts';
import { podsToStop } from './exclusive.ts';

export type RolloutStep =
  /** Annotates an old pod or ReplicaSet. Its controller has backed off after being refused, and this wakes it. */
  | { action: 'resume'; type: ResourceType; name: string; token: string }
  /** `held` marks a pod that has never started, and may be evicted only if it still has not. */
  | { action: 'evict'; pod: Pod; held: boolean; why: string }
  /** Ignores PodDisruptionBudgets, as the Recreate strategy does. */
  | { action: 'delete'; pod: Pod; why: string };

/** Workloads created up to this long before the Migrator count as part of the same deploy. */
const SAME_DEPLOY_MS = 60_000;
const MAX_REPLACED = 1000;

/** The uids of this deploy's pods that started unheld before the release's Job had migrated the schema. */
export function podsAheadOf(release: string, { migrator, status, workloads, selected, run }: Context): string[] {
  const since = createdAt(migrator) - SAME_DEPLOY_MS;
  const recent = workloads.flatMap(({ fingerprint, current }) =>
    current && current.createdAt >= since && run?.revisions?.includes(fingerprint) ? current.name : [],
  );
  return selected
    .filter((pod) => pod.state === 'unheld' && pod.release === release && recent.includes(pod.revision ?? ''))
    .flatMap(({ pod, revision }) => (isCovered(status, release, revision) ? [] : pod.metadata.uid))
    .slice(0, MAX_REPLACED);
}

/** Wakes the workload's controller, once per `reason`. `reason` changes whenever a step may have been refused again. */
export function resumeStep(workload: Workload, pods: Pod[], reason: string): RolloutStep[] {
  const { kind, revisions, current, fingerprint, metadata } = workload;
  const token = hash('sha256', `${reason} ${fingerprint} ${metadata.generation}`).slice(0, 8);
  const old = revisions.filter((revision) => revision !== current);
  const targets =
    kind === 'Deployment'
      ? old.filter(({ replicas }) => replicas > 0)
      : pods
          .filter((pod) => !pod.metadata.deletionTimestamp && old.some(({ name }) => name === revisionOf(pod)))
          .map((pod) => pod.metadata);
  // A StatefulSet replaces its first pod last, so that one keeps the token for the whole rollout.
  const [first] = targets.toSorted((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
  if (!first || targets.some(({ annotations }) => annotations?.[RESUMED] === token)) return [];
  return [
    { action: 'resume', type: kind === 'Deployment' ? WORKLOAD_TYPES.ReplicaSet : PODS, name: first.name, token },
  ];
}

/** Evicts held pods of an outdated template, since a StatefulSet waits for ever for a pod that is not Ready. */
function evictionsOfHeld(workload: Workload, { selected, status }: Context): RolloutStep[] {
  const { kind, current, metadata } = workload;
  if (kind === 'Deployment' || !current || workload.status.observedGeneration < metadata.generation) return [];
  const why = `it never started, and ${workload.name} no longer has its template`;
  return podsOf(workload, selected)
    .filter((pod) => pod.state === 'waiting' && pod.revision !== current.name && followsTemplate(pod, workload))
    .flatMap(({ pod, release, revision }) =>
      mayStart(status, release, revision) ? [] : { action: 'evict', pod, held: true, why },
    );
}

/** Evicts pods that started before their migration, one at a time, each once the previous replacement is Ready. */
function evictionOfUnmigrated({ workloads, selected, pods, status, due }: Context): RolloutStep[] {
  const isListed = ({ metadata }: Pod): boolean => status.podsToReplace?.includes(metadata.uid) ?? false;
  // Wait while a migration is due, since a replacement would be held, and while an evicted pod is terminating.
  if (due.length > 0 || pods.some((pod) => isListed(pod) && pod.metadata.deletionTimestamp)) return [];
  const own = workloads.map((workload) => ({ workload, pods: podsOf(workload, selected).map(({ pod }) => pod) }));
  const next = own.find((each) => each.pods.some(isListed));
  if (!next?.pods.every((pod) => isListed(pod) || isReady(pod))) return [];
  const listed = next.pods.filter(isListed);
  // A StatefulSet makes no further pod until the one that is not Ready has been replaced.
  const pod =
    listed.find((each) => !isReady(each)) ?? (next.pods.length >= next.workload.replicas ? listed[0] : undefined);
  return pod ? [{ action: 'evict', pod, held: false, why: 'it started before its migration had run' }] : [];
}

export function rolloutSteps(context: Context): RolloutStep[] {
  const { workloads, pods, status } = context;
  const migrator = { ...context.migrator, status };
  const reason = [migrator.metadata.uid, status.lastJobUID, status.lastRequest?.id].join();
  const mayGoOn = (workload: Workload): boolean =>
    templateMayStart(workload, migrator) || Boolean(status.exclusiveClaim?.workloads.includes(workload.name));
  return [
    ...workloads.filter(mayGoOn).flatMap((workload) => resumeStep(workload, pods, reason)),
    ...workloads.flatMap((workload) => evictionsOfHeld(workload, context)),
    ...evictionOfUnmigrated(context),
    ...podsToStop(context).map((pod): RolloutStep => ({ action: 'delete', pod, why: 'the migration is exclusive' })),
  ];
}

/**
 * For a Migrator deleted during an exclusive migration: deletes the pods that only the exclusive hold kept waiting, so
 * that they are recreated. Undefined while the Job's pod has not ended.
 */
export async function stepsAfterDeletion(
  reading: Reading,
  name: string,
  { content }: Backup,
): Promise<RolloutStep[] | undefined> {
  if (content?.selector === undefined) return [];
  if ((await readPods(reading, `job-name=${jobName(name)}`)).some((pod) => !hasEnded(pod))) return undefined;
  const status = { ...content.status, exclusive: undefined };
  const migrator = { metadata: { namespace: reading.namespace, name, uid: content.migratorUID } };
  return (await readPods(reading, content.selector)).flatMap((pod) => {
    const { state, release, revision } = selectedPodOf(pod, migrator);
    const isFreed = state === 'waiting' && controllerOf(pod.metadata) && mayStart(status, release, revision);
    return isFreed ? { action: 'delete', pod, why: 'the Migrator that held it is gone' } : [];
  });
}
