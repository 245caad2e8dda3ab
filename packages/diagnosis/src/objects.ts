// Schemas for the fields of Kubernetes objects that a diagnosis reads, beyond those that the services need.
import { containerStatusSchema, objectMetaSchema, stringMap } from '@podtender/contracts';
import { labelSelectorSchema, placementSchema } from '@podtender/kube';
import { liveContainerSchema, livePodSchema } from '@podtender/sidecars';
import * as z from 'zod';

const text = z.string().optional();
const count = z.number().optional();

export const conditionSchema = z.object({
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

const endSchema = z.looseObject({
  exitCode: z.number(),
  reason: text,
  message: text,
  startedAt: z.string().nullish(),
  finishedAt: z.string().nullish(),
});
export type End = z.infer<typeof endSchema>;
export const statusesSchema = z
  .array(
    containerStatusSchema.extend({
      state: z
        .looseObject({
          waiting: z.looseObject({ reason: text, message: text }).optional(),
          running: z.looseObject({ startedAt: z.string().nullish() }).optional(),
          terminated: endSchema.optional(),
        })
        .optional(),
      started: z.boolean().optional(),
      resources: z.object({ requests: stringMap.optional() }).optional(),
      allocatedResources: stringMap.optional(),
      lastState: z.object({ terminated: endSchema.optional() }).optional(),
    }),
  )
  .default([]);
export type ContainerStatus = z.infer<typeof statusesSchema>[number];

export const metadataSchema = z.object({
  ...objectMetaSchema.shape,
  namespace: z.string().default(''),
  generation: count,
  deletionGracePeriodSeconds: count,
  finalizers: z.array(z.string()).optional(),
});
export type Metadata = z.infer<typeof metadataSchema>;

export const anyObjectSchema = z.object({ metadata: metadataSchema });

export function controllerOf({ ownerReferences }: Metadata): { kind: string; name: string; uid: string } | undefined {
  return ownerReferences?.find(({ controller }) => controller);
}

const portSchema = z.object({ port: z.union([z.number(), z.string()]) });
const probeSchema = z.object({
  exec: z.object({ command: z.array(z.string()).optional() }).optional(),
  httpGet: portSchema.extend({ path: z.string().default('/'), scheme: z.string().default('HTTP') }).optional(),
  tcpSocket: portSchema.optional(),
  grpc: portSchema.optional(),
  timeoutSeconds: z.number().default(1),
  initialDelaySeconds: z.number().default(0),
  periodSeconds: z.number().default(10),
  failureThreshold: z.number().default(3),
});
export type Probe = z.infer<typeof probeSchema>;

const keyRefSchema = z.object({ name: text, key: z.string() }).optional();
const itemsSchema = z.array(z.object({ key: z.string() })).optional();

const containerSchema = liveContainerSchema.extend({
  env: z
    .array(
      z.object({
        name: z.string(),
        value: text,
        valueFrom: z.object({ secretKeyRef: keyRefSchema, configMapKeyRef: keyRefSchema }).optional(),
      }),
    )
    .optional(),
  resources: z.object({ requests: stringMap.optional(), limits: stringMap.optional() }).optional(),
  startupProbe: probeSchema.optional(),
  livenessProbe: probeSchema.optional(),
  readinessProbe: probeSchema.optional(),
});
export type Container = z.infer<typeof containerSchema>;

export const podSchema = livePodSchema.extend({
  metadata: metadataSchema,
  spec: livePodSchema.shape.spec.extend({
    containers: z.array(containerSchema),
    initContainers: z.array(containerSchema).default([]),
    schedulerName: text,
    schedulingGates: z.array(z.object({ name: z.string() })).optional(),
    ...placementSchema.shape,
    imagePullSecrets: z.array(z.object({ name: text })).default([]),
    volumes: z
      .array(
        z.object({
          name: z.string(),
          persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
          ephemeral: z.object({}).optional(),
          emptyDir: z.object({}).optional(),
          projected: z.object({}).optional(),
          secret: z.object({ secretName: text, items: itemsSchema }).optional(),
          configMap: z.object({ name: text, items: itemsSchema }).optional(),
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

export function containerOf({ spec }: Pod, name: string): Container | undefined {
  return [...spec.initContainers, ...spec.containers].find((each) => each.name === name);
}

export function statusesOf({ status }: Pod): ContainerStatus[] {
  return [...status.initContainerStatuses, ...status.containerStatuses];
}

export function isReady({ status }: Pod): boolean {
  return conditionOf(status.conditions, 'Ready', 'True') !== undefined;
}

/** Since when it has been ready with no restart, in milliseconds since 1970. */
export function readySince(pod: Pod): number {
  const starts = statusesOf(pod).map(({ state }) => state?.running?.startedAt);
  const times = [conditionOf(pod.status.conditions, 'Ready', 'True')?.lastTransitionTime, ...starts];
  return Math.max(...times.map((time) => Date.parse(time ?? '') || 0));
}

/** Any kind that makes pods, from the API server or the bus. */
export const workloadSchema = z.object({
  metadata: metadataSchema,
  spec: z
    .object({
      // A ReplicationController's selector is a plain map.
      selector: z
        .union([labelSelectorSchema.strict(), stringMap.transform((matchLabels) => ({ matchLabels }))])
        .optional(),
      template: z.object({ metadata: z.object({ labels: stringMap.optional() }).optional() }).optional(),
      replicas: count,
      suspend: z.boolean().optional(),
      paused: z.boolean().optional(),
      podManagementPolicy: text,
      updateStrategy: z.object({ type: text, rollingUpdate: z.object({ partition: count }).optional() }).optional(),
      ordinals: z.object({ start: count }).optional(),
      progressDeadlineSeconds: count,
      activeDeadlineSeconds: count,
      parallelism: count,
      completions: count,
    })
    .prefault({}),
  status: z
    .object({
      observedGeneration: count,
      active: count,
      succeeded: count,
      failed: count,
      replicas: count,
      readyReplicas: count,
      availableReplicas: count,
      updatedReplicas: count,
      updateRevision: text,
      desiredNumberScheduled: count,
      currentNumberScheduled: count,
      updatedNumberScheduled: count,
      numberReady: count,
      numberAvailable: count,
      uncountedTerminatedPods: z.record(z.string(), z.array(z.string())).optional(),
      startTime: text,
      completionTime: text,
      conditions: conditionsSchema,
    })
    .prefault({}),
});
export type Workload = z.infer<typeof workloadSchema>;

export const nodeSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ unschedulable: z.boolean().optional(), taints: z.array(z.object({ key: z.string() })).default([]) }),
  status: z.object({ conditions: conditionsSchema }),
});
export type Node = z.infer<typeof nodeSchema>;

export const eventSchema = z
  .object({
    metadata: z.object({ creationTimestamp: z.string(), resourceVersion: z.string() }),
    involvedObject: z.object({ namespace: text, name: text, uid: text, fieldPath: text }),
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

export function isAbout({ fieldPath }: KubeEvent, container: string): boolean {
  return fieldPath?.endsWith(`{${container}}`) === true;
}
