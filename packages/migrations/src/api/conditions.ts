import type { Condition, Migrator, MigratorStatus } from './migrator.ts';
import { timestamp } from './time.ts';

/** The MigrationsReady status for each reason. The first eight reasons come from migrations-operator. */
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
  WaitingForPrerequisite: 'False',
  StoppingPods: 'False',
  ReplacingPods: 'False',
  ReleaseFenced: 'False',
} as const;

export interface Progress {
  reason: keyof typeof STATUS_BY_REASON;
  release: string | undefined;
  message: string;
  /** The wanted release cannot proceed until someone acts. */
  stalled?: boolean;
}

export interface PostProgress {
  reason:
    | `PostMigrations${'Succeeded' | 'Skipped' | 'Running' | 'Failed'}`
    | `WaitingFor${'Migration' | 'OldPods' | 'ReadyPod' | 'Rollout' | 'Workloads' | 'Delay' | 'Approval'}`
    | 'Fencing'
    | 'Error'
    | 'CreateError';
  release: string | undefined;
  message: string;
}

export function conditionOf({ status }: Pick<Migrator, 'status'>, type: string): Condition | undefined {
  return status.conditions?.find((condition) => condition.type === type);
}

export function progressOf(migrator: Pick<Migrator, 'status'>): Condition | undefined {
  return conditionOf(migrator, 'MigrationsReady');
}

export function postProgressOf(migrator: Pick<Migrator, 'status'>): Condition | undefined {
  return conditionOf(migrator, 'PostMigrationsReady');
}

export const APPLY_CRD = 'podtender migrations crd | kubectl apply --server-side --force-conflicts -f -';
export const HISTORY_PRUNED = `The installed CRD drops status.history, so a rollback runs its migration again. Apply podtender's: ${APPLY_CRD}`;
export const CRD_OUTDATED = `the CRD of Migrators needs updating, since it drops the newer fields, and so a deploy that changes no image runs no migration. Run this, then apply your Migrators again: ${APPLY_CRD}`;

const MAX_MESSAGE = 2000;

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

function failureFor(release: string | undefined, post: PostProgress | undefined): PostProgress | undefined {
  return post?.reason === 'PostMigrationsFailed' && post.release === release ? post : undefined;
}

/** Sets the conditions. A failed post step affects `Ready` and `Stalled` only while its release is the wanted one. */
export function withProgress(
  status: MigratorStatus,
  { progress, postProgress }: { progress: Progress; postProgress: PostProgress | undefined },
  migrator: Migrator,
  now: number,
): MigratorStatus {
  const { reason, release, message } = progress;
  const state = STATUS_BY_REASON[reason];
  const postFailure = state === 'True' ? failureFor(release, postProgress) : undefined;
  const ready = postFailure ? 'False' : state;
  const stall = progress.stalled ? progress : postFailure;
  const postIsOver = /^PostMigrations(Succeeded|Skipped)$/.test(postProgress?.reason ?? '');
  const wanted = {
    MigrationsReady: { status: state, reason, message },
    Ready: {
      status: ready,
      reason: ready === 'True' ? 'CompositeReady' : 'CompositeNotReady',
      message: postFailure?.message ?? message,
    },
    // kstatus, and so Flux and Helm 4, take this for a failure that is not worth waiting out.
    Stalled: stall && { status: 'True', reason: stall.reason, message: stall.message },
    HistoryKept:
      migrator.crd === 'no-history'
        ? { status: 'False', reason: 'CRDPrunesHistory', message: HISTORY_PRUNED }
        : undefined,
    PostMigrationsReady: postProgress && {
      status: postIsOver ? 'True' : 'False',
      reason: postProgress.reason,
      message: postProgress.message,
    },
  };
  const observed = { ...status, observedGeneration: migrator.metadata.generation, release };
  return withConditions(observed, wanted, migrator, now);
}
