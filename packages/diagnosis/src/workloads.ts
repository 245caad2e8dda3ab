import { PODS, selectorText } from '@podtender/kube';
import type { Migrator } from '@podtender/migrations';
import { failedRollouts, migratorsOf, postStepCauses, templateCauses } from './causes/releases.ts';
import { outdatedPod, unexplainedCauses, workloadCauses } from './causes/workloads.ts';
import { explanation, merged, type Explanation } from './explanation.ts';
import type { Finding, Sources } from './finding.ts';
import type { WorkloadKind } from './kinds.ts';
import { conditionOf, podSchema, type Pod, type Workload } from './objects.ts';
import { explainPod } from './pods.ts';
import { fewAtATime } from './reader.ts';
import { countsOf } from './suspects.ts';

export function isOwner(kind: WorkloadKind, { metadata }: Workload, pod: Pod): boolean {
  const hash = pod.metadata.labels?.['pod-template-hash'] ?? '';
  return (
    pod.metadata.namespace === metadata.namespace &&
    (pod.metadata.ownerReferences ?? []).some((owner) =>
      kind === 'deployment'
        ? // A long name is cut to make room for the hash.
          owner.kind === 'ReplicaSet' && owner.name === `${metadata.name.slice(0, 252 - hash.length)}-${hash}`
        : owner.uid === metadata.uid,
    )
  );
}

export function podsOf(kind: WorkloadKind, workload: Workload, { reader }: Sources): Promise<Pod[]> {
  const labelSelector = selectorText(workload.spec.selector ?? {});
  const keep = (pod: Pod): boolean => isOwner(kind, workload, pod);
  return reader.list(PODS, podSchema, { namespace: workload.metadata.namespace, labelSelector, keep });
}

export function progressOf(kind: WorkloadKind, workload: Workload): string {
  const { conditions, active = 0 } = workload.status;
  if (kind === 'job')
    return conditionOf(conditions, 'Complete', 'True')
      ? 'it is complete'
      : `${active} of its pods ${active === 1 ? 'is' : 'are'} active`;
  const { wanted, ready, updated } = countsOf(kind, workload);
  const behind = updated < wanted ? `, and ${updated} up to date` : '';
  // During a rollout, old pods count as ready too.
  if (ready > wanted) return `it wants ${wanted} and has ${ready} ready${behind}`;
  return `${ready} of its ${wanted} pods ${ready === 1 ? 'is' : 'are'} ready${behind}`;
}

/** The findings of the workload itself, and of its pods. `told` has an explanation for each of `pods`. */
export async function causesOf(
  { kind, workload, pods, told }: { kind: WorkloadKind; workload: Workload; pods: Pod[]; told: Explanation[] },
  sources: Sources,
): Promise<{ own: Finding[]; ofPods: Finding[] }> {
  const outdated =
    kind === 'statefulset' ? pods.flatMap((pod, index) => outdatedPod(workload, pod, told[index]) ?? []) : [];
  const own = [...(await workloadCauses(kind, workload, pods, sources)), ...outdated];
  // Skip the findings of an outdated pod, since the current template already has the fix.
  const ofPods = merged(
    told.filter(({ name }) => !outdated.some((finding) => finding.final && finding.pods?.includes(name))),
  );
  return { own: own.length + ofPods.length === 0 ? unexplainedCauses(kind, workload) : own, ofPods };
}

/**
 * A workload's Migrators, and the migrations that its template waits for. Both are empty for a Job, and if `direct`
 * already has a podtender finding.
 */
export async function migrationsOf(
  { kind, workload, pods, direct }: { kind: WorkloadKind; workload: Workload; pods: Pod[]; direct: Finding[] },
  sources: Sources,
): Promise<{ migrators: Migrator[]; findings: Finding[] }> {
  const isTold = kind === 'job' || direct.some(({ concerns }) => concerns === 'podtender');
  const migrators = isTold ? [] : await migratorsOf(workload, pods, sources);
  const found = await Promise.all(migrators.map((migrator) => templateCauses(workload, migrator, sources)));
  return { migrators, findings: found.flat() };
}

/** Joins the findings, dropping `pods-missing` while the workload waits for a migration, which explains it. */
export function besideMigrations(direct: Finding[], waits: Finding[]): Finding[] {
  return [...waits, ...direct.filter(({ cause }) => waits.length === 0 || cause !== 'pods-missing')];
}

/** Reads the workload's pods unless they are `given`. */
export async function explainWorkload(
  kind: WorkloadKind,
  workload: Workload,
  given: Pod[] | undefined,
  sources: Sources,
): Promise<Explanation> {
  const pods = given ?? (await podsOf(kind, workload, sources));
  const told = await fewAtATime(pods, (pod) => explainPod(pod, sources));
  const { own, ofPods } = await causesOf({ kind, workload, pods, told }, sources);
  const direct = [...own, ...ofPods];
  const { migrators, findings: waits } = await migrationsOf({ kind, workload, pods, direct }, sources);
  const posts = waits.length > 0 ? [] : await Promise.all(migrators.map((each) => postStepCauses(each, sources)));
  const findings = [...besideMigrations(direct, waits), ...posts.flat()];
  const held = pods.filter((_, index) => told[index]?.findings.length);
  const state = [progressOf(kind, workload), ...failedRollouts(migrators)].join('. ');
  return explanation(kind, workload.metadata, { findings, state, pods: held }, sources.now);
}
