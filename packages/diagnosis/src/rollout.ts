// Whether a rollout or a Job has arrived, and whether waiting can still help.
import { hash } from 'node:crypto';
import { hasEnded } from '@podtender/contracts';
import { selectorText } from '@podtender/kube';
import { entryOf, selectedPodOf, type Migrator } from '@podtender/migrations';
import * as z from 'zod';
import { migratorsOf, postStepCauses } from './causes/releases.ts';
import { REVISION } from './causes/workloads.ts';
import { explanation, type Explanation } from './explanation.ts';
import type { Finding, Sources } from './finding.ts';
import { isWorkload, TYPES, type Kind, type Target, type WorkloadKind } from './kinds.ts';
import {
  anyObjectSchema,
  conditionOf,
  controllerOf,
  podSchema,
  quoted,
  workloadSchema,
  type Pod,
  type Workload,
} from './objects.ts';
import { explainPod } from './pods.ts';
import { inBatches } from './reader.ts';
import { countsOf } from './suspects.ts';
import { readTarget } from './target.ts';
import { causesOf, migrationsOf, podsOf, progressOf } from './workloads.ts';

export interface Verdict {
  /** Changes when the object is replaced, or gets another template. Scaling leaves it. */
  identity: string;
  outcome: 'done' | 'waiting' | 'failed';
  /** Of this generation's pods alone. */
  explanation: Explanation;
}

export function mayBeAwaited(kind: Kind): boolean {
  return kind === 'pod' || isWorkload(kind);
}

const templateSchema = z.object({ spec: z.object({ template: z.unknown() }) });
const DEPLOYMENT_REVISION = 'deployment.kubernetes.io/revision';

/** The pods of the present template. */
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

/** As `kubectl rollout status` has it. Pods that are replaced only when someone deletes them need only be available. */
function hasArrived(kind: WorkloadKind, workload: Workload): boolean {
  const { spec, status } = workload;
  if (kind === 'job') return conditionOf(status.conditions, 'Complete', 'True') !== undefined;
  const { wanted, present, updated, available } = countsOf(kind, workload);
  const { type, rollingUpdate: { partition = 0 } = {} } = spec.updateStrategy ?? {};
  if (kind === 'deployment') return updated >= wanted && present === updated && available >= updated;
  return available >= wanted && (type === 'OnDelete' || updated >= wanted - partition);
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
  const found = await inBatches(open, async (migrator): Promise<Finding[]> => {
    const causes = await postStepCauses(migrator, sources);
    const why = `Migrator ${migrator.metadata.name} has not begun the post step of this release.`;
    return causes.length > 0
      ? causes
      : [{ cause: 'post-step-waiting', concerns: 'podtender', why, next: [], passing: true }];
  });
  return found.flat();
}

function outcomeOf(findings: Finding[], otherwise: Verdict['outcome']): Verdict['outcome'] {
  if (findings.length === 0) return otherwise;
  return findings.some(({ final }) => final) ? 'failed' : 'waiting';
}

async function judgeWorkload(
  kind: WorkloadKind,
  target: Target,
  withPost: boolean,
  sources: Sources,
): Promise<Verdict> {
  const workload = await readTarget(target, workloadSchema, sources);
  const { metadata, status } = workload;
  const { template } = (await readTarget(target, templateSchema, sources)).spec;
  // A queue may edit the template of a Job that it has suspended.
  const identity = `${metadata.uid} ${kind === 'job' ? '' : hash('sha256', JSON.stringify(template))}`;
  const verdict = (
    outcome: Verdict['outcome'],
    state: string,
    findings: Finding[] = [],
    pods: Pod[] = [],
  ): Verdict => ({
    identity,
    outcome,
    explanation: explanation(kind, metadata, { findings, state, pods }, sources.now),
  });
  if (kind !== 'job' && (status.observedGeneration ?? 0) < (metadata.generation ?? 0)) {
    // It stays so while its old pods are kept for a migration.
    const { findings } = await migrationsOf({ kind, workload, pods: [], direct: [] }, sources);
    const state = findings.length > 0 ? 'its old pods keep serving' : 'its controller has not seen this generation yet';
    return verdict(outcomeOf(findings, 'waiting'), state, findings);
  }
  const [all, ofThisTemplate] = await Promise.all([
    podsOf(kind, workload, sources),
    isCurrent(kind, workload, sources),
  ]);
  // A StatefulSet or a DaemonSet waits for an old pod, but its trouble is no failure of the new template.
  const pods = kind === 'deployment' ? all.filter(ofThisTemplate) : all;
  const told = await inBatches(pods, async (pod) => {
    const its = await explainPod(pod, sources);
    // A Job counts its pods' crashes, and gives up by itself.
    const counts = ({ cause }: Finding): boolean =>
      ofThisTemplate(pod) && (kind !== 'job' || !/^(crash-loop|probe-kills)$/.test(cause));
    return { ...its, findings: its.findings.map((each) => ({ ...each, final: each.final === true && counts(each) })) };
  });
  const { own, ofPods } = await causesOf({ kind, workload, pods, told }, sources);
  const { findings: waits } = await migrationsOf({ kind, workload, pods, direct: [...own, ...ofPods] }, sources);
  const findings = [...waits, ...own, ...ofPods];
  const state = progressOf(kind, workload);
  const held = pods.filter((_, index) => told[index]?.findings.length);
  if (findings.some(({ final }) => final)) return verdict('failed', state, findings, held);
  // Without a readiness probe, a pod that keeps crashing is available between two crashes.
  const crashes = ofPods.some(({ cause, since }) => /^(crash-loop|probe-kills)$/.test(cause) && since);
  if (waits.length > 0 || !hasArrived(kind, workload) || (kind !== 'job' && crashes))
    return verdict('waiting', state, findings, held);
  const serving = pods.filter((pod) => ofThisTemplate(pod) && !hasEnded(pod) && !pod.metadata.deletionTimestamp);
  const post = withPost ? await postSteps(workload, serving, sources) : [];
  return verdict(outcomeOf(post, 'done'), state, post);
}

async function judgePod(target: Target, sources: Sources): Promise<Verdict> {
  const pod = await readTarget(target, podSchema, sources);
  const told = await explainPod(pod, sources, { alone: true });
  const serves =
    pod.spec.restartPolicy === 'Always' &&
    conditionOf(pod.status.conditions, 'Ready', 'True') &&
    told.findings.length === 0;
  const outcome =
    serves || pod.status.phase === 'Succeeded'
      ? 'done'
      : told.findings.some(({ final }) => final)
        ? 'failed'
        : 'waiting';
  return { identity: pod.metadata.uid, outcome, explanation: told };
}

/** With `withPost`, a workload is done only once its Migrators' post steps are. */
export function judgeRollout(target: Target, withPost: boolean, sources: Sources): Promise<Verdict> {
  return isWorkload(target.kind) ? judgeWorkload(target.kind, target, withPost, sources) : judgePod(target, sources);
}

/** A Job with a short time to live, or a Helm hook, may be gone between two looks. Its Events tell how it ended. */
export async function judgeRemovedJob(earlier: Verdict, { reader, now }: Sources): Promise<Verdict | undefined> {
  const { kind, namespace, uid } = earlier.explanation;
  const events = kind === 'job' ? await reader.events({ namespace, uid }) : [];
  const end = events.findLast(({ reason }) =>
    /^(Completed|\w+Exceeded|PodFailurePolicy|\w*FailedIndexes)$/.test(reason),
  );
  if (!end) return undefined;
  const why = `It has failed, and has been deleted: ${quoted(end)}`;
  const findings: Finding[] =
    end.reason === 'Completed'
      ? []
      : [{ cause: 'job-failed', concerns: 'kubernetes', why, next: [], final: true, since: end.time }];
  const told = explanation(kind, earlier.explanation, { findings, state: 'it is complete, and has been deleted' }, now);
  return { ...earlier, outcome: findings.length > 0 ? 'failed' : 'done', explanation: told };
}
