// From the causes to an answer about one object.
import { hasEnded, type Claim } from '@podtender/contracts';
import { formatQuantity, podRequests } from '@podtender/kube';
import { claimCauses, holderOf, NO_CONSUMER } from './causes/disks.ts';
import { migrationCauses } from './causes/migrations.ts';
import { ownCauses, withoutSymptoms } from './causes/own.ts';
import { failedRollouts, migratorsSelecting, postStepCauses } from './causes/releases.ts';
import { endOf, workloadCauses } from './causes/workloads.ts';
import { inOrder, type Finding, type Sources } from './finding.ts';
import { conditionOf, quoted, type Kind, type Pod, type Workload, type WorkloadKind } from './objects.ts';

export interface Explanation {
  kind: Kind;
  namespace: string;
  name: string;
  uid: string;
  stuck: boolean;
  since: string | null;
  /** How it is, when nothing holds it. */
  state: string | undefined;
  /** What its held pods have reserved on their nodes. */
  held: Held;
  /** For a workload, each names the pods that it is true of. */
  findings: (Finding & { pods?: string[] })[];
}

export type Held = Record<'cpu' | 'memory' | 'gpu', string>;

/** How long a step that all objects go through may take before it counts as stuck. */
const PATIENCE_MS = 120_000;
const GPU = /\/(v?gpu(\.shared)?|mig-.+|i915|xe)$/;

export function isStuck({ passing, since }: Finding): boolean {
  return !passing || Date.now() - Date.parse(since ?? '') > PATIENCE_MS;
}

export function heldBy(pods: Pod[]): Held {
  const placed = pods.filter((pod) => pod.spec.nodeName && !hasEnded(pod));
  const amounts = placed.flatMap(({ spec }) => [...podRequests(spec)]);
  const total = (name: string, fits = (resource: string): boolean => resource === name): string =>
    formatQuantity(
      name,
      amounts.reduce((sum, [resource, amount]) => (fits(resource) ? sum + amount : sum), 0n),
    );
  return { cpu: total('cpu'), memory: total('memory'), gpu: total('gpu', (resource) => GPU.test(resource)) };
}

function explanation(
  kind: Kind,
  { namespace = '', name, uid }: Claim['metadata'],
  { findings, state, pods = [] }: Pick<Explanation, 'findings'> & { state: string; pods?: Pod[] },
): Explanation {
  const stuck = findings.some(isStuck);
  const since = inOrder(findings.filter((each) => !stuck || isStuck(each)).map((each) => each.since))[0] ?? null;
  const held = heldBy(findings.length > 0 ? pods : []);
  return { kind, namespace, name, uid, stuck, since, state: findings.length > 0 ? undefined : state, held, findings };
}

export function looksWell({ metadata, status }: Pod): boolean {
  const ready = conditionOf(status.conditions, 'Ready', 'True') !== undefined;
  const running = status.containerStatuses.every(({ state }) => state?.running);
  return ready && running && !metadata.deletionTimestamp;
}

async function podCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  if (looksWell(pod)) return [];
  const migrations = pod.metadata.deletionTimestamp ? [] : await migrationCauses(pod, sources);
  return withoutSymptoms([...migrations, ...(await ownCauses(pod, sources))]);
}

function stateOf({ status }: Pod): string {
  if (status.phase !== 'Failed') return status.phase === 'Succeeded' ? 'it has succeeded' : 'it is running';
  const failed = [...status.initContainerStatuses, ...status.containerStatuses].find(
    ({ state }) => state?.terminated?.exitCode,
  );
  const exit = failed && `container ${failed.name} exited with ${failed.state?.terminated?.exitCode ?? ''}`;
  return ['it has failed', quoted(status) || exit].filter(Boolean).join(': ');
}

export async function explainPod(pod: Pod, sources: Sources): Promise<Explanation> {
  const findings = await podCauses(pod, sources);
  return explanation('pod', pod.metadata, { findings, state: stateOf(pod), pods: [pod] });
}

export async function explainClaim(claim: Claim, sources: Sources): Promise<Explanation> {
  const findings = await claimCauses(claim, sources);
  const idle = findings.find(({ cause }) => cause === NO_CONSUMER);
  if (idle) return explanation('pvc', claim.metadata, { findings: [], state: idle.why });
  const holder = findings.length === 0 ? await holderOf(claim, sources) : undefined;
  const state = `it is bound to ${claim.spec.volumeName ?? ''}${holder ? `, which is ${holder.told}` : ''}`;
  return explanation('pvc', claim.metadata, { findings, state });
}

const AT_ONCE = 16;

/** Keeps the calls to the API server few at a time. */
export async function inBatches<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += AT_ONCE) {
    results.push(...(await Promise.all(items.slice(start, start + AT_ONCE).map(work))));
  }
  return results;
}

/** Pods that are held alike are told of once, by the example of the one that has waited longest. */
function merged(told: Explanation[]): Explanation['findings'] {
  const groups = new Map<string, Finding & { pods: string[] }>();
  for (const { name, uid, findings } of told.toSorted((a, b) => (a.since ?? '').localeCompare(b.since ?? ''))) {
    for (const finding of findings) {
      const key = `${finding.cause} ${finding.why.replaceAll(name, '').replaceAll(uid, '')}`;
      const group = groups.get(key) ?? { ...finding, involves: [...(finding.involves ?? []), uid], pods: [] };
      group.pods.push(name);
      groups.set(key, group);
    }
  }
  return [...groups.values()];
}

export async function explainWorkload(
  kind: WorkloadKind,
  workload: Workload,
  pods: Pod[],
  sources: Sources,
): Promise<Explanation> {
  const { metadata, spec, status } = workload;
  const told = await inBatches(pods, (pod) => explainPod(pod, sources));
  const own = [...(await workloadCauses(kind, workload, sources)), ...merged(told)];
  const migrators =
    kind === 'job' || own.some(({ concerns }) => concerns === 'podtender')
      ? []
      : await migratorsSelecting(pods, sources);
  const findings = [...own, ...(await Promise.all(migrators.map((each) => postStepCauses(each, sources)))).flat()];
  const working =
    kind === 'job'
      ? `${status.active ?? 0} of its pods ${status.active === 1 ? 'is' : 'are'} at work`
      : `${status.readyReplicas ?? 0} of its ${spec.replicas ?? 1} pods ${status.readyReplicas === 1 ? 'is' : 'are'} ready`;
  const held = pods.filter((_, index) => told[index]?.findings.length);
  const state = [endOf(workload) ?? working, ...failedRollouts(migrators)].join('. ');
  return explanation(kind, metadata, { findings, state, pods: held });
}
