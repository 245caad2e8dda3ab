import { objectMetaSchema, stringMap } from '@podtender/contracts';
import {
  labelSelectorSchema,
  parseSelector,
  selectorText,
  type LabelSelector,
  type ResourceType,
  type Selector,
} from '@podtender/kube';
import * as z from 'zod';

export const MIGRATOR_TYPE: ResourceType = { apiVersion: 'migrations.coderanger.net/v1beta1', plural: 'migrators' };

const conditionSchema = z.looseObject({
  type: z.string(),
  status: z.string(),
  reason: z.string(),
  message: z.string().optional(),
  lastTransitionTime: z.string().optional(),
  observedGeneration: z.number().optional(),
});
export type Condition = z.infer<typeof conditionSchema>;

const words = z.array(z.string());
const envSchema = z.array(z.looseObject({ name: z.string() }));

/** What a Job's container does, in place of what the application's does. */
const workSchema = z.object({ image: z.string().optional(), command: words.optional(), args: words.optional() });
const variablesSchema = z.object({ env: envSchema.optional(), envFrom: z.array(z.unknown()).optional() });
export type Work = z.infer<typeof workSchema> & z.infer<typeof variablesSchema>;

const postSpecSchema = workSchema.extend({
  delay: z.string().optional(),
  approval: z.string().optional(),
  rollback: z.string().optional(),
});
const postStepSchema = postSpecSchema.extend(variablesSchema.shape);
export type PostStep = z.infer<typeof postStepSchema>;

const jobSpecSchema = variablesSchema.extend({
  skipInitContainers: words.optional(),
  sidecars: words.optional(),
  resources: z.looseObject({}).optional(),
  serviceAccountName: z.string().optional(),
  nodeSelector: stringMap.optional(),
  tolerations: z.array(z.unknown()).optional(),
  affinity: z.looseObject({}).optional(),
  priorityClassName: z.string().optional(),
  deadline: z.string().optional(),
  backoffLimit: z.number().optional(),
  keep: z.string().optional(),
  inheritLabels: words.optional(),
  inheritAnnotations: words.optional(),
});
export type JobSpec = z.infer<typeof jobSpecSchema>;

const postSchema = z.looseObject({
  /** Waiting, Running, Succeeded, Failed, Skipped or Superseded. */
  state: z.string(),
  /** A copy of what the release's spec gave, since the spec may have moved on when the step is due. */
  step: postStepSchema.optional(),
  /** The copy was made after the migration, so it may be meant for a release whose pods are yet to come. */
  addedLater: z.boolean().optional(),
  /** Since when no pod of an older release is left. */
  clearSince: z.string().optional(),
  approvedBy: z.string().optional(),
  /** The releases that this try has fenced, and when the admissions that began before that are over. */
  fence: z.object({ releases: words, drainedAt: z.string().optional() }).optional(),
  jobUID: z.string().optional(),
  time: z.string().optional(),
  message: z.string().optional(),
});
export type Post = z.infer<typeof postSchema>;

const entrySchema = z.looseObject({
  release: z.string(),
  /** The release that the pod's image gave once every webhook had changed it, where that differs. */
  alsoKnownAs: z.string().optional(),
  /** Succeeded, Skipped, Adopted or Failed. */
  result: z.string(),
  time: z.string().optional(),
  jobUID: z.string().optional(),
  message: z.string().optional(),
  /** Of the spec that it was migrated with. */
  specHash: z.string().optional(),
  /** The release that this is another name of, since `releaseLabel` was changed. */
  partOf: z.string().optional(),
  /** It had pods without the `releaseLabel` when that was set, and may have more. */
  unlabelled: z.boolean().optional(),
  /** The release whose post step has left this one behind. */
  fencedBy: z.string().optional(),
  post: postSchema.optional(),
  /** The hash of a `spec.post` that came while a later release waited, and so is likely that one's. */
  doubtfulPost: z.string().optional(),
});
export type HistoryEntry = z.infer<typeof entrySchema>;

export const requestSchema = z.object({
  id: z.string().min(1).max(64),
  action: z.enum(['retry', 'skip', 'rerun', 'retry-post', 'skip-post', 'rerun-post', 'approve', 'allow']),
  release: z.string().min(1).max(1024),
  by: z.string().max(256).optional(),
  /** The failed Job to replace. */
  jobUID: z.string().max(64).optional(),
});
export type Request = z.infer<typeof requestSchema>;

const answerSchema = z.looseObject({ id: z.string(), accepted: z.boolean(), message: z.string() });

const statusSchema = z.looseObject({
  observedGeneration: z.number().optional(),
  format: z.number().optional(),
  release: z.string().optional(),
  /** The `spec.releaseLabel` that the history has been brought in line with. */
  releaseLabel: z.string().optional(),
  /** `key` stands for a release and a spec, which must stay as they are until then. */
  settling: z.object({ key: z.string().optional(), until: z.string() }).optional(),
  /** A migrated release whose Job is to run again. The failure is empty until there is one. */
  rerun: z.object({ id: z.string(), release: z.string(), failure: z.string() }).optional(),
  lastSuccessfulMigration: z.string().optional(),
  history: z.array(entrySchema).optional(),
  lastRequest: answerSchema.optional(),
  conditions: z.array(conditionSchema).optional(),
});
export type MigratorStatus = z.infer<typeof statusSchema>;

/** Fits a Migrator from the API server, and the smaller one on the bus. */
export const migratorSchema = z.looseObject({
  metadata: objectMetaSchema.extend({ namespace: z.string(), generation: z.number().optional() }),
  spec: z
    .looseObject({
      selector: labelSelectorSchema.optional(),
      templateSelector: labelSelectorSchema.optional(),
      container: z.string().optional(),
      ...workSchema.shape,
      forRelease: z.string().optional(),
      releaseLabel: z.string().optional(),
      job: jobSpecSchema.optional(),
      post: postSpecSchema.optional(),
      labels: stringMap.optional(),
      annotations: stringMap.optional(),
    })
    .optional(),
  status: statusSchema.optional(),
});
export type Migrator = z.infer<typeof migratorSchema>;

/** The runner sends a selector to the API server in a URL, and that goes through every value for each pod. */
const MAX_SELECTOR_VALUES = 1000;

/** A selector as the API server takes it. Throws if it is invalid, or too large. */
export function queryFor(selector: LabelSelector): string {
  const { matchLabels = {}, matchExpressions = [] } = selector;
  const size = matchExpressions.reduce(
    (sum, { values }) => sum + (values?.length || 1),
    Object.keys(matchLabels).length,
  );
  if (size <= MAX_SELECTOR_VALUES) return selectorText(selector);
  throw new Error(`it has ${size} values, and may have ${MAX_SELECTOR_VALUES}; give the pods one label in common`);
}

/** Undefined for a Migrator with no selector, an invalid one, or one that is too large. */
export function selectorTextOf({ spec }: Migrator): string | undefined {
  try {
    return spec?.selector && queryFor(spec.selector);
  } catch {
    return undefined;
  }
}

/** No selector, or an invalid one, selects nothing. One that is too large still selects, so that its pods are held. */
export function selectorOf({ spec }: Migrator): Selector {
  try {
    return spec?.selector ? parseSelector(selectorText(spec.selector)) : () => false;
  } catch {
    return () => false;
  }
}

export function progressOf({ status }: Migrator): Condition | undefined {
  return status?.conditions?.find(({ type }) => type === 'MigrationsReady');
}

export function postProgressOf({ status }: Migrator): Condition | undefined {
  return status?.conditions?.find(({ type }) => type === 'PostMigrationsReady');
}

/** The present CRD gives `format` a default. An older one drops it, with every field that has come since. */
export function hasCurrentCrd({ status }: Migrator): boolean {
  return status?.format !== undefined;
}

/** podtender's CRD gives `observedGeneration` a default. migrations-operator's drops it, along with the history. */
export function keepsHistory({ status }: Migrator): boolean {
  return status?.observedGeneration !== undefined;
}
