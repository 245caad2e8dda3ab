// A release's objects, as the chart renders them or as the cluster has them.
import { stringMap } from '@podtender/contracts';
import { kindOf, type Target } from '@podtender/diagnosis';
import { isApiError, pathOf, type Kube, type ResourceType } from '@podtender/kube';
import * as z from 'zod';

const ruleSchema = z.object({
  apiGroups: z.array(z.string()),
  resources: z.array(z.string()),
  verbs: z.array(z.string()),
  resourceNames: z.array(z.string()).optional(),
});

const podSpecSchema = z.looseObject({
  hostNetwork: z.boolean().optional(),
  serviceAccountName: z.string().optional(),
  nodeSelector: stringMap.optional(),
  containers: z.array(z.looseObject({ image: z.string(), args: z.array(z.string()).default([]) })),
  volumes: z.array(z.looseObject({ name: z.string() })).optional(),
});

const templateSchema = z.object({
  metadata: z.object({ labels: stringMap.nullish(), annotations: stringMap.nullish() }).default({}),
  spec: podSpecSchema,
});

export const manifestSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.object({ name: z.string(), namespace: z.string().optional(), labels: stringMap.optional() }),
  rules: z.array(ruleSchema).optional(),
  spec: z
    .object({
      replicas: z.number().nullish(),
      template: templateSchema.optional(),
      volumeClaimTemplates: z
        .array(
          z.object({
            metadata: z.object({ name: z.string() }),
            spec: z.object({ storageClassName: z.string().optional() }),
          }),
        )
        .optional(),
    })
    .optional(),
});
export type Manifest = z.infer<typeof manifestSchema>;

/** Every kind in the chart has a regular plural. */
export function typeOf({ apiVersion, kind }: Pick<Manifest, 'apiVersion' | 'kind'>): ResourceType {
  return { apiVersion, plural: `${kind.toLowerCase().replace(/y$/, 'ie').replace(/ss$/, 'sse')}s` };
}

/** An object that the user may not read is assumed to exist. */
export function exists(kube: Kube, object: Manifest): Promise<boolean> {
  const { namespace, name } = object.metadata;
  return kube.send({ path: pathOf(typeOf(object), namespace, name) }).then(
    () => true,
    (error: unknown) => {
      if (!isApiError(error, 403, 404)) throw error;
      return error.code === 403;
    },
  );
}

export interface PodTemplate extends z.infer<typeof templateSchema> {
  /** The workload's kind and name. */
  kind: string;
  name: string;
  /** The volumes that a StatefulSet adds. */
  claims: string[];
}

export function podsIn(objects: Manifest[]): PodTemplate[] {
  return objects.flatMap(({ kind, metadata: { name }, spec }) => {
    const claims = (spec?.volumeClaimTemplates ?? []).map(({ metadata }) => metadata.name);
    return spec?.template ? { kind, name, claims, ...spec.template } : [];
  });
}

export function targetsIn(objects: Manifest[], namespace: string): Target[] {
  return podsIn(objects).map(({ kind, name }) => ({ kind: kindOf(kind) ?? 'deployment', name, namespace }));
}

export function servicesIn(objects: Manifest[]): string[] {
  return podsIn(objects).flatMap(({ spec }) =>
    spec.containers.flatMap(({ args: [verb, ...names] }) => (verb === 'run' ? names : [])),
  );
}

export function needsPrivilege(objects: Manifest[]): boolean {
  return podsIn(objects).some(({ kind, spec }) => kind === 'DaemonSet' || spec.hostNetwork);
}
