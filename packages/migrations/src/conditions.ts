import { keepsHistory, type Condition, type Migrator, type MigratorStatus } from './migrator.ts';

/** With the status that each gives. All but the last two are migrations-operator's, and those need fields that it lacks. */
const STATUS_BY_REASON = {
  MigrationsSucceeded: 'True',
  MigrationsUpToDate: 'True',
  MigrationsRunning: 'False',
  MigrationsFailed: 'False',
  StaleJob: 'False',
  Error: 'False',
  CreateError: 'Unknown',
  Unknown: 'Unknown',
  WaitingForSpec: 'False',
  WaitingForPostStep: 'False',
} as const;

export interface Progress {
  reason: keyof typeof STATUS_BY_REASON;
  release: string | undefined;
  message: string;
  /** Pods wait, and will until someone acts. */
  stalled?: boolean;
}

export interface PostProgress {
  reason:
    | `PostMigrations${'Succeeded' | 'Skipped' | 'Running' | 'Failed'}`
    | `WaitingFor${'Migration' | 'OldPods' | 'ReadyPod' | 'Workloads' | 'Delay' | 'Approval'}`
    | 'Fencing'
    | 'Error'
    | 'CreateError';
  release: string | undefined;
  message: string;
}

export const APPLY_CRD = 'podtender migrations crd | kubectl apply --server-side --force-conflicts -f -';
export const HISTORY_PRUNED = `The installed CRD drops status.history, so a rollback runs its migration again. Apply podtender's: ${APPLY_CRD}`;
export const CRD_OUTDATED = `the CRD of Migrators needs updating, since it drops spec.post, job, forRelease and releaseLabel. Run this, then apply your Migrators again: ${APPLY_CRD}`;

const MAX_MESSAGE = 2000;

/** In whole seconds, as Kubernetes writes times. */
export function timestamp(now: number): string {
  return new Date(now).toISOString().replace(/\.\d+/, '');
}

type Wanted = Record<string, Pick<Condition, 'status' | 'reason' | 'message'> | undefined>;

/** Sets or removes the conditions of these types, and leaves any other. */
function withConditions(status: MigratorStatus, wanted: Wanted, migrator: Migrator, now: number): MigratorStatus {
  const before = status.conditions ?? [];
  const own = Object.entries(wanted).flatMap(([type, condition]) => {
    if (!condition) return [];
    const since = before.find((each) => each.type === type && each.status === condition.status)?.lastTransitionTime;
    return {
      ...condition,
      type,
      message: condition.message?.slice(0, MAX_MESSAGE),
      lastTransitionTime: since ?? timestamp(now),
      observedGeneration: migrator.metadata.generation,
    };
  });
  const kept = before.flatMap((each) =>
    each.type in wanted ? (own.find(({ type }) => type === each.type) ?? []) : each,
  );
  return { ...status, conditions: [...new Set([...kept, ...own])] };
}

export function withProgress(
  status: MigratorStatus,
  { reason, release, message, stalled }: Progress,
  migrator: Migrator,
  now: number,
): MigratorStatus {
  const state = STATUS_BY_REASON[reason];
  const wanted = {
    MigrationsReady: { status: state, reason, message },
    Ready: { status: state, reason: state === 'True' ? 'CompositeReady' : 'CompositeNotReady', message },
    // kstatus, and so Flux and Helm 4, take this for a failure that is not worth waiting out.
    Stalled: stalled ? { status: 'True', reason, message } : undefined,
    HistoryKept: keepsHistory(migrator)
      ? undefined
      : { status: 'False', reason: 'CRDPrunesHistory', message: HISTORY_PRUNED },
  };
  return withConditions(
    { ...status, observedGeneration: migrator.metadata.generation, release },
    wanted,
    migrator,
    now,
  );
}

export function withPostProgress(
  status: MigratorStatus,
  progress: PostProgress | undefined,
  migrator: Migrator,
  now: number,
): MigratorStatus {
  const { reason = '', message } = progress ?? {};
  const state = /^PostMigrations(Succeeded|Skipped)$/.test(reason) ? 'True' : 'False';
  return withConditions(status, { PostMigrationsReady: progress && { status: state, reason, message } }, migrator, now);
}
