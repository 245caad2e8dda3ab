// What holds an object, down to the root cause. `explain`, `wait`, `check` and the diagnoser all decide with this.
// It does no I/O of its own: it asks a `Reader`, and `./api-reader` has the one for the API server.
export { cronJobSchema, dueAt } from './cron-jobs.ts';
export { isStuck, type Explanation, type Held } from './explanation.ts';
export { listed, type Finding, type Podtender, type Sources } from './finding.ts';
export { incidentsIn, type Incident } from './incidents.ts';
export { isNamespaced, KIND_NAMES, kindOf, TYPES, type Kind, type Target, WORKLOAD_KINDS } from './kinds.ts';
export { migratorLooksWell } from './migrators.ts';
export { workloadSchema } from './objects.ts';
export { inBatches, once, UNSEEN } from './reader.ts';
export { judgeRemovedJob, judgeRollout, mayBeAwaited, type Verdict } from './rollout.ts';
export { findStuck, type StuckObjects } from './stuck.ts';
export { claimLooksWell, suspectUntil, workloadLooksWell } from './suspects.ts';
export { explainTarget, NotFound } from './target.ts';
