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
import { postSchema } from '../post/state.ts';
import { migrationSchema } from '../pre/state.ts';
import { postSpecSchema, variablesSchema, words, workSchema } from './work.ts';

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

const entrySchema = z.looseObject({
  release: z.string(),
  /** The release that the pod's image gave once every webhook had changed it, where that differs. */
  alsoKnownAs: z.string().optional(),
  /** Succeeded, Skipped, Adopted, Failed or Abandoned. */
  result: z.string(),
  time: z.string().optional(),
  jobUID: z.string().optional(),
  message: z.string().optional(),
  /** The hash of the spec that the release was migrated with. */
  specHash: z.string().optional(),
  /** The revisions that are migrated, each by its fingerprint and its name. Without the list, every revision is. */
  revisions: words.optional(),
  /** Why the migration of a later revision failed. */
  lastFailure: z.object({ message: z.string(), time: z.string() }).optional(),
  /** Its workloads were rolled back before it was migrated, so a leftover pod triggers no migration. */
  rolledBack: z.boolean().optional(),
  /** Set if this entry is only an alias, left by a change of `releaseLabel`: the release that it belongs to. */
  partOf: z.string().optional(),
  /** The release was running without the `releaseLabel` when that field was set, so its pods may lack the label. */
  unlabelled: z.boolean().optional(),
  /** The later release whose post step or exclusive migration has fenced this release. */
  fencedBy: z.string().optional(),
  post: postSchema.optional(),
  /** The hash of a `spec.post` that appeared while a later release was waiting, and so is probably meant for that. */
  doubtfulPost: z.string().optional(),
});
export type HistoryEntry = z.infer<typeof entrySchema>;

export const requestSchema = z.object({
  id: z.string().min(1).max(64),
  action: z.enum(['retry', 'skip', 'rerun', 'retry-post', 'skip-post', 'rerun-post', 'approve', 'allow']),
  release: z.string().min(1).max(1024),
  by: z.string().max(256).optional(),
});
export type Request = z.infer<typeof requestSchema>;

const runRecordSchema = z.object({
  /** `migration` or `post`. */
  step: z.string(),
  release: z.string(),
  /** NewRelease, NewRevision, NextTry, Rollout or Request. A run from before these were recorded has none. */
  trigger: z.string().optional(),
  /** Who made the request or gave the approval, as reported by the client. */
  by: z.string().optional(),
  startedAt: z.string().optional(),
  endedAt: z.string().optional(),
  /** Running, Succeeded, Failed, Overtaken, Deleted or Skipped. */
  result: z.string(),
  message: z.string().optional(),
  jobUID: z.string().optional(),
});
export type RunRecord = z.infer<typeof runRecordSchema>;

const answerSchema = z.looseObject({
  id: z.string(),
  accepted: z.boolean(),
  message: z.string(),
  action: z.string().optional(),
  release: z.string().optional(),
  by: z.string().optional(),
  time: z.string().optional(),
});

export const statusSchema = z.object({
  observedGeneration: z.number().optional(),
  release: z.string().optional(),
  /** The `spec.releaseLabel` by which the history's releases are named. */
  releaseLabel: z.string().optional(),
  /** One for each release that is wanted and not migrated, or whose Job still runs. */
  migrations: z.array(migrationSchema).optional(),
  /** The last migration Job that `migrations` has taken account of. */
  lastJobUID: z.string().optional(),
  /** The runner waits until `until` for the rest of a deploy. `key` hashes a spec that changed without a template. */
  settling: z.object({ key: z.string().optional(), until: z.string() }).optional(),
  /** A migrated release whose Job was asked to run again. */
  rerun: z.object({ id: z.string(), release: z.string() }).optional(),
  /** The Job needs a claim that only one pod can have, so the old pods of these workloads are not kept. */
  exclusiveClaim: z.object({ name: z.string(), workloads: words }).optional(),
  /** Holds all selected pods for this release's exclusive migration. Admissions in flight end by `drainedAt`. */
  exclusive: z.object({ release: z.string(), since: z.string(), drainedAt: z.string().optional() }).optional(),
  /** The uids of pods that started ahead of their migration, and are yet to be replaced. */
  podsToReplace: words.optional(),
  lastSuccessfulMigration: z.string().optional(),
  history: z.array(entrySchema).optional(),
  runs: z.array(runRecordSchema).optional(),
  lastRequest: answerSchema.optional(),
  conditions: z.array(conditionSchema).optional(),
});
export type MigratorStatus = z.infer<typeof statusSchema>;

const prerequisiteSchema = z.object({
  apiVersion: z.string().optional(),
  kind: z.string(),
  name: z.string(),
  condition: z.string().optional(),
});
export type Prerequisite = z.infer<typeof prerequisiteSchema>;

export const specSchema = z.looseObject({
  selector: labelSelectorSchema.optional(),
  templateSelector: labelSelectorSchema.optional(),
  container: z.string().optional(),
  ...workSchema.shape,
  runOn: z.string().optional(),
  after: z.array(prerequisiteSchema).optional(),
  exclusive: z.boolean().optional(),
  forRelease: z.string().optional(),
  releaseLabel: z.string().optional(),
  job: jobSpecSchema.optional(),
  post: postSpecSchema.optional(),
  labels: stringMap.optional(),
  annotations: stringMap.optional(),
});

export const metadataSchema = objectMetaSchema.extend({ namespace: z.string(), generation: z.number().optional() });

/** A Migrator in the current format. `migratorSchema` converts the older stored formats. */
export type Migrator = {
  metadata: z.infer<typeof metadataSchema>;
  spec?: z.infer<typeof specSchema> | undefined;
  status: MigratorStatus;
  /** What the installed CRD can store. An `outdated` one drops the newer fields, and migrations-operator's the history too. */
  crd: 'current' | 'outdated' | 'no-history';
  /** The status as the API server has it. */
  storedStatus: object;
};

/** A selector is sent in a URL, and the API server checks each of its values against each pod. */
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
export function selectorTextOf({ spec }: Pick<Migrator, 'spec'>): string | undefined {
  try {
    return spec?.selector && queryFor(spec.selector);
  } catch {
    return undefined;
  }
}

/** No selector, or an invalid one, selects nothing. One that is too large still selects, so that its pods are held. */
export function selectorOf({ spec }: Pick<Migrator, 'spec'>): Selector {
  try {
    return spec?.selector ? parseSelector(selectorText(spec.selector)) : () => false;
  } catch {
    return () => false;
  }
}
