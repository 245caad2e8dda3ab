// The scheduler counts every node, and gives the first reason that rules each out. It looks at cordons and taints before
// the pod's selector, so in a cluster with several pools most of its counts are about nodes that the pod never wanted.
import { stringMap } from '@podtender/contracts';
import { NODES, type Labels } from '@podtender/kube';
import * as z from 'zod';
import { counted, listed, type Sources } from '../finding.ts';
import type { NodeRequirement, Pod } from '../objects.ts';
import { oncePerReader } from '../reader.ts';

const taintSchema = z.object({ key: z.string(), value: z.string().default(''), effect: z.string() });
const nodeSchema = z.object({
  metadata: z.object({ name: z.string(), labels: stringMap.default({}) }),
  spec: z.object({ unschedulable: z.boolean().optional(), taints: z.array(taintSchema).default([]) }),
});
type Node = z.infer<typeof nodeSchema>;

const nodesOf = oncePerReader((reader) => reader.listIfAllowed(NODES, nodeSchema, { namespace: undefined }));

const BEFORE_FITTING =
  /were unschedulable|untolerated taint|node affinity\/selector|satisfy plugin\(s\) \[NodeAffinity/;

function meets(labels: Labels, { key, operator, values = [] }: NodeRequirement): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  if (operator === 'Gt') return Number(value) > Number(values[0]);
  if (operator === 'Lt') return Number(value) < Number(values[0]);
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

function selects({ spec }: Pod, { metadata: { name, labels } }: Node): boolean {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const fitsAffinity = terms?.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.every((each) => meets(labels, each)) &&
      matchFields.every((each) => meets({ 'metadata.name': name }, each)),
  );
  return (
    fitsAffinity !== false && Object.entries(spec.nodeSelector ?? {}).every(([key, value]) => labels[key] === value)
  );
}

function whyRuledOut({ spec }: Pod, node: Node): string | undefined {
  const taint = node.spec.taints.find(
    ({ key, value, effect }) =>
      effect !== 'PreferNoSchedule' &&
      !spec.tolerations.some(
        (each) =>
          (!each.effect || each.effect === effect) &&
          (each.operator === 'Exists' ? !each.key || each.key === key : each.key === key && each.value === value),
      ),
  );
  if (!taint) return undefined;
  return node.spec.unschedulable ? 'were unschedulable' : `had untolerated taint {${taint.key}: ${taint.value}}`;
}

/** The reasons that hold on the nodes that the pod selects. Undefined where the scheduler's message says no more than those. */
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
  const selected = nodes.filter((node) => selects(pod, node));
  if (selected.length === nodes.length) return undefined;
  if (selected.length === 0) return "no node matches the pod's node affinity/selector";
  const why = new Set(selected.flatMap((node) => whyRuledOut(pod, node) ?? []));
  return why.size > 0 ? `the ${counted(selected.length, 'node')} that it selects ${listed([...why])}` : undefined;
}
