import { stringMapInPlace as stringMap } from '@podtender/contracts';
import * as z from 'zod';

const securitySchema = z
  .object({ runAsUser: z.number().optional(), seccompProfile: z.object({}).optional() })
  .optional();

/** Only what is read of a pod. A patch never rewrites the rest. */
const podSchema = z.object({
  metadata: z
    .object({
      labels: stringMap.optional(),
      annotations: stringMap.optional(),
      ownerReferences: z
        .array(z.object({ kind: z.string(), name: z.string(), controller: z.boolean().optional() }))
        .optional(),
    })
    .default({}),
  spec: z.object({
    containers: z.array(z.object({ name: z.string(), image: z.string().optional(), securityContext: securitySchema })),
    initContainers: z.array(z.looseObject({ name: z.string(), args: z.array(z.string()).optional() })).optional(),
    schedulingGates: z.array(z.object({ name: z.string() })).optional(),
    nodeName: z.string().optional(),
    nodeSelector: stringMap.optional(),
    resources: z.object({}).optional(),
    hostNetwork: z.boolean().optional(),
    dnsPolicy: z.string().optional(),
    os: z.object({ name: z.string() }).optional(),
    securityContext: securitySchema,
  }),
});
export type NewPod = z.infer<typeof podSchema>;

export const reviewSchema = z.object({
  apiVersion: z.literal('admission.k8s.io/v1'),
  request: z.object({
    uid: z.string().min(1),
    operation: z.string(),
    kind: z.object({ kind: z.string() }).optional(),
    subResource: z.string().optional(),
    namespace: z.string().optional(),
    name: z.string().optional(),
    object: z.unknown(),
    oldObject: z.unknown().optional(),
  }),
});
export type Review = z.infer<typeof reviewSchema>;

export const creationSchema = z.object({ namespace: z.string().min(1), object: podSchema });

export function createsPod({ request }: Review): boolean {
  return request.operation === 'CREATE' && !request.subResource && (request.kind?.kind ?? 'Pod') === 'Pod';
}

export interface Addition {
  op: 'add';
  path: string;
  value: unknown;
}

export type Verdict = { patch: Addition[] } | { denial: string; code?: number };

export const UNCHANGED: Verdict = { patch: [] };

/** The API server takes objects of up to 3 MiB, and an update's review holds two. */
export const MAX_REVIEW_BYTES = 7 * 2 ** 20;

export function replyTo({ apiVersion, request: { uid } }: Review, verdict: Verdict): object {
  const reply = (response: object): object => ({ apiVersion, kind: 'AdmissionReview', response });
  if ('denial' in verdict)
    return reply({ uid, allowed: false, status: { code: verdict.code ?? 500, message: verdict.denial } });
  if (verdict.patch.length === 0) return reply({ uid, allowed: true });
  const patch = Buffer.from(JSON.stringify(verdict.patch)).toString('base64');
  return reply({ uid, allowed: true, patchType: 'JSONPatch', patch });
}
