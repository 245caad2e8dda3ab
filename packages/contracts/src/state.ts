import * as z from 'zod';
import { MIGRATORS } from './migrations.ts';
import { kubeObjectSchema, type KubeObject } from './objects.ts';

const replacedSchema = z.looseObject({ uid: z.string(), phase: z.string().optional(), inferred: z.boolean() });
export type Replaced = z.infer<typeof replacedSchema>;

const envelopeSchema = z.looseObject({
  v: z.number().int(),
  deleted: z
    .looseObject({ inferred: z.boolean() })
    .optional()
    .describe('Makes this a tombstone. Inferred: the object vanished unseen, and `object` is its last known state.'),
  replaced: replacedSchema.optional().describe('What became of the object that had this name before.'),
  oversize: z
    .looseObject({ bytes: z.number() })
    .optional()
    .describe('The object did not fit a message, so `object` holds only its identity.'),
});

export interface State<T = KubeObject> {
  v: number;
  object: T;
  deleted?: { inferred: boolean } | undefined;
  replaced?: Replaced | undefined;
  oversize?: { bytes: number } | undefined;
}

export function stateSchemaOf<T>(object: z.ZodType<T>): z.ZodType<State<T>> {
  return envelopeSchema.extend({ object });
}

export const stateSchema: z.ZodType<State> = stateSchemaOf(kubeObjectSchema);

/** A feed's position and heartbeat. A feed is one resource, in one namespace or in all. */
export const checkpointSchema = z.looseObject({
  v: z.number().int(),
  resource: z.string(),
  namespace: z.string().optional(),
  namespaces: z.array(z.string()).optional().describe('Every namespace with a feed of this resource; absent for all.'),
  service: z.string().describe('The service that writes the feed.'),
  writer: z.string().describe('The replica that writes the feed.'),
  synced: z.boolean(),
  phase: z.string().describe('starting, listing, recovering, watching, retrying or absent.'),
  reason: z.string().optional().describe('Why the feed is not synced.'),
  time: z.iso.datetime(),
  staleAfterSeconds: z.number().describe('The writer counts as silent this long after `time`.'),
  sequence: z.number().describe("The stream sequence of the feed's latest state message."),
  epoch: z.number().describe('Changes when the feed starts over; a reader then replays it.'),
  objects: z.number(),
  oversize: z.array(z.string()).optional().describe('Up to 20 objects that are too large for the bus.'),
  lastGap: z
    .looseObject({ from: z.iso.datetime(), afterSequence: z.number() })
    .optional()
    .describe(
      'The last time that the feed was not watched. Messages after that sequence tell what happened meanwhile.',
    ),
  asOf: z.iso
    .datetime()
    .optional()
    .describe('For a feed that is derived from others: the time up to which it is complete.'),
  resourceVersion: z.string().optional(),
  allowListHash: z.string().optional(),
  tombstoneSeconds: z.number().optional(),
  labelSelector: z.string().optional(),
  fieldSelector: z.string().optional(),
  names: z
    .looseObject({ kind: z.string(), singular: z.string(), shortNames: z.array(z.string()), namespaced: z.boolean() })
    .optional(),
});
export type Checkpoint = z.infer<typeof checkpointSchema>;

export function feedName({ resource, namespace }: { resource: string; namespace?: string | undefined }): string {
  return namespace ? `${resource} in ${namespace}` : resource;
}

export function isSilent(checkpoint: Checkpoint, now: number): boolean {
  return now - Date.parse(checkpoint.time) > checkpoint.staleAfterSeconds * 1000;
}

/** Whether this is the Migrators feed of a cluster without that CRD, which is not an error. */
export function isUnused(checkpoint: Checkpoint, now: number): boolean {
  return checkpoint.resource === MIGRATORS && checkpoint.phase === 'absent' && !isSilent(checkpoint, now);
}

/** Why a feed cannot be trusted at `now`; undefined when it is fresh. */
export function whyStale(checkpoint: Checkpoint, now: number): string | undefined {
  const feed = `the feed of ${feedName(checkpoint)}`;
  const reason = checkpoint.reason ? `: ${checkpoint.reason}` : '';
  if (isSilent(checkpoint, now)) return `${feed} has been silent since ${checkpoint.time}${reason}`;
  return checkpoint.synced ? undefined : `${feed} is ${checkpoint.phase}${reason}`;
}
