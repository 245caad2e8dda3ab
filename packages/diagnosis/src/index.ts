// What blocks an object, down to the root cause. `explain`, `wait`, `check` and the diagnoser all use this package. It
// does no I/O of its own: it asks a `Reader`, which `./api-reader` implements for the API server.
export { allowingForDependencies } from './awaiting/dependencies.ts';
export { judge, judgeRemoved } from './awaiting/judge.ts';
export { outcomeOf, type Goal, type Verdict } from './awaiting/verdict.ts';
export { CAUSES } from './cause.ts';
export { cronJobSchema, overdueFrom } from './cron-jobs.ts';
export { explanation, rootOf, withFindings, type Explanation, type Held } from './explanation.ts';
export { counted, listed, type Finding, type Podtender, type Sources } from './finding.ts';
export { withNextHops } from './hops/follow.ts';
export { incidentsOf, withOwners, type Incident, type Owned } from './incidents.ts';
export {
  isNamespaced,
  KIND_NAMES,
  kindOf,
  resourceOf,
  typeOf,
  TYPES,
  WORKLOAD_KINDS,
  type AnyTarget,
  type Kind,
  type Target,
} from './kinds.ts';
export { migratorLooksHealthy } from './migrators.ts';
export { isDraining } from './nodes.ts';
export { anyObjectSchema, controllerOf, nodeSchema, workloadSchema } from './objects.ts';
export { ownerOf } from './owners.ts';
export { isStuck, stuckFrom } from './stuck-after.ts';
export { fewAtATime, once } from './reader.ts';
export { rootCausesOf, type RootCause } from './root-causes.ts';
export { findStuck, type Search, type StuckObjects } from './stuck.ts';
export { claimLooksHealthy, crashingUntil, suspectUntil, troubledUntil } from './suspects.ts';
export { explainTarget, NotFound } from './target.ts';
export { volumeLooksHealthy } from './volumes.ts';
