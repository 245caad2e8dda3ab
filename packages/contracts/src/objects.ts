import * as z from 'zod';

export const stringMap = z.record(z.string(), z.string());

/** Like `stringMap`, but faster for hot paths: `z.record` copies the map, which costs several times the check. */
export const stringMapInPlace = z.custom<Record<string, string>>(
  (value) =>
    typeof value === 'object' && value !== null && Object.values(value).every((each) => typeof each === 'string'),
  'expected a map of strings',
);

export const objectMetaSchema = z.looseObject({
  name: z.string().min(1),
  namespace: z.string().optional(),
  uid: z.string().min(1),
  resourceVersion: z.string().optional(),
  creationTimestamp: z.string().nullish(),
  deletionTimestamp: z.string().optional(),
  labels: stringMap.optional(),
  annotations: stringMap.optional(),
  ownerReferences: z
    .array(z.looseObject({ kind: z.string(), name: z.string(), uid: z.string(), controller: z.boolean().optional() }))
    .optional(),
});

/** What every object on the bus has. */
export const kubeObjectSchema = z.looseObject({
  apiVersion: z.string().optional(),
  kind: z.string().optional(),
  metadata: objectMetaSchema,
});
export type KubeObject = z.infer<typeof kubeObjectSchema>;

export const containerSchema = z.looseObject({
  name: z.string(),
  image: z.string().optional(),
  restartPolicy: z.string().optional(),
  restartPolicyRules: z
    .array(
      z.looseObject({
        action: z.string(),
        exitCodes: z.looseObject({ operator: z.string(), values: z.array(z.number()).optional() }).optional(),
      }),
    )
    .optional(),
  resources: z.looseObject({ requests: stringMap.optional() }).optional(),
});
export type Container = z.infer<typeof containerSchema>;

export const containerStatusSchema = z.looseObject({
  name: z.string(),
  containerID: z.string().optional(),
  ready: z.boolean().optional(),
  restartCount: z.number().optional(),
  state: z
    .looseObject({
      waiting: z.looseObject({ reason: z.string().optional() }).optional(),
      running: z.looseObject({ startedAt: z.string().nullish() }).optional(),
      terminated: z
        .looseObject({ exitCode: z.number(), reason: z.string().optional(), finishedAt: z.string().nullish() })
        .optional(),
    })
    .optional(),
});
export type ContainerStatus = z.infer<typeof containerStatusSchema>;

export const podSpecSchema = z.looseObject({
  nodeName: z.string().optional(),
  runtimeClassName: z.string().optional(),
  overhead: stringMap.optional(),
  resources: containerSchema.shape.resources,
  restartPolicy: z.string().optional(),
  containers: z.array(containerSchema),
  initContainers: z.array(containerSchema).optional(),
});

/** A pod as the bus has it. */
export const podSchema = kubeObjectSchema.extend({
  spec: podSpecSchema,
  status: z
    .looseObject({
      phase: z.string().optional(),
      reason: z.string().optional(),
      containerStatuses: z.array(containerStatusSchema).optional(),
      initContainerStatuses: z.array(containerStatusSchema).optional(),
    })
    .optional(),
});
export type Pod = z.infer<typeof podSchema>;

export function hasEnded({ status }: { status?: { phase?: string | undefined } | undefined }): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}
