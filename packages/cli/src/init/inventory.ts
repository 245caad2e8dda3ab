// The objects of the input that `migrations init` looks into: what makes pods, and what those pods read.
import { isDeepStrictEqual } from 'node:util';
import { firstIssue } from '@podtender/contracts';
import * as z from 'zod';
import { fields, scalar, scalarMap, type Input, type InputObject } from '../manifest-files.ts';

const named = fields({ name: scalar });
const keyRef = fields({ name: scalar, key: scalar });
const anyObject = z.record(z.string(), z.unknown());

const variableSchema = fields({
  name: scalar,
  value: scalar.optional(),
  valueFrom: fields({ secretKeyRef: keyRef.optional(), configMapKeyRef: keyRef.optional() }).optional(),
});
export type Variable = z.infer<typeof variableSchema>;

const envFromSchema = fields({
  prefix: scalar.optional(),
  secretRef: named.optional(),
  configMapRef: named.optional(),
});
export type EnvFrom = z.infer<typeof envFromSchema>;

const containerSchema = fields({
  name: scalar,
  image: z.string().trim(),
  command: z.array(scalar).default([]),
  args: z.array(scalar).default([]),
  env: z.array(variableSchema).default([]),
  envFrom: z.array(envFromSchema).default([]),
  volumeMounts: z.array(fields({ name: scalar, mountPath: scalar, subPath: scalar.optional() })).default([]),
  resources: anyObject.optional(),
  restartPolicy: z.string().optional(),
  securityContext: anyObject.optional(),
  workingDir: scalar.optional(),
});
export type Container = z.infer<typeof containerSchema>;

const volumeSchema = fields({
  name: scalar,
  configMap: fields({ name: scalar, items: z.unknown().optional() }).optional(),
  secret: fields({ secretName: scalar, items: z.unknown().optional() }).optional(),
  emptyDir: z.unknown().optional(),
});
export type Volume = z.infer<typeof volumeSchema>;

const templateSchema = fields({
  metadata: fields({ labels: scalarMap.default({}), annotations: scalarMap.default({}) }).prefault({}),
  spec: fields({
    containers: z.array(containerSchema).min(1),
    initContainers: z.array(containerSchema).default([]),
    volumes: z.array(volumeSchema).default([]),
    imagePullSecrets: z.array(fields({ name: scalar.optional() })).default([]),
    serviceAccountName: scalar.optional(),
    serviceAccount: scalar.optional(),
    nodeSelector: scalarMap.optional(),
    tolerations: z.array(z.unknown()).optional(),
    affinity: anyObject.optional(),
    priorityClassName: scalar.optional(),
    securityContext: anyObject.optional(),
  }),
});

const specSchema = fields({
  template: templateSchema,
  selector: fields({ matchLabels: scalarMap.default({}) }).optional(),
  backoffLimit: z.number().optional(),
  activeDeadlineSeconds: z.number().optional(),
});
const controllerSchema = fields({ spec: specSchema }).transform(({ spec }) => spec);

/** Ordered by the runner's preference for the Job's model. */
export const WORKLOAD_KINDS = ['deployment', 'statefulset', 'daemonset', 'rollout'];

const SPEC_SCHEMAS = new Map<string, z.ZodType<z.infer<typeof specSchema>>>([
  ...[...WORKLOAD_KINDS, 'job'].map((kind) => [kind, controllerSchema] as const),
  ['cronjob', fields({ spec: fields({ jobTemplate: controllerSchema }) }).transform(({ spec }) => spec.jobTemplate)],
  ['pod', templateSchema.transform((template) => ({ template }))],
]);

const dataSchema = fields({ data: scalarMap.default({}), stringData: scalarMap.default({}) });

/** An object that makes pods. */
export interface PodSource extends InputObject {
  spec: z.infer<typeof specSchema>;
  pod: z.infer<typeof templateSchema>;
}

/** A ConfigMap or a Secret, with its values decoded. */
export interface Config extends InputObject {
  data: Map<string, string>;
}

export interface Inventory extends Input {
  podSources: PodSource[];
  configs: Config[];
}

/** A container, and the object that it is in. */
export interface Located {
  owner: PodSource;
  container: Container;
}

export function idOf({ kind, name }: Pick<InputObject, 'kind' | 'name'>): string {
  return `${kind}/${name}`;
}

export function withSource(object: InputObject): string {
  return `${idOf(object)} (${object.source})`;
}

/** A chart often names the namespace in only some of its objects. */
export function inSameNamespace(a: InputObject, b: InputObject): boolean {
  return !a.namespace || !b.namespace || a.namespace === b.namespace;
}

export function serviceAccountOf({ pod: { spec } }: PodSource): string {
  return spec.serviceAccountName || spec.serviceAccount || 'default';
}

/** The last part of an image's name, without its tag. */
export function repositoryOf({ image }: Container): string {
  return image.replace(/^.*\//, '').replace(/[:@].*/, '');
}

function configOf(object: InputObject, { data, stringData }: z.infer<typeof dataSchema>): Config {
  const decode = (value: string): string =>
    object.kind === 'secret' ? Buffer.from(value, 'base64').toString() : value;
  const decoded = Object.entries(data).map(([key, value]) => [key, decode(value)] as const);
  return { ...object, data: new Map([...decoded, ...Object.entries(stringData)]) };
}

/** Detects the pods and Jobs that controllers created, which appear if the input is a listing of a cluster. */
function isMadeByController({ kind, body }: InputObject): boolean {
  return /^(pod|job)$/.test(kind) && body.metadata.ownerReferences.length > 0;
}

function conflictOf(first: InputObject, second: InputObject): string[] {
  if (isDeepStrictEqual(first.body, second.body)) return [];
  return [`${withSource(second)} has the same name as an object of ${first.source}`];
}

export function inventoryOf(input: Input): Inventory {
  const inventory: Inventory = { objects: [], podSources: [], configs: [], problems: [...input.problems] };
  const seen = new Map<string, InputObject>();
  for (const object of input.objects.filter((each) => !isMadeByController(each))) {
    const config = /^(secret|configmap)$/.test(object.kind) ? dataSchema.safeParse(object.body) : undefined;
    const spec = SPEC_SCHEMAS.get(object.kind)?.safeParse(object.body);
    const error = config?.error ?? spec?.error;
    if (error) inventory.problems.push(`${withSource(object)} cannot be read (${firstIssue(error)})`);
    // Keep even a duplicate Secret, since its values must be redacted too.
    if (config?.data) inventory.configs.push(configOf(object, config.data));
    const key = `${object.namespace}/${idOf(object)}`;
    const first = seen.get(key);
    if (first) inventory.problems.push(...conflictOf(first, object));
    if (first || error) continue;
    seen.set(key, object);
    inventory.objects.push(object);
    if (spec?.data) inventory.podSources.push({ ...object, spec: spec.data, pod: spec.data.template });
  }
  return inventory;
}

/** The values of the ConfigMap or Secret that a pod names, if the input has it. */
export function dataOf({ configs }: Inventory, user: PodSource, id: string): Map<string, string> | undefined {
  return configs.find((config) => idOf(config) === id && inSameNamespace(config, user))?.data;
}
