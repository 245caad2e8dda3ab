// What `explain` reads of Kubernetes' objects, beyond what the services do.
import { containerStatusSchema, objectMetaSchema } from '@podtender/contracts';
import { DEPLOYMENTS, JOBS, labelSelectorSchema, PODS, PVCS, type ResourceType } from '@podtender/kube';
import { livePodSchema } from '@podtender/sidecars';
import * as z from 'zod';

export const TYPES = {
  pod: PODS,
  job: JOBS,
  deployment: DEPLOYMENTS,
  statefulset: { apiVersion: 'apps/v1', plural: 'statefulsets' },
  pvc: PVCS,
} satisfies Record<string, ResourceType>;
export type Kind = keyof typeof TYPES;
export type WorkloadKind = Exclude<Kind, 'pod' | 'pvc'>;

const text = z.string().optional();
const count = z.number().optional();

const conditionSchema = z.object({
  type: z.string(),
  status: z.string(),
  reason: text,
  message: text,
  lastTransitionTime: z.string().nullish(),
});
export type Condition = z.infer<typeof conditionSchema>;
export const conditionsSchema = z.array(conditionSchema).default([]);

export function conditionOf(conditions: Condition[], type: string, status: string): Condition | undefined {
  return conditions.find((each) => each.type === type && each.status === status);
}

/** `Unschedulable: 0/3 nodes are available` */
export function quoted({ reason, message }: { reason?: string | undefined; message?: string | undefined }): string {
  return [reason, message?.trim()].filter(Boolean).join(': ');
}

const endSchema = z.looseObject({ exitCode: z.number(), reason: text, finishedAt: z.string().nullish() });
const statusesSchema = z
  .array(
    containerStatusSchema.extend({
      state: z
        .looseObject({
          waiting: z.looseObject({ reason: text, message: text }).optional(),
          running: z.looseObject({ startedAt: z.string().nullish() }).optional(),
          terminated: endSchema.optional(),
        })
        .optional(),
      lastState: z.object({ terminated: endSchema.optional() }).optional(),
    }),
  )
  .default([]);
export type ContainerStatus = z.infer<typeof statusesSchema>[number];

const metadataSchema = objectMetaSchema.extend({ namespace: z.string(), finalizers: z.array(z.string()).optional() });

export const podSchema = livePodSchema.extend({
  metadata: metadataSchema,
  spec: livePodSchema.shape.spec.extend({
    schedulerName: text,
    schedulingGates: z.array(z.object({ name: z.string() })).optional(),
    volumes: z
      .array(
        z.object({
          name: z.string(),
          persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
          ephemeral: z.object({}).optional(),
        }),
      )
      .default([]),
  }),
  status: z.looseObject({
    phase: text,
    reason: text,
    message: text,
    conditions: conditionsSchema,
    containerStatuses: statusesSchema,
    initContainerStatuses: statusesSchema,
  }),
});
export type Pod = z.infer<typeof podSchema>;

export function claimsOf({ metadata, spec }: Pod): string[] {
  return spec.volumes.flatMap(({ name, persistentVolumeClaim, ephemeral }) =>
    ephemeral ? `${metadata.name}-${name}` : (persistentVolumeClaim?.claimName ?? []),
  );
}

/** A Job, a Deployment or a StatefulSet. */
export const workloadSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({
    selector: labelSelectorSchema.optional(),
    replicas: count,
    suspend: z.boolean().optional(),
    paused: z.boolean().optional(),
  }),
  status: z
    .object({
      active: count,
      replicas: count,
      readyReplicas: count,
      updatedReplicas: count,
      conditions: conditionsSchema,
    })
    .prefault({}),
});
export type Workload = z.infer<typeof workloadSchema>;

export const eventSchema = z
  .object({
    metadata: z.object({ creationTimestamp: z.string(), resourceVersion: z.string() }),
    involvedObject: z.object({ uid: text, fieldPath: text }),
    reason: z.string().default(''),
    message: z.string().default(''),
    type: z.string().default('Normal'),
    count: z.number().default(1),
    lastTimestamp: z.string().nullish(),
    series: z.object({ lastObservedTime: z.string() }).nullish(),
    source: z.object({ component: text }).optional(),
  })
  .transform(({ metadata, involvedObject, lastTimestamp, series, source, ...rest }) => ({
    ...rest,
    ...involvedObject,
    resourceVersion: metadata.resourceVersion,
    firstTime: metadata.creationTimestamp,
    time: series?.lastObservedTime ?? lastTimestamp ?? metadata.creationTimestamp,
    byPodtender: source?.component?.startsWith('podtender-') ?? false,
  }));
export type KubeEvent = z.infer<typeof eventSchema>;
