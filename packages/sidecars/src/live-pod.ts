import { containerSchema, podSchema, podSpecSchema } from '@podtender/contracts';
import { pathOf, PODS, type Kube } from '@podtender/kube';
import * as z from 'zod';
import type { PodIdentity } from './pod-key.ts';

const liveContainerSchema = containerSchema.extend({
  command: z.array(z.string()).optional(),
  args: z.array(z.string()).optional(),
  ports: z.array(z.object({ name: z.string().optional(), containerPort: z.number() })).optional(),
  env: z.array(z.object({ name: z.string(), value: z.string().optional() })).optional(),
  volumeMounts: z.array(z.object({ name: z.string(), mountPath: z.string() })).optional(),
  lifecycle: z
    .object({
      preStop: z.object({ exec: z.object({ command: z.array(z.string()).optional() }).optional() }).optional(),
    })
    .optional(),
});
export type LiveContainer = z.infer<typeof liveContainerSchema>;

/** A pod as the API server has it: with the commands and env values that never reach the bus. */
export const livePodSchema = podSchema.extend({
  spec: podSpecSchema.extend({
    containers: z.array(liveContainerSchema),
    hostNetwork: z.boolean().optional(),
    hostPID: z.boolean().optional(),
    shareProcessNamespace: z.boolean().optional(),
  }),
});
export type LivePod = z.infer<typeof livePodSchema>;

/** Undefined when the pod is gone, or another has taken its name. */
export async function readPod(kube: Kube, identity: PodIdentity, signal: AbortSignal): Promise<LivePod | undefined> {
  const pod = await kube.get(pathOf(PODS, identity.namespace, identity.name), livePodSchema, signal);
  return pod?.metadata.uid === identity.uid ? pod : undefined;
}
