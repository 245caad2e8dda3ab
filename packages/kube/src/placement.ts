// Which nodes a pod may run on, by its selector, affinity and tolerations.
import * as z from 'zod';
import type { Labels } from './selectors.ts';

const text = z.string().optional();
const labelsSchema = z.record(z.string(), z.string());
const requirementSchema = z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() });
const requirements = z.array(requirementSchema).optional();
const nodeAffinitySchema = z.object({
  requiredDuringSchedulingIgnoredDuringExecution: z
    .object({ nodeSelectorTerms: z.array(z.object({ matchExpressions: requirements, matchFields: requirements })) })
    .optional(),
});

/** The fields of a pod's spec that restrict which nodes it may run on. */
export const placementSchema = z.object({
  nodeSelector: labelsSchema.optional(),
  affinity: z.object({ nodeAffinity: nodeAffinitySchema.optional() }).optional(),
  tolerations: z
    .array(z.object({ key: text, operator: text, value: z.string().default(''), effect: text }))
    .default([]),
});
export type Placement = z.infer<typeof placementSchema>;

const taintSchema = z.object({ key: z.string(), value: z.string().default(''), effect: z.string() });

export const schedulingNodeSchema = z.object({
  metadata: z.object({ name: z.string(), labels: labelsSchema.default({}) }),
  spec: z.object({ unschedulable: z.boolean().optional(), taints: z.array(taintSchema).default([]) }),
});
export type SchedulingNode = z.infer<typeof schedulingNodeSchema>;

function meets(labels: Labels, { key, operator, values = [] }: z.infer<typeof requirementSchema>): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
  if (operator === 'Gt') return Number(value) > Number(values[0]);
  if (operator === 'Lt') return Number(value) < Number(values[0]);
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

export function selectsNode(
  { nodeSelector = {}, affinity }: Placement,
  { metadata: { name, labels } }: SchedulingNode,
): boolean {
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const fitsAffinity = terms?.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.every((each) => meets(labels, each)) &&
      matchFields.every((each) => meets({ 'metadata.name': name }, each)),
  );
  return fitsAffinity !== false && Object.entries(nodeSelector).every(([key, value]) => labels[key] === value);
}

export function tolerates({ tolerations }: Placement, { key, value, effect }: z.infer<typeof taintSchema>): boolean {
  return tolerations.some(
    (each) =>
      (!each.effect || each.effect === effect) &&
      (each.operator === 'Exists' ? !each.key || each.key === key : each.key === key && each.value === value),
  );
}
