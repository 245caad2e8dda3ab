import { containerSchema, podSchema, podSpecSchema } from '@podtender/contracts';
import { pathOf, PODS, type Kube } from '@podtender/kube';
import * as z from 'zod';
import type { PodIdentity } from './pod-key.ts';

const hookSchema = z.object({
  exec: z.object({ command: z.array(z.string()).optional() }).optional(),
  httpGet: z
    .object({
      port: z.union([z.number(), z.string()]),
      path: z.string().default('/'),
      host: z.string().optional(),
      scheme: z.string().optional(),
      httpHeaders: z.array(z.object({ name: z.string(), value: z.string() })).default([]),
    })
    .optional(),
  sleep: z.object({ seconds: z.number() }).optional(),
});

export type HttpHook = NonNullable<z.infer<typeof hookSchema>['httpGet']>;

export const liveContainerSchema = containerSchema.extend({
  command: z.array(z.string()).optional(),
  args: z.array(z.string()).optional(),
  ports: z.array(z.object({ name: z.string().optional(), containerPort: z.number() })).optional(),
  env: z.array(z.object({ name: z.string(), value: z.string().optional() })).optional(),
  envFrom: z.array(z.object({})).optional(),
  volumeMounts: z.array(z.object({ name: z.string(), mountPath: z.string() })).optional(),
  lifecycle: z
    .object({
      preStop: hookSchema.optional(),
      postStart: hookSchema.optional(),
    })
    .optional(),
});
export type LiveContainer = z.infer<typeof liveContainerSchema>;

/** Splits the command and args into words, also inside an argument such as a shell script. */
export function wordsOf({ command = [], args = [] }: Pick<LiveContainer, 'name' | 'command' | 'args'>): string[] {
  return [...command, ...args].flatMap((word) => word.split(/[\s=]+/));
}

/** A pod as the API server has it: with the commands and env values that never reach the bus. */
export const livePodSchema = podSchema.extend({
  spec: podSpecSchema.extend({
    containers: z.array(liveContainerSchema),
    hostNetwork: z.boolean().optional(),
    terminationGracePeriodSeconds: z.number().optional(),
    hostPID: z.boolean().optional(),
    shareProcessNamespace: z.boolean().optional(),
  }),
});
export type LivePod = z.infer<typeof livePodSchema>;

/** Undefined when the pod is gone, or another has taken its name. */
export async function readPod(kube: Kube, identity: PodIdentity, signal?: AbortSignal): Promise<LivePod | undefined> {
  const pod = await kube.get(pathOf(PODS, identity.namespace, identity.name), livePodSchema, signal);
  return pod?.metadata.uid === identity.uid ? pod : undefined;
}
