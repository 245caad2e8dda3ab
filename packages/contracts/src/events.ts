import * as z from 'zod';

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
  sidecar: ['stopping', 'stopped', 'failed', 'stuck', 'would-stop', 'would-fail'],
  application: ['created', 'changed', 'pods-lost', 'removed'],
  recovery: ['recovered'],
  'runtime-class': ['unsupported', 'deleted', 'replaced', 'cleared'],
} as const;
export type Topic = keyof typeof EVENT_KINDS;

/** What events of the topic `sidecar` add to `data`. */
export const sidecarEventDataSchema = z.looseObject({
  container: z.string(),
  containerID: z.string(),
  attempt: z.number().optional(),
  exitCode: z.number().optional().describe("The sidecar's own exit code, once it has stopped."),
});
export type SidecarEventData = z.infer<typeof sidecarEventDataSchema>;
