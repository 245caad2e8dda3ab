import * as z from 'zod';
import { ATTACHMENT_EVENT_KINDS } from './attachments.ts';
import { DISK_EVENT_KINDS } from './disks.ts';
import { INCIDENT_EVENT_KINDS } from './incidents.ts';
import { MIGRATION_EVENT_KINDS } from './migrations.ts';
import { SIDECAR_EVENT_KINDS } from './sidecars.ts';

/** What a service did or noticed, as a CloudEvents 1.0 document. */
export const eventSchema = z.looseObject({
  specversion: z.literal('1.0'),
  id: z.string(),
  source: z.string().describe('`/podtender/<service>`'),
  type: z.string().describe('`io.podtender.<topic>.<what>`'),
  subject: z.string().describe('`<namespace>/<name>` of the object'),
  time: z.iso.datetime(),
  datacontenttype: z.literal('application/json'),
  data: z.looseObject({
    namespace: z.string().optional(),
    name: z.string(),
    uid: z.string().optional(),
    severity: z.string().describe('Normal or Warning'),
    message: z.string(),
  }),
});
export type BusEvent = z.infer<typeof eventSchema>;

export const EVENT_TYPE_PREFIX = 'io.podtender.';

/** What can happen, by topic. */
export const EVENT_KINDS = {
  sidecar: SIDECAR_EVENT_KINDS,
  application: ['created', 'changed', 'pods-lost', 'removed'],
  recovery: ['recovered'],
  'runtime-class': ['unsupported', 'deleted', 'replaced', 'cleared'],
  migration: MIGRATION_EVENT_KINDS,
  disk: DISK_EVENT_KINDS,
  attachment: ATTACHMENT_EVENT_KINDS,
  incident: INCIDENT_EVENT_KINDS,
} as const;
export type Topic = keyof typeof EVENT_KINDS;
