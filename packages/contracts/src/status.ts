import * as z from 'zod';

export const ownStatusSchema = z.looseObject({
  service: z.string(),
  replica: z.string(),
  version: z.string(),
  startedAt: z.iso.datetime(),
  address: z.string().describe('Where it serves /healthz, /readyz and /metrics.'),
  ready: z.boolean(),
  waitingFor: z.array(z.string()),
  troubles: z.array(z.string()).optional().describe('What fails although it is ready.'),
});
export type OwnStatus = z.infer<typeof ownStatusSchema>;

/** One replica's answer on `podtender.rpc.<service>.status`. Every replica answers. */
export const replicaStatusSchema = ownStatusSchema.extend({
  leads: z.array(z.string()).optional().describe('What it holds a Lease on.'),
  expects: z.array(z.string()).optional().describe('The services that this installation should be running.'),
  expectsOnNodes: z.array(z.string()).optional().describe('Those that it should also be running on its nodes.'),
  speaksFor: z.array(ownStatusSchema).optional().describe('Replicas of services that are not on the bus.'),
  work: z.looseObject({ waiting: z.number(), active: z.number(), deferred: z.number() }).optional(),
});
export type ReplicaStatus = z.infer<typeof replicaStatusSchema>;
