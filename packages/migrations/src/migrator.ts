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

const entrySchema = z.looseObject({
  release: z.string(),
  /** The release that the pod's image gave once every webhook had changed it, where that differs. */
  alsoKnownAs: z.string().optional(),
  /** Succeeded, Skipped, Adopted or Failed. */
  result: z.string(),
  time: z.string().optional(),
  jobUID: z.string().optional(),
  message: z.string().optional(),
});
export type HistoryEntry = z.infer<typeof entrySchema>;

export const requestSchema = z.object({
  id: z.string().min(1).max(64),
  action: z.enum(['retry', 'skip']),
  release: z.string().min(1).max(1024),
  by: z.string().max(256).optional(),
  /** The failed Job to replace. */
  jobUID: z.string().max(64).optional(),
});
export type Request = z.infer<typeof requestSchema>;

const answerSchema = z.looseObject({ id: z.string(), accepted: z.boolean(), message: z.string() });

const statusSchema = z.looseObject({
  observedGeneration: z.number().optional(),
  release: z.string().optional(),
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
      image: z.string().optional(),
      command: z.array(z.string()).optional(),
      args: z.array(z.string()).optional(),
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

/** podtender's CRD gives `observedGeneration` a default. migrations-operator's drops it, along with the history. */
export function keepsHistory({ status }: Migrator): boolean {
  return status?.observedGeneration !== undefined;
}
