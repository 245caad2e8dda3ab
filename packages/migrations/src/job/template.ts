// A pod template, and how to find the one that a pod was made from.
import { stringMap, type Pod } from '@podtender/contracts';
import { JOBS, labelSelectorSchema, pathOf, unless, type Kube } from '@podtender/kube';
import * as z from 'zod';

const named = z.looseObject({ name: z.string() });

const containerSchema = named.extend({
  image: z.string().optional(),
  volumeMounts: z.array(named).optional(),
  volumeDevices: z.array(named).optional(),
  ports: z.array(z.looseObject({ hostPort: z.number().optional() })).optional(),
  env: z.array(named).optional(),
  envFrom: z.array(z.unknown()).optional(),
  resources: z.looseObject({ claims: z.array(named).optional() }).optional(),
  readinessProbe: z.looseObject({}).optional(),
  lifecycle: z.looseObject({}).optional(),
});
export type Container = z.infer<typeof containerSchema>;

const podTermSchema = z.looseObject({ labelSelector: labelSelectorSchema.optional() });
export type PodTerm = z.infer<typeof podTermSchema>;

const podTermsSchema = z.object({
  requiredDuringSchedulingIgnoredDuringExecution: z.array(podTermSchema).optional(),
  preferredDuringSchedulingIgnoredDuringExecution: z
    .array(z.looseObject({ podAffinityTerm: podTermSchema }))
    .optional(),
});

/** Loose throughout, so that fields which are not named here reach the Job. */
export const templateSchema = z.object({
  metadata: z.object({ labels: stringMap.optional(), annotations: stringMap.optional() }).default({}),
  spec: z.looseObject({
    containers: z.array(containerSchema),
    initContainers: z.array(containerSchema).optional(),
    volumes: z
      .array(named.extend({ persistentVolumeClaim: z.looseObject({ claimName: z.string() }).optional() }))
      .optional(),
    nodeName: z.string().optional(),
    schedulingGates: z.array(named).optional(),
    resourceClaims: z.array(named).optional(),
    affinity: z
      .looseObject({
        nodeAffinity: z.looseObject({}).optional(),
        podAffinity: podTermsSchema.optional(),
        podAntiAffinity: podTermsSchema.optional(),
      })
      .optional(),
  }),
});
export type Template = z.infer<typeof templateSchema>;

const ownerSchema = z.object({ spec: z.object({ template: templateSchema }) });
const revisionSchema = z.object({ data: ownerSchema }).transform(({ data }) => data);

const apps = (plural: string): { apiVersion: string; plural: string } => ({ apiVersion: 'apps/v1', plural });

function sourceOf({ metadata }: Pod): { path: string; schema: z.ZodType<z.infer<typeof ownerSchema>> } | undefined {
  const { namespace, labels, ownerReferences } = metadata;
  const owner = ownerReferences?.find(({ controller }) => controller);
  const revision = labels?.['controller-revision-hash'];
  if (owner?.kind === 'ReplicaSet')
    return { path: pathOf(apps('replicasets'), namespace, owner.name), schema: ownerSchema };
  if (owner?.kind === 'Job') return { path: pathOf(JOBS, namespace, owner.name), schema: ownerSchema };
  if (!revision || (owner?.kind !== 'StatefulSet' && owner?.kind !== 'DaemonSet')) return undefined;
  const name = owner.kind === 'StatefulSet' ? revision : `${owner.name}-${revision}`;
  return { path: pathOf(apps('controllerrevisions'), namespace, name), schema: revisionSchema };
}

/**
 * The pod's template, before any webhook changed it; undefined if none can be read. A Deployment's or a Rollout's own
 * template is not used, since it may already be that of a later release.
 */
export async function readTemplate(kube: Kube, pod: Pod, signal: AbortSignal): Promise<Template | undefined> {
  const source = sourceOf(pod);
  const text = source && (await unless(kube.send({ path: source.path, signal }), 403, 404));
  return text ? source.schema.safeParse(JSON.parse(text)).data?.spec.template : undefined;
}
