export * from './admission/catalog.ts';
export * from './admission/removal.ts';
export * from './admission/start.ts';
export { backupManifest, backupName, type Backup } from './api/backup.ts';
export * from './api/client.ts';
export * from './api/conditions.ts';
export * from './api/formats.ts';
export {
  MIGRATOR_TYPE,
  selectorOf,
  selectorTextOf,
  type Condition,
  type Migrator,
  type MigratorStatus,
  type Request,
  type RunRecord,
} from './api/migrator.ts';
export * from './api/names.ts';
export { REQUEST, WAYS_TO_WAIT, wayToWaitOf } from './api/options.ts';
export { whyRefused } from './api/requests.ts';
export type { Context, Snapshot } from './context.ts';
export { jobManifest } from './job/manifest.ts';
export { adviceIfForeign } from './job/model.ts';
export type { JobRequest } from './job/request.ts';
export { isQueued, isUnstarted, JOB_UNSTARTED, jobSchema, type Job, type Run } from './job/run.ts';
export { readTemplate } from './job/template.ts';
export { noticeOf, type Notice } from './notices.ts';
export { contextOf, planFor, type Plan } from './plan.ts';
export { mayFence } from './post/observe.ts';
export { jobFor } from './pre/decide.ts';
export { migrationOf } from './pre/observe.ts';
export { resumeStep, stepsAfterDeletion, type RolloutStep } from './pre/rollouts.ts';
export * from './read.ts';
export { entryOf, fencedBy, isCovered, isMigrated, latestOf, mayStart } from './releases/history.ts';
export { gateIndex, hasExited, selectedPodOf } from './releases/pods.ts';
export { getWorkload, readSelected } from './releases/read.ts';
export { awaitedReleases, releaseOf, revisionOf } from './releases/release.ts';
export { CONTROLLER_REVISIONS, kindOf, revisionSchema, workloadFrom } from './releases/workloads.ts';
