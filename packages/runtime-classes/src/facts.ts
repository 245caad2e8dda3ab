// The few fields of each node and pod that are kept in memory.
import { hasEnded, objectMetaSchema } from '@podtender/contracts';
import * as z from 'zod';

export const nodeSchema = z.object({
  metadata: objectMetaSchema,
  status: z.object({ runtimeHandlers: z.array(z.object({ name: z.string().default('') })).optional() }).optional(),
});

export interface NodeFacts {
  name: string;
  labels: Record<string, string>;
  /** Empty if the runtime does not report its handlers, as with containerd before 2.0. */
  handlers: string[];
}

export function nodeFacts({ metadata, status }: z.infer<typeof nodeSchema>): NodeFacts {
  return {
    name: metadata.name,
    labels: metadata.labels ?? {},
    handlers: status?.runtimeHandlers?.map(({ name }) => name) ?? [],
  };
}

export const podSchema = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string(),
    uid: z.string(),
    creationTimestamp: z.string().optional(),
  }),
  spec: z.object({ nodeName: z.string().optional(), runtimeClassName: z.string().optional() }).optional(),
  status: z.object({ phase: z.string().optional() }).optional(),
});

export interface PodFacts {
  namespace: string;
  name: string;
  uid: string;
  createdAt: string;
  runtimeClass: string;
  node: string | undefined;
}

/** Undefined unless the pod names a class and has not finished. */
export function podFacts({ metadata, spec, status }: z.infer<typeof podSchema>): PodFacts | undefined {
  if (!spec?.runtimeClassName || hasEnded({ status })) return undefined;
  const { namespace, name, uid, creationTimestamp: createdAt = '' } = metadata;
  return { namespace, name, uid, createdAt, runtimeClass: spec.runtimeClassName, node: spec.nodeName };
}
