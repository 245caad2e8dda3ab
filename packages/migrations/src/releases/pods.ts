// The pods that a Migrator selects.
import { hasEnded, type Pod } from '@podtender/contracts';
import { gatesOf } from '@podtender/kube';
import * as z from 'zod';
import type { Migrator } from '../api/migrator.ts';
import { GATE, jobName, MIGRATION_POD, NO_WAIT, WAITER_PREFIX, waiterName } from '../api/names.ts';
import { createdAt } from '../api/time.ts';
import { awaitedReleases, imageReleaseOf, labelledReleaseOf, revisionOf } from './release.ts';

export interface SelectedPod {
  pod: Pod;
  release: string;
  /** The release that the pod was told to wait for. Equals `release`, unless `releaseLabel` has changed since. */
  awaited: string | undefined;
  revision: string | undefined;
  createdAt: number;
  /** `passed` has been held and let go; `unheld` was never held; `exempt` asked not to be. */
  state: 'waiting' | 'passed' | 'unheld' | 'exempt';
}

/** The command of migrations-operator's waiter, whose first argument is the release. */
const originalWaiterSchema = z.tuple([z.literal('/waiter'), z.string()], z.string());

/** The place of podtender's scheduling gate among the pod's, or -1. */
export function gateIndex(pod: Pod): number {
  return gatesOf(pod).indexOf(GATE);
}

export function hasExited({ status }: Pod, waiter: string): boolean {
  return status?.initContainerStatuses?.find(({ name }) => name === waiter)?.state?.terminated?.exitCode === 0;
}

export function selectedPodOf(
  pod: Pod,
  { metadata: { name }, spec }: Pick<Migrator, 'metadata' | 'spec'>,
): SelectedPod {
  const waiter = pod.spec.initContainers?.find((container) => container.name === waiterName(name));
  const awaited =
    awaitedReleases(pod).get(name) ?? (waiter && originalWaiterSchema.safeParse(waiter.command).data?.[1]);
  const release = labelledReleaseOf(pod, spec) ?? awaited ?? imageReleaseOf(pod, spec?.container);
  const found = { pod, release, awaited, revision: revisionOf(pod), createdAt: createdAt(pod) };
  if (waiter) return { ...found, state: hasExited(pod, waiter.name) ? 'passed' : 'waiting' };
  if (awaited !== undefined) return { ...found, state: gateIndex(pod) === -1 ? 'passed' : 'waiting' };
  return { ...found, state: pod.metadata.annotations?.[NO_WAIT] === 'true' ? 'exempt' : 'unheld' };
}

export function runsMigration(labels: Record<string, string> | undefined, { metadata }: Migrator): boolean {
  return labels?.[MIGRATION_POD] !== undefined || labels?.['job-name'] === jobName(metadata.name);
}

/** The selected pods that count, oldest first. Exempt ones count only when there are no others. */
export function selectedPodsOf(selected: Pod[], migrator: Migrator): SelectedPod[] {
  const counts = (pod: Pod): boolean =>
    !pod.metadata.deletionTimestamp && !hasEnded(pod) && !runsMigration(pod.metadata.labels, migrator);
  const all = selected.filter(counts).map((pod) => selectedPodOf(pod, migrator));
  const others = all.filter(({ state }) => state !== 'exempt');
  // Creation times are in whole seconds. On a tie, the newer pod is the held one, or the one migrated later.
  const waits = ({ state }: SelectedPod): number => Number(state === 'waiting');
  const age = ({ release }: SelectedPod): number =>
    migrator.status.history?.findIndex((entry) => entry.release === release) ?? -1;
  return (others.length > 0 ? others : all).sort(
    (a, b) => a.createdAt - b.createdAt || waits(a) - waits(b) || age(b) - age(a),
  );
}

const conditionsSchema = z
  .array(z.object({ type: z.string(), status: z.string(), lastTransitionTime: z.string().nullish() }))
  .catch([]);

/** When the pod became Ready, in milliseconds since 1970. Undefined for a pod that is not Ready. */
export function readySince({ status }: Pod): number | undefined {
  const ready = conditionsSchema
    .parse(status?.conditions)
    .find((each) => each.type === 'Ready' && each.status === 'True');
  return ready && (Date.parse(ready.lastTransitionTime ?? '') || 0);
}

export function isReady(pod: Pod): boolean {
  return !pod.metadata.deletionTimestamp && readySince(pod) !== undefined;
}

/** The pod's workload, such as `deployment/web`. Inferred from Kubernetes' naming, so it needs no API call. */
export function workloadOf({ metadata: { name, labels, ownerReferences } }: Pod): string {
  const owner = ownerReferences?.find(({ controller }) => controller);
  if (!owner) return `pod/${name}`;
  const revision = `-${labels?.['pod-template-hash'] ?? ''}`;
  if (owner.kind === 'ReplicaSet' && owner.name.endsWith(revision))
    return `deployment/${owner.name.slice(0, -revision.length)}`;
  const scheduled = owner.kind === 'Job' && /^(.+)-\d{8,}$/.exec(owner.name)?.[1];
  return scheduled ? `cronjob/${scheduled}` : `${owner.kind.toLowerCase()}/${owner.name}`;
}

/** Whether any Migrator holds the pod. */
export function isHeld(pod: Pod): boolean {
  const waiters = pod.spec.initContainers?.filter(({ name }) => name.startsWith(WAITER_PREFIX)) ?? [];
  return gateIndex(pod) !== -1 || waiters.some(({ name }) => !hasExited(pod, name));
}
