// The inputs and outputs of the decisions about one Migrator.
import type { Pod } from '@podtender/contracts';
import type { Backup } from './api/backup.ts';
import type { Migrator, MigratorStatus } from './api/migrator.ts';
import type { Options } from './api/options.ts';
import type { Warning } from './job/blockers.ts';
import type { JobRequest } from './job/request.ts';
import type { Job, Run } from './job/run.ts';
import type { ForeignController } from './post/controllers.ts';
import type { SelectedPod } from './releases/pods.ts';
import type { Owner, PodSource, Workload } from './releases/workloads.ts';

/** What the post step must know of the rest of the namespace. */
export interface Neighbours {
  /** Pods that are not selected, and run a release of the history. */
  pods: Pod[];
  /** Workloads that create selected pods, or pods of a release in the history. */
  sources: PodSource[];
  controllers: ForeignController[];
}

/** A prerequisite that is not met. */
export interface Unmet {
  /** As kubectl names it, such as `job/backup`. */
  name: string;
  why: string;
  /** Waiting will not help. */
  stalled?: boolean;
}

/** A Migrator and its related objects, as read from the API server. */
export interface Snapshot {
  migrator: Migrator;
  backup: Backup | undefined;
  /** The pods that its selector matches, and the workloads whose template it matches. */
  pods: Pod[];
  workloads: Workload[];
  /** What the selected pods come from, of any kind. */
  owners: Owner[];
  /** The access modes of the claims that the workloads mount. */
  accessModes: Record<string, string[]>;
  /** The Job with the name that the Migrator's would have, and the pods of any such Job, past or present. */
  job: Job | undefined;
  jobPods: Pod[];
  postJob: Job | undefined;
  postJobPods: Pod[];
  /** Warning Events about a Job that has not begun, or about its pod. */
  warnings: Warning[];
  /** Another workload that was still starting during the try that has just failed. */
  startingWorkload?: string | undefined;
  /** What `spec.after` still waits for. It is read only when a migration is due. */
  unmet?: Unmet[] | undefined;
  /** Read only while the post step is waiting and no selected pod of an older release is left. */
  neighbours?: Neighbours | undefined;
}

export interface Limits {
  historyLimit: number;
  /** How long a deploy must stay as it is before its Job is made. */
  settleMs: number;
  /** The pause after the first failed try. It doubles with each further one. */
  retryDelayMs: number;
  /** How long a pod may take from the injector's answer to being stored. */
  drainMs: number;
}

/** What follows from a snapshot, whatever its status says. */
export interface Observed extends Snapshot, Limits {
  run: Run | undefined;
  postRun: Run | undefined;
  /** The selected pods that count, oldest first. */
  selected: SelectedPod[];
  options: Options;
  now: number;
}

export interface Want {
  release: string;
  /** The revision's fingerprint and name, as far as known; the first is stable. Empty if only the release counts. */
  revision: string[];
  workload?: Workload;
  /** The pod that asks for the release, where there is no workload template to follow. */
  pod?: SelectedPod;
}

/** A release that needs a Job. */
export interface Target {
  release: string;
  /** Every wanted revision of the release. One run covers them all. */
  revisions: string[];
  workloads: Workload[];
  rerun: string | undefined;
}

export interface Context extends Observed {
  /** The status, including every decision made so far. */
  status: MigratorStatus;
  wanted: Want[];
  /** The releases that need a Job, in their order. */
  due: Target[];
}

/** `post` marks a step for the Job after the rollout. */
export type Step = { post?: boolean } & (
  | { action: 'none' | 'start' | 'delete' }
  | { action: 'wait'; ms: number }
  | ({ action: 'create' } & JobRequest)
);
