// The workloads whose templates say what is wanted, and their revisions.
import { hash } from 'node:crypto';
import { objectMetaSchema } from '@podtender/contracts';
import type { ResourceType } from '@podtender/kube';
import * as z from 'zod';
import { createdAt } from '../api/time.ts';
import { templateSchema, type Template } from '../job/template.ts';

const apps = (plural: string): ResourceType => ({ apiVersion: 'apps/v1', plural });

export const WORKLOAD_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'CronJob', 'Job'] as const;
export type WorkloadKind = (typeof WORKLOAD_KINDS)[number];

export const WORKLOAD_TYPES: Record<WorkloadKind, ResourceType> = {
  Deployment: apps('deployments'),
  StatefulSet: apps('statefulsets'),
  DaemonSet: apps('daemonsets'),
  ReplicaSet: apps('replicasets'),
  CronJob: { apiVersion: 'batch/v1', plural: 'cronjobs' },
  Job: { apiVersion: 'batch/v1', plural: 'jobs' },
};
export const CONTROLLER_REVISIONS: ResourceType = apps('controllerrevisions');

const ownerSchema = z.object({ apiVersion: z.string(), kind: z.string(), name: z.string(), uid: z.string() });
export type Owner = z.infer<typeof ownerSchema>;

export function controllerOf({
  ownerReferences,
}: {
  ownerReferences?: { controller?: boolean | undefined }[] | undefined;
}): Owner | undefined {
  return ownerSchema.safeParse(ownerReferences?.find(({ controller }) => controller)).data;
}

/** Undefined for a kind that podtender does not know, such as another group's StatefulSet. */
export function kindOf(owner: Pick<Owner, 'apiVersion' | 'kind'> | undefined): WorkloadKind | undefined {
  return WORKLOAD_KINDS.find((kind) => kind === owner?.kind && WORKLOAD_TYPES[kind].apiVersion === owner.apiVersion);
}

function inOneOrder(key: string, value: unknown): unknown {
  if (key === 'pod-template-hash' || value === null) return undefined;
  if (typeof value !== 'object' || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Identifies a template before its revision exists, as under Recreate, which creates the new ReplicaSet last. */
function fingerprintOf(template: Template): string {
  return hash('sha256', JSON.stringify(template, inOneOrder)).slice(0, 12);
}

/** A ReplicaSet or a ControllerRevision. */
export interface Revision {
  name: string;
  owner: Owner | undefined;
  annotations: Record<string, string>;
  template: Template;
  fingerprint: string;
  createdAt: number;
  /** A ControllerRevision's `revision` number. A rollback to it makes it the highest again. */
  number: number;
  /** A ReplicaSet's desired replicas. */
  replicas: number;
}

const templated = z.object({ template: templateSchema, replicas: z.number().default(0) });

export const revisionSchema = z
  .object({
    metadata: objectMetaSchema,
    spec: templated.optional(),
    data: z.object({ spec: templated }).optional(),
    revision: z.number().default(0),
  })
  .transform(({ metadata, data, spec = data?.spec, revision }): Revision | undefined => {
    if (!spec) return undefined;
    const { name, annotations = {} } = metadata;
    const found = { name, annotations, owner: controllerOf(metadata), createdAt: createdAt({ metadata }) };
    return { ...found, ...spec, fingerprint: fingerprintOf(spec.template), number: revision };
  });

const TEMPLATE_GENERATION = 'deprecated.daemonset.template.generation';

const count = z.number().default(0);

const objectSchema = z.object({
  metadata: objectMetaSchema.extend({ generation: count }),
  spec: z.object({
    replicas: count,
    paused: z.boolean().optional(),
    progressDeadlineSeconds: z.number().optional(),
    strategy: z.object({ type: z.string().optional() }).optional(),
    updateStrategy: z.object({ rollingUpdate: z.object({ partition: count }).optional() }).optional(),
    ordinals: z.object({ start: count }).optional(),
    volumeClaimTemplates: z.array(z.object({ metadata: z.object({ name: z.string() }) })).default([]),
    template: templateSchema.optional(),
    jobTemplate: z.object({ spec: z.object({ template: templateSchema }) }).optional(),
  }),
  status: z
    .object({
      observedGeneration: count,
      updateRevision: z.string().optional(),
      replicas: count,
      updatedReplicas: count,
      availableReplicas: count,
      desiredNumberScheduled: count,
      currentNumberScheduled: count,
      updatedNumberScheduled: count,
      numberAvailable: count,
      numberMisscheduled: count,
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).default([]),
    })
    .prefault({}),
});
type WorkloadObject = z.infer<typeof objectSchema>;

/** Anything that makes pods from a template. */
export interface PodSource {
  /** As kubectl names it, such as `deployment/web`. */
  name: string;
  template: Template;
  /** The pods that it is meant to have now. A Job and a CronJob have none. */
  replicas: number;
  controller: Owner | undefined;
}

export interface Workload extends PodSource, Pick<WorkloadObject, 'metadata' | 'spec' | 'status'> {
  kind: WorkloadKind;
  fingerprint: string;
  revisions: Revision[];
  /** The revision of the current template, once the controller has created it. */
  current: Revision | undefined;
}

/** Undefined for a workload that will create no more pods. `revisions` may include those of other workloads. */
export function workloadFrom(kind: WorkloadKind, item: unknown, revisions: Revision[] = []): Workload | undefined {
  const { metadata, spec, status } = objectSchema.parse(item);
  const template = spec.template ?? spec.jobTemplate?.spec.template;
  const finished = status.conditions.some((each) => each.status === 'True' && /^(Complete|Failed)$/.test(each.type));
  if (!template || finished || metadata.deletionTimestamp) return undefined;
  const fingerprint = fingerprintOf(template);
  const own = revisions.filter(({ owner }) => owner?.uid === metadata.uid).sort((a, b) => a.number - b.number);
  // A ControllerRevision keeps the template as it was written, without the defaults that a cluster upgrade has added.
  const isCurrent = ({ name, annotations }: Revision): boolean =>
    kind === 'DaemonSet'
      ? annotations[TEMPLATE_GENERATION] === metadata.annotations?.[TEMPLATE_GENERATION]
      : name === status.updateRevision && status.observedGeneration === metadata.generation;
  return {
    kind,
    name: `${kind.toLowerCase()}/${metadata.name}`,
    metadata: { ...metadata, managedFields: undefined },
    spec,
    status,
    template,
    fingerprint,
    replicas: kind === 'DaemonSet' ? status.desiredNumberScheduled : spec.replicas,
    controller: controllerOf(metadata),
    revisions: own,
    current: own.findLast((each) => each.fingerprint === fingerprint) ?? own.findLast(isCurrent),
  };
}

/** Grows by one with each rollout, a rollback too. */
export function rolloutCounterOf({ kind, metadata, spec, revisions }: Workload): number {
  if (kind !== 'Deployment') return revisions.at(-1)?.number ?? 0;
  // Under Recreate the revision annotation does not change while the old pods are kept, so use the generation.
  if (spec.strategy?.type === 'Recreate') return metadata.generation;
  return Number(metadata.annotations?.['deployment.kubernetes.io/revision']) || 0;
}

/** Whether all of its pods have the present template, and are available. */
export function isRolledOut({ kind, metadata, status, replicas }: Workload): boolean {
  if (kind === 'CronJob') return true;
  const counts =
    kind === 'DaemonSet'
      ? [status.currentNumberScheduled, status.updatedNumberScheduled, status.numberAvailable]
      : [status.replicas, status.updatedReplicas, status.availableReplicas];
  return status.observedGeneration >= metadata.generation && counts.every((each) => each === replicas);
}

/** A StatefulSet pod's ordinal, counted from zero whatever `ordinals.start` says. */
export function placeOf(pod: string, { spec }: Workload): number {
  return Number(/\d+$/.exec(pod)?.[0]) - (spec.ordinals?.start ?? 0);
}
