// The scheduler reports the first reason that rules out each node, and checks cordons and taints before the selector.
// So in a cluster with several pools, most of its counts are about nodes that the pod does not select.
import { NODES, schedulingNodeSchema, selectsNode, tolerates, type SchedulingNode } from '@podtender/kube';
import { counted, listed, type Sources } from '../finding.ts';
import type { Pod } from '../objects.ts';
import { oncePerReader } from '../reader.ts';

const nodesOf = oncePerReader((reader) => reader.listIfAllowed(NODES, schedulingNodeSchema, { namespace: undefined }));

const BEFORE_FITTING =
  /were unschedulable|untolerated taint|node affinity\/selector|satisfy plugin\(s\) \[NodeAffinity/;

function whyRuledOut({ spec }: Pod, node: SchedulingNode): string | undefined {
  const taint = node.spec.taints.find((each) => each.effect !== 'PreferNoSchedule' && !tolerates(spec, each));
  if (!taint) return undefined;
  return node.spec.unschedulable ? 'were unschedulable' : `had untolerated taint {${taint.key}: ${taint.value}}`;
}

/** Why the nodes that the pod selects are ruled out. Undefined if the scheduler's message is already that specific. */
export async function reasonsOnSelectedNodes(
  pod: Pod,
  message: string,
  { reader }: Sources,
): Promise<string | undefined> {
  const [, counts = ''] = /nodes are available: (.*?)\.(?: no new claims| preemption:|$)/.exec(message) ?? [];
  const reasons = counts.split(/, (?=\d+ )/);
  const later = reasons.filter((reason) => !BEFORE_FITTING.test(reason));
  if (later.length === reasons.length) return undefined;
  // These nodes have passed the taints and the selector.
  if (later.length > 0) return `on the nodes that it can use, ${later.join(', ')}`;
  const nodes = /taint|unschedulable/.test(counts) ? await nodesOf(reader) : [];
  const selected = nodes.filter((node) => selectsNode(pod.spec, node));
  if (selected.length === nodes.length) return undefined;
  if (selected.length === 0) return "no node matches the pod's node affinity/selector";
  const why = new Set(selected.flatMap((node) => whyRuledOut(pod, node) ?? []));
  return why.size > 0 ? `the ${counted(selected.length, 'node')} that it selects ${listed([...why])}` : undefined;
}
