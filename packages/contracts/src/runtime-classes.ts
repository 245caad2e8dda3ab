import * as z from 'zod';
import { pageOf, pagingShape, type LookUp } from './look-up.ts';
import { kubeObjectSchema, stringMap } from './objects.ts';
import { InvalidObject, NotFound } from './refusals.ts';

export const RUNTIME_CLASSES = 'runtimeclasses.node.k8s.io';

const overheadSchema = z.looseObject({ podFixed: stringMap.optional() });
const schedulingSchema = z.looseObject({
  nodeSelector: stringMap.optional(),
  tolerations: z.array(z.looseObject({})).optional(),
});

/** A RuntimeClass as the bus has it. One without a handler is kept, so that its look-up can say what is wrong. */
export const runtimeClassObjectSchema = kubeObjectSchema.extend({
  handler: z.string().optional(),
  overhead: overheadSchema.optional(),
  scheduling: schedulingSchema.optional(),
});
export type RuntimeClassObject = z.infer<typeof runtimeClassObjectSchema>;

const runtimeClassSchema = z.looseObject({
  name: z.string(),
  handler: z.string().describe("Empty for the node's default."),
  overhead: overheadSchema.nullable(),
  scheduling: schedulingSchema.nullable(),
});
export type RuntimeClass = z.infer<typeof runtimeClassSchema>;

/** Resolves a class as the kubelet does, though `find` may throw NotSynced. No name gives the default handler. */
export function resolveRuntimeClass(
  name: string | null | undefined,
  find: (name: string) => RuntimeClassObject | undefined,
): RuntimeClass {
  if (!name) return { name: '', handler: '', overhead: null, scheduling: null };
  const found = find(name);
  const quoted = `${RUNTIME_CLASSES} ${JSON.stringify(name)}`;
  if (!found) throw new NotFound(`${quoted} not found`);
  // Treating a missing handler as the default would run a sandboxed class on the node's ordinary runtime.
  if (!found.handler) throw new InvalidObject(`${quoted} has no handler; create it again as node.k8s.io/v1`);
  return { name, handler: found.handler, overhead: found.overhead ?? null, scheduling: found.scheduling ?? null };
}

const nodeNames = z.array(z.string());

const runtimeClassSupportSchema = runtimeClassSchema.extend({
  nodes: z.looseObject({ supported: nodeNames, unsupported: nodeNames, unknown: nodeNames }),
});
export type RuntimeClassSupport = z.infer<typeof runtimeClassSupportSchema>;

/** What events of the topic `runtime-class` add to `data`. */
export const runtimeClassEventDataSchema = z.looseObject({
  runtimeClass: z.string(),
  handler: z.string().optional(),
  node: z.string().optional(),
});

const runtimeClassWarningSchema = runtimeClassEventDataSchema.extend({
  namespace: z.string(),
  name: z.string().describe("The pod's."),
  uid: z.string(),
  what: z.string().describe('unsupported, deleted or replaced.'),
  message: z.string(),
});
export type RuntimeClassWarning = z.infer<typeof runtimeClassWarningSchema>;

const service = 'runtimeclass-cache';
const named = z.looseObject({ name: z.string().max(253).nullish() });

export const RUNTIME_CLASS_LOOK_UPS = {
  resolve: {
    service,
    method: 'resolve',
    description: "A class's handler, overhead and scheduling.",
    request: named,
    reply: runtimeClassSchema,
  },
  support: {
    service,
    method: 'support',
    description: 'A class, with the nodes that do and do not support it.',
    request: named,
    reply: runtimeClassSupportSchema,
  },
  list: {
    service,
    method: 'list',
    description: 'Every class with its nodes, by name.',
    request: z.looseObject(pagingShape),
    reply: pageOf(runtimeClassSupportSchema),
  },
  warnings: {
    service,
    method: 'warnings',
    description: 'The pods that are warned about now, for one class or for all.',
    request: named.extend(pagingShape),
    reply: pageOf(runtimeClassWarningSchema),
  },
} satisfies Record<string, LookUp>;
