import { stringMapInPlace as stringMap } from '@podtender/contracts';
import * as z from 'zod';

const requesting = {
  restartPolicy: z.string().optional(),
  resources: z.object({ requests: stringMap.optional() }).optional(),
};
const containers = z.array(z.object({ ...requesting, name: z.string().optional() }));
const statuses = z
  .array(
    z.object({
      name: z.string().optional(),
      state: z
        .object({
          terminated: z.object({ exitCode: z.number().optional(), finishedAt: z.string().nullish() }).optional(),
        })
        .optional(),
      resources: requesting.resources,
      allocatedResources: stringMap.optional(),
    }),
  )
  .optional();

/** Only what recovery reads of a pod. An oversize pod has nothing but its identity. */
export const podSchema = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string(),
    uid: z.string(),
    creationTimestamp: z.string().optional(),
    deletionTimestamp: z.string().optional(),
    labels: stringMap.optional(),
    annotations: stringMap.optional(),
    ownerReferences: z
      .array(z.object({ kind: z.string(), name: z.string(), uid: z.string(), controller: z.boolean().optional() }))
      .optional(),
  }),
  spec: z
    .object({
      ...requesting,
      nodeName: z.string().optional(),
      containers,
      initContainers: containers.optional(),
      overhead: stringMap.optional(),
    })
    .optional(),
  status: z
    .object({
      phase: z.string().optional(),
      containerStatuses: statuses,
      initContainerStatuses: statuses,
      conditions: z.array(z.object({ type: z.string().optional(), reason: z.string().optional() })).optional(),
    })
    .optional(),
});
export type Pod = z.infer<typeof podSchema>;
export type PodMetadata = Pod['metadata'];
