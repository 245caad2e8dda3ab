// The pods of a Migrator, and the releases that they ask for.
import { hasEnded, type Pod } from '@podtender/contracts';
import * as z from 'zod';
import { gatesOf } from './gates.ts';
import { fencedBy, isMigrated } from './history.ts';
import { createdAt } from './job.ts';
import type { Migrator, MigratorStatus } from './migrator.ts';
import { GATE, jobName, MIGRATION_POD, NO_WAIT, waiterName } from './names.ts';
import { awaitedReleases, imageReleaseOf, labelledReleaseOf } from './release.ts';

export interface Member {
  pod: Pod;
  release: string;
  /** The name that it was told to wait for. It is the release, unless `releaseLabel` has changed since. */
  awaited: string | undefined;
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

export function memberOf(pod: Pod, { metadata: { name }, spec }: Migrator): Member {
  const waiter = pod.spec.initContainers?.find((container) => container.name === waiterName(name));
  const awaited =
    awaitedReleases(pod).get(name) ?? (waiter && originalWaiterSchema.safeParse(waiter.command).data?.[1]);
  const release = labelledReleaseOf(pod, spec) ?? awaited ?? imageReleaseOf(pod, spec?.container);
  const member = { pod, release, awaited, createdAt: createdAt(pod) };
  if (waiter) return { ...member, state: hasExited(pod, waiter.name) ? 'passed' : 'waiting' };
  if (awaited !== undefined) return { ...member, state: gateIndex(pod) === -1 ? 'passed' : 'waiting' };
  return { ...member, state: pod.metadata.annotations?.[NO_WAIT] === 'true' ? 'exempt' : 'unheld' };
}

export function runsMigration(labels: Record<string, string> | undefined, { metadata }: Migrator): boolean {
  return labels?.[MIGRATION_POD] !== undefined || labels?.['job-name'] === jobName(metadata.name);
}

/** The selected pods that count, oldest first. Exempt ones count only when there are no others. */
export function membersOf(selected: Pod[], migrator: Migrator): Member[] {
  const counts = (pod: Pod): boolean =>
    !pod.metadata.deletionTimestamp && !hasEnded(pod) && !runsMigration(pod.metadata.labels, migrator);
  const all = selected.filter(counts).map((pod) => memberOf(pod, migrator));
  const others = all.filter(({ state }) => state !== 'exempt');
  // Creation times are in whole seconds. Within one, the pod that waits, or whose release was migrated later, is the new one.
  const waits = ({ state }: Member): number => Number(state === 'waiting');
  const age = ({ release }: Member): number =>
    migrator.status?.history?.findIndex((entry) => entry.release === release) ?? -1;
  return (others.length > 0 ? others : all).sort(
    (a, b) => a.createdAt - b.createdAt || waits(a) - waits(b) || age(b) - age(a),
  );
}

/**
 * The releases that need a Job, in the order in which they get one: those that pods wait for, oldest first, or else that
 * of the newest pod. One that has failed comes last, and not at all while a release that came after it has newer pods.
 */
export function dueReleases(members: Member[], status: MigratorStatus): string[] {
  const open = members.filter(({ release }) => !isMigrated(status, release) && !fencedBy(status, release));
  const waiting = open.filter(({ state }) => state === 'waiting');
  const asking = waiting.length > 0 ? waiting : open.filter((member) => member === members.at(-1));
  const releases = [...new Set(asking.map(({ release }) => release))];
  const history = (status.history ?? []).map(({ release }) => release);
  const newest = new Map(members.map(({ release, createdAt }) => [release, createdAt]));
  const untried = releases.filter((release) => !history.includes(release));
  const overtaken = (release: string): boolean =>
    [...untried, ...history.slice(0, history.indexOf(release))].some(
      (later) => (newest.get(later) ?? -1) >= (newest.get(release) ?? 0),
    );
  return [...untried, ...history.filter((release) => releases.includes(release) && !overtaken(release)).reverse()];
}
