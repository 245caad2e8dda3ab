// Why a node does not drain.
import { hasEnded } from '@podtender/contracts';
import { labelSelectorSchema, parseSelector, PODS, selectorText } from '@podtender/kube';
import * as z from 'zod';
import { whyDown } from './causes/nodes.ts';
import { explanation, merged, type Explanation } from './explanation.ts';
import { counted, kubectl, listed, patch, type Finding, type Sources } from './finding.ts';
import { webhookCauses } from './hops/webhooks.ts';
import { conditionsSchema, controllerOf, isReady, metadataSchema, podSchema, type Node, type Pod } from './objects.ts';
import { explainPod } from './pods.ts';
import { fewAtATime } from './reader.ts';

const BUDGETS = { apiVersion: 'policy/v1', plural: 'poddisruptionbudgets' };
const amount = z.union([z.number(), z.string()]).optional();
const count = z.number().default(0);
const budgetSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({
    selector: labelSelectorSchema.optional(),
    minAvailable: amount,
    maxUnavailable: amount,
    unhealthyPodEvictionPolicy: z.string().optional(),
  }),
  status: z
    .object({
      disruptionsAllowed: count,
      currentHealthy: count,
      desiredHealthy: count,
      expectedPods: count,
      conditions: conditionsSchema,
    })
    .prefault({}),
});
type Budget = z.infer<typeof budgetSchema>;

/** The autoscalers taint a node that they remove, and do not cordon it. */
export function isDraining({ metadata, spec }: Node): boolean {
  const leaving = spec.taints.some(({ key }) =>
    /^(ToBeDeletedByClusterAutoscaler|karpenter\.sh\/disrupt(ed|ion))$/.test(key),
  );
  return spec.unschedulable === true || leaving || metadata.deletionTimestamp !== undefined;
}

function covers({ metadata, spec }: Budget, pod: Pod): boolean {
  return (
    metadata.namespace === pod.metadata.namespace &&
    spec.selector !== undefined &&
    parseSelector(selectorText(spec.selector))(pod.metadata.labels)
  );
}

/** Whether the budget refuses the pod's eviction, by the API server's rules. */
function refuses({ spec, status }: Budget, pod: Pod): boolean {
  if (status.disruptionsAllowed > 0) return false;
  const isMet = status.desiredHealthy > 0 && status.currentHealthy >= status.desiredHealthy;
  return isReady(pod) || !(isMet || spec.unhealthyPodEvictionPolicy === 'AlwaysAllow');
}

async function blockedBy(budget: Budget, pods: Pod[], sources: Sources): Promise<Finding[]> {
  const { metadata, spec, status } = budget;
  const { currentHealthy, desiredHealthy, expectedPods } = status;
  const rule =
    spec.minAvailable === undefined
      ? `maxUnavailable: ${spec.maxUnavailable ?? ''}`
      : `minAvailable: ${spec.minAvailable}`;
  const unsynced = status.conditions.find(({ reason }) => reason === 'SyncFailed');
  const because =
    unsynced?.message ??
    `with ${rule} it needs ${desiredHealthy} healthy, and has ${currentHealthy} of ${counted(expectedPods, 'pod')}`;
  const why = `The PodDisruptionBudget ${metadata.namespace}/${metadata.name} allows no eviction: ${because}.`;
  const loosened = {
    minAvailable: Math.max(0, currentHealthy - 1),
    maxUnavailable: null,
    ...(!pods.every(isReady) && { unhealthyPodEvictionPolicy: 'AlwaysAllow' }),
  };
  const remedy = currentHealthy < expectedPods ? 'Fix its pods that are not ready' : 'Add a replica';
  const next = [
    `${remedy}, or loosen the budget, which lets the application run with one pod fewer:`,
    patch('poddisruptionbudget', metadata, { spec: loosened }),
  ];
  const own: Finding = {
    cause: 'drain-blocked',
    concerns: 'kubernetes',
    why,
    next,
    pods: pods.map((pod) => pod.metadata.name),
  };
  if (currentHealthy >= expectedPods) return [own];
  const listing = {
    namespace: metadata.namespace,
    labelSelector: selectorText(spec.selector ?? {}),
    keep: (pod: Pod) => !isReady(pod),
  };
  const told = await fewAtATime(await sources.reader.listIfAllowed(PODS, podSchema, listing), (pod) =>
    explainPod(pod, sources),
  );
  // A budget normally blocks for a while in any drain, until an evicted pod has started elsewhere.
  return [{ ...own, passing: told.length > 0 && !told.some(({ stuck }) => stuck) }, ...merged(told)];
}

function coveredTwice(pod: Pod, budgets: Budget[]): Finding {
  const why = `The PodDisruptionBudgets ${listed(budgets.map(({ metadata }) => metadata.name))} in ${pod.metadata.namespace} all cover it, and Kubernetes evicts no such pod.`;
  const next = [
    'Narrow their selectors, or delete all but one, which ends the protection that they give:',
    ...budgets.slice(1).map(({ metadata }) => kubectl('delete', 'poddisruptionbudget', metadata)),
  ];
  return { cause: 'drain-blocked', concerns: 'kubernetes', why, next, pods: [pod.metadata.name] };
}

async function evictionWebhooks(pods: Pod[], sources: Sources): Promise<Finding[]> {
  const namespaces = [...new Set(pods.map(({ metadata }) => metadata.namespace))];
  const found = await fewAtATime(namespaces, (namespace) =>
    webhookCauses([{ operation: 'CREATE', resource: 'pods/eviction' }], namespace, sources),
  );
  return [...new Map(found.flat().map((finding) => [finding.root, finding])).values()];
}

async function drainCauses(pods: Pod[], sources: Sources): Promise<Finding[]> {
  const budgets =
    pods.length > 0 ? await sources.reader.listIfAllowed(BUDGETS, budgetSchema, { namespace: undefined }) : [];
  const going = pods.filter(({ metadata }) => metadata.deletionTimestamp);
  const guarded = pods
    .filter((pod) => !going.includes(pod) && pod.status.phase !== 'Pending')
    .map((pod) => ({ pod, own: budgets.filter((budget) => covers(budget, pod)) }));
  const blocked = await fewAtATime(budgets, async (budget) => {
    const held = guarded.flatMap(({ pod, own }) =>
      own.length === 1 && own[0] === budget && refuses(budget, pod) ? pod : [],
    );
    return held.length > 0 ? blockedBy(budget, held, sources) : [];
  });
  const twice = guarded.flatMap(({ pod, own }) => (own.length > 1 ? coveredTwice(pod, own) : []));
  const leaving = merged(await fewAtATime(going, (pod) => explainPod(pod, sources)));
  return [...blocked.flat(), ...twice, ...(await evictionWebhooks(pods, sources)), ...leaving];
}

export async function explainNode(node: Node, sources: Sources): Promise<Explanation> {
  const { metadata } = node;
  const keep = (pod: Pod): boolean =>
    !/^(DaemonSet|Node)$/.test(controllerOf(pod.metadata)?.kind ?? '') &&
    (!hasEnded(pod) || pod.metadata.deletionTimestamp !== undefined);
  const listing = { namespace: undefined, fieldSelector: `spec.nodeName=${metadata.name}`, keep };
  const pods = isDraining(node) ? await sources.reader.listIfAllowed(PODS, podSchema, listing) : [];
  const down = whyDown(node);
  const findings: Finding[] = [
    ...(down ? [{ concerns: 'kubernetes' as const, next: [], ...down }] : []),
    ...(await drainCauses(pods, sources)),
  ];
  const state = isDraining(node)
    ? `it is cordoned, and nothing keeps its ${counted(pods.length, 'pod')} from being evicted`
    : 'it is ready, and not cordoned';
  return explanation('node', metadata, { findings, state }, sources.now);
}
