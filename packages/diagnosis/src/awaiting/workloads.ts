// Whether a rollout or a Job has finished, and whether waiting can still help.
import { hash } from 'node:crypto';
import { hasEnded } from '@podtender/contracts';
import { selectorText } from '@podtender/kube';
import { entryOf, selectedPodOf, type Migrator } from '@podtender/migrations';
import * as z from 'zod';
import type { Cause } from '../cause.ts';
import { migratorsOf, postStepCauses } from '../causes/releases.ts';
import { isOutdated, REVISION } from '../causes/workloads.ts';
import { explanation, merged, type Explanation } from '../explanation.ts';
import { command, counted, type Finding, type Sources } from '../finding.ts';
import { TYPES, type Target, type WorkloadKind } from '../kinds.ts';
import {
  anyObjectSchema,
  conditionOf,
  controllerOf,
  isReady,
  readySince,
  workloadSchema,
  type Pod,
  type Workload,
} from '../objects.ts';
import { explainPod } from '../pods.ts';
import { fewAtATime } from '../reader.ts';
import { countsOf } from '../suspects.ts';
import { readTarget } from '../target.ts';
import { besideMigrations, causesOf, migrationsOf, podsOf, progressOf } from '../workloads.ts';
import { outcomeOf, type Goal, type Verdict } from './verdict.ts';

const templateSchema = z.object({ spec: z.object({ template: z.unknown() }) });
const DEPLOYMENT_REVISION = 'deployment.kubernetes.io/revision';
const CRASHES: Cause[] = ['crash-loop', 'probe-kills'];
/** Causes that block success although the pod counts as available, as it may without a readiness probe. */
const UNSOUND: Cause[] = [...CRASHES, 'probe-failing', 'disk-failed'];

interface Rollout {
  kind: WorkloadKind;
  workload: Workload;
  /** The pods of the current template; `old` has the others. */
  current: Pod[];
  old: Pod[];
}

async function isCurrent(
  kind: WorkloadKind,
  { metadata, spec, status }: Workload,
  { reader }: Sources,
): Promise<(pod: Pod) => boolean> {
  const has = (label: string, value: string | undefined) => (pod: Pod) => pod.metadata.labels?.[label] === value;
  if (kind === 'statefulset') return has(REVISION, status.updateRevision);
  if (kind === 'daemonset')
    return has('pod-template-generation', metadata.annotations?.['deprecated.daemonset.template.generation']);
  if (kind !== 'deployment') return () => true;
  const [newest] = await reader.list(TYPES.replicaset, anyObjectSchema, {
    namespace: metadata.namespace,
    labelSelector: selectorText(spec.selector ?? {}),
    keep: (each) =>
      controllerOf(each.metadata)?.uid === metadata.uid &&
      each.metadata.annotations?.[DEPLOYMENT_REVISION] === metadata.annotations?.[DEPLOYMENT_REVISION],
  });
  return (pod) => controllerOf(pod.metadata)?.uid === newest?.metadata.uid;
}

const isLive = (pod: Pod): boolean => !hasEnded(pod) && !pod.metadata.deletionTimestamp;

/** Whether the rollout is done, as in `kubectl rollout status`. Also counts ready pods, as the status may be stale. */
function hasArrived({ kind, workload, current, old }: Rollout, { acceptsOnDelete }: Goal): boolean {
  const { spec, status } = workload;
  if (kind === 'job') return conditionOf(status.conditions, 'Complete', 'True') !== undefined;
  const { wanted, present, updated, available } = countsOf(kind, workload);
  if ([...current, ...old].filter((pod) => isLive(pod) && isReady(pod)).length < wanted) return false;
  if (kind === 'deployment') return updated >= wanted && present === updated && available >= updated;
  const { type, rollingUpdate: { partition = 0 } = {} } = spec.updateStrategy ?? {};
  return available >= wanted && ((type === 'OnDelete' && acceptsOnDelete) || updated >= wanted - partition);
}

function postStepIsOver(migrator: Migrator, pods: Pod[]): boolean {
  const states = pods.map((pod) => entryOf(migrator.status, selectedPodOf(pod, migrator).release)?.post?.state);
  const isBehind = migrator.status.observedGeneration !== migrator.metadata.generation;
  return (
    !isBehind &&
    states.every((state) => (state ? /^(Succeeded|Skipped|Superseded)$/.test(state) : !migrator.spec?.post))
  );
}

async function postSteps(workload: Workload, pods: Pod[], sources: Sources): Promise<Finding[]> {
  const open = (await migratorsOf(workload, pods, sources)).filter((migrator) => !postStepIsOver(migrator, pods));
  const found = await fewAtATime(open, async (migrator): Promise<Finding[]> => {
    const causes = await postStepCauses(migrator, sources);
    const why = `Migrator ${migrator.metadata.name} has not begun the post step of this release.`;
    return causes.length > 0
      ? causes
      : [{ cause: 'post-step-waiting', concerns: 'podtender', why, next: [], passing: true }];
  });
  return found.flat();
}

/** Findings for old pods that have yet to go, except those that a StatefulSet's partition keeps. */
async function oldPods({ kind, workload, old }: Rollout, sources: Sources): Promise<Finding[]> {
  const left = old.filter(
    (pod) => !hasEnded(pod) && (kind === 'statefulset' ? isOutdated(workload, pod) : !isLive(pod)),
  );
  if (left.length === 0) return [];
  const pods = left.map(({ metadata }) => metadata.name);
  const why = `${counted(pods.length, 'pod')} of an earlier template ${pods.length === 1 ? 'is' : 'are'} still stopping.`;
  const next = [command('kubectl', 'get', 'pod', '-n', workload.metadata.namespace, ...pods.slice(0, 3))];
  const stuck = merged((await fewAtATime(left, (pod) => explainPod(pod, sources))).filter((each) => each.stuck));
  return [
    { cause: 'old-pods', concerns: 'kubernetes', why, next, pods, passing: true, link: stuck.length > 0 },
    ...stuck,
  ];
}

async function findingsOf(
  rollout: Rollout,
  goal: Goal,
  sources: Sources,
): Promise<{ findings: Finding[]; held: Pod[] }> {
  const { kind, workload, current, old } = rollout;
  // An old pod can block a StatefulSet or a DaemonSet, so explain it too; its trouble is never a final failure.
  const pods = kind === 'deployment' ? current : [...current, ...old];
  const told = await fewAtATime(pods, async (pod): Promise<Explanation> => {
    const its = await explainPod(pod, sources);
    // A Job counts its pods' crashes, and gives up by itself.
    const counts = ({ cause }: Finding): boolean =>
      current.includes(pod) && (kind !== 'job' || !CRASHES.includes(cause));
    return { ...its, findings: its.findings.map((each) => ({ ...each, final: each.final === true && counts(each) })) };
  });
  const { own, ofPods } = await causesOf({ kind, workload, pods, told }, sources);
  const direct = [...own, ...ofPods].filter(({ cause }) => cause !== 'on-delete' || !goal.acceptsOnDelete);
  const { findings: waits } = await migrationsOf({ kind, workload, pods, direct }, sources);
  return { findings: besideMigrations(direct, waits), held: pods.filter((_, index) => told[index]?.findings.length) };
}

export async function judgeWorkload(
  kind: WorkloadKind,
  target: Target,
  goal: Goal,
  sources: Sources,
): Promise<Verdict> {
  const workload = await readTarget(target, workloadSchema, sources);
  const { metadata, status } = workload;
  const { template } = (await readTarget(target, templateSchema, sources)).spec;
  // A queue may edit the template of a Job that it has suspended.
  const identity = `${metadata.uid} ${kind === 'job' ? '' : hash('sha256', JSON.stringify(template))}`;
  const verdict = (otherwise: Verdict['outcome'], state: string, findings: Finding[], pods: Pod[] = []): Verdict => ({
    identity,
    outcome: outcomeOf(findings, otherwise),
    explanation: explanation(kind, metadata, { findings, state, pods }, sources.now),
  });
  if (kind !== 'job' && (status.observedGeneration ?? 0) < (metadata.generation ?? 0)) {
    // The generation stays unobserved while the old pods are kept for a migration.
    const { findings } = await migrationsOf({ kind, workload, pods: [], direct: [] }, sources);
    const { own } = await causesOf({ kind, workload, pods: [], told: [] }, sources);
    return verdict('waiting', 'its controller has not seen this generation yet', findings.length > 0 ? findings : own);
  }
  const [all, ofThisTemplate] = await Promise.all([
    podsOf(kind, workload, sources),
    isCurrent(kind, workload, sources),
  ]);
  const rollout = {
    kind,
    workload,
    current: all.filter(ofThisTemplate),
    old: all.filter((pod) => !ofThisTemplate(pod)),
  };
  const { findings, held } = await findingsOf(rollout, goal, sources);
  const state = progressOf(kind, workload);
  const holdsBack = ({ cause, concerns, final, since }: Finding): boolean =>
    final === true ||
    (kind !== 'job' && UNSOUND.includes(cause) && (since !== undefined || !CRASHES.includes(cause))) ||
    (concerns === 'podtender' && /^(migrat|release|post-step)/.test(cause));
  if (!hasArrived(rollout, goal) || findings.some(holdsBack)) return verdict('waiting', state, findings, held);
  const serving = rollout.current.filter(isLive);
  const left = [
    ...(goal.until === 'post' ? await postSteps(workload, serving, sources) : []),
    ...(goal.until === 'old-pods-gone' ? await oldPods(rollout, sources) : []),
  ];
  return {
    ...verdict('done', state, left),
    readySince: serving.length > 0 ? Math.max(...serving.map(readySince)) : undefined,
  };
}
