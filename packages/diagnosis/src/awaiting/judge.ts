// Whether an object of any kind has reached the state that a deploy waits for.
import { migratorSchema, progressOf } from '@podtender/migrations';
import { otherObjectSchema } from '../custom-resources.ts';
import { explanation, withFindings } from '../explanation.ts';
import type { Finding, Sources } from '../finding.ts';
import { withNextHops } from '../hops/follow.ts';
import { isWorkload, type AnyTarget, type Target } from '../kinds.ts';
import { anyObjectSchema, conditionOf, isReady, podSchema, quoted, readySince, workloadSchema } from '../objects.ts';
import { explainPod } from '../pods.ts';
import { explainOwn, readTarget } from '../target.ts';
import { outcomeOf, type Goal, type Verdict } from './verdict.ts';
import { judgeWorkload } from './workloads.ts';

/** A runner outside the cluster cannot be detected, but it notices a Migrator within this time even without the bus. */
const NOTICED_WITHIN_MS = 30_000;

async function judgePod(target: Target, sources: Sources): Promise<Verdict> {
  const pod = await readTarget(target, podSchema, sources);
  const told = await explainPod(pod, sources, { alone: true });
  const identity = pod.metadata.uid;
  if (pod.status.phase === 'Succeeded') return { identity, outcome: 'done', explanation: told };
  const serves = pod.spec.restartPolicy === 'Always' && isReady(pod);
  const outcome = outcomeOf(told.findings, serves ? 'done' : 'waiting');
  return { identity, outcome, explanation: told, readySince: readySince(pod) };
}

/** Findings for a Migrator that the runner has not seen yet, or that selects nothing. */
async function unnoticed(target: Target, sources: Sources): Promise<Finding[]> {
  const migrator = await readTarget(target, migratorSchema, sources);
  const { namespace, name, generation, creationTimestamp } = migrator.metadata;
  const usual = { concerns: 'podtender' as const, passing: true };
  if (migrator.crd !== 'no-history' && migrator.status.observedGeneration !== generation) {
    const idle = await sources.podtender.whyIdle('migration-runner', namespace);
    const why = `The migration-runner has not seen Migrator ${name} yet.${idle ? ' Nothing runs this Migrator.' : ''}`;
    const final =
      idle !== undefined && generation === 1 && sources.now - Date.parse(creationTimestamp ?? '') > NOTICED_WITHIN_MS;
    return [
      { ...usual, cause: 'migration-pending', why, next: [idle ?? 'If this lasts, see: podtender status'], final },
    ];
  }
  if (progressOf(migrator)?.reason !== 'Unknown') return [];
  const why = `Migrator ${name} selects no pod and no workload, so it migrates nothing.`;
  return [
    { ...usual, cause: 'migrator-unused', why, next: ['Correct its selector.'], since: creationTimestamp ?? undefined },
  ];
}

/**
 * Whether a finding blocks a deploy. A doubtful Service port does not, nor does a CronJob's last run, nor a post step
 * unless the goal includes it.
 */
function counts({ cause, unsure }: Finding, { kind }: AnyTarget, { until }: Goal): boolean {
  if (/^post-step-(waiting|failed)$/.test(cause)) return until === 'post';
  return kind === 'cronjob' ? cause === 'terminating' : !(unsure && cause === 'service-port');
}

async function judgeOther(target: AnyTarget, goal: Goal, sources: Sources): Promise<Verdict> {
  const { metadata, status } = await readTarget(target, otherObjectSchema, sources);
  const { explanation: told } = await explainOwn(target, sources);
  const own = told.findings.filter((finding) => counts(finding, target, goal));
  const findings =
    !target.type && target.kind === 'migrator' && own.length === 0 ? await unnoticed(target, sources) : own;
  const state = told.state ?? 'it is in place';
  // kstatus treats a custom resource with no status as ready, but a new one may be about to get its first status.
  const isNew = target.type?.apiVersion.includes('.') && !/\.k8s\.io\//.test(target.type.apiVersion) && !status;
  return {
    identity: metadata.uid,
    outcome: outcomeOf(findings, 'done'),
    explanation: explanation(told.kind, told, { findings, state }, sources.now),
    readySince: isNew ? Date.parse(metadata.creationTimestamp ?? '') : undefined,
  };
}

async function judgeOwn(target: AnyTarget, goal: Goal, sources: Sources): Promise<Verdict> {
  if (!target.type && isWorkload(target.kind)) return judgeWorkload(target.kind, target, goal, sources);
  return !target.type && target.kind === 'pod' ? judgePod(target, sources) : judgeOther(target, goal, sources);
}

/** Throws NotFound when there is no such object. */
export async function judge(target: AnyTarget, goal: Goal, sources: Sources): Promise<Verdict> {
  const verdict = await judgeOwn(target, goal, sources);
  return { ...verdict, explanation: await withNextHops(verdict.explanation, sources) };
}

/** How a Job ended, by its last state, or else by its Events. */
async function endOfJob(earlier: Verdict, lastState: unknown, { reader }: Sources) {
  const { conditions = [] } = workloadSchema.safeParse(lastState).data?.status ?? {};
  if (conditionOf(conditions, 'Complete', 'True') ?? conditionOf(conditions, 'SuccessCriteriaMet', 'True'))
    return { reason: 'Completed' };
  const failure = conditionOf(conditions, 'Failed', 'True') ?? conditionOf(conditions, 'FailureTarget', 'True');
  const events = failure ? [] : await reader.events(earlier.explanation);
  return (
    failure ??
    events.findLast(({ reason }) => /^(Completed|\w+Exceeded|PodFailurePolicy|\w*FailedIndexes)$/.test(reason))
  );
}

/**
 * Judges a Job or pod that was deleted as it ended, as a hook or a Job with a short TTL is. `lastState` is what a watch
 * last saw of it. Undefined when nothing shows that it had ended.
 */
export async function judgeRemoved(
  earlier: Verdict,
  lastState: unknown,
  sources: Sources,
): Promise<Verdict | undefined> {
  const { kind, uid } = earlier.explanation;
  const own = anyObjectSchema.safeParse(lastState).data?.metadata.uid === uid ? lastState : undefined;
  const hasSucceeded = kind === 'pod' && podSchema.safeParse(own).data?.status.phase === 'Succeeded';
  if (kind === 'job' && earlier.outcome !== 'waiting') return earlier;
  const end = kind === 'job' ? await endOfJob(earlier, own, sources) : hasSucceeded && { reason: 'Completed' };
  if (!end) return undefined;
  if (end.reason === 'Completed') {
    const state = 'it is complete, and has been deleted';
    return {
      ...earlier,
      outcome: 'done',
      explanation: explanation(kind, earlier.explanation, { findings: [], state }, sources.now),
    };
  }
  const why = `It has failed, and has been deleted: ${quoted(end)}`;
  const failure: Finding = { cause: 'job-failed', concerns: 'kubernetes', why, next: [], final: true };
  return {
    ...earlier,
    outcome: 'failed',
    explanation: { ...withFindings(earlier.explanation, [failure], sources.now), state: undefined },
  };
}
