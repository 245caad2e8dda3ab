// The disk-attacher's API to its node's disk-server: JSON, posted to /v1/<call> on a Unix socket. The two are upgraded
// separately, so fields and calls are only ever added.
import { ownStatusSchema } from '@podtender/contracts';
import * as z from 'zod';
import { REFUSAL_CODES } from './refusal.ts';

const volumeStatusSchema = z.object({
  uri: z.string(),
  /** Tells this attachment from an earlier one of the same disk. */
  session: z.string(),
  device: z.string(),
  sizeBytes: z.number(),
  /** Why I/O is waiting. */
  stalled: z.string().optional(),
  /** Why all I/O has failed permanently. */
  failed: z.string().optional(),
});
export type VolumeStatus = z.infer<typeof volumeStatusSchema>;

const attachSchema = z.object({
  uri: z.string(),
  sasToken: z.string(),
  node: z.string(),
  /** `format` claims the disk for mkfs if it is blank, `raw` hands it to a pod as it is, `inspect` does neither. */
  intent: z.enum(['format', 'raw', 'inspect']),
});
export type AttachRequest = z.infer<typeof attachSchema>;

const attachedSchema = volumeStatusSchema.extend({
  /** The disk was verified to be blank and needs mkfs. Its blob is marked unfinished until the `formatted` call. */
  mustFormat: z.boolean(),
  /** `namespace/name`, if the blob records it. */
  claim: z.string().optional(),
});
export type Attached = z.infer<typeof attachedSchema>;

const listingSchema = z.object({
  volumes: z.array(volumeStatusSchema),
  /** The server's own status, which the attacher passes on to the bus. */
  server: ownStatusSchema,
});

const volume = z.object({ uri: z.string() });
const nothing = z.object({});

export const CONTROL_CALLS = {
  attach: { request: attachSchema, reply: attachedSchema },
  formatted: { request: volume, reply: nothing },
  authorize: { request: volume.extend({ sasToken: z.string() }), reply: nothing },
  grow: { request: volume.extend({ sizeBytes: z.number().positive() }), reply: volumeStatusSchema },
  detach: { request: volume, reply: nothing },
  list: { request: nothing, reply: listingSchema },
};

export const refusalSchema = z.object({ code: z.enum(REFUSAL_CODES).catch('INTERNAL'), message: z.string() });
