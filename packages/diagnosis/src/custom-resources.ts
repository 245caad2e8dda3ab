// Objects of any other kind, judged by the kstatus conventions.
import { PODS } from '@podtender/kube';
import * as z from 'zod';
import { finalizerCauses } from './causes/terminating.ts';
import { explanation, inside, merged, type Explanation } from './explanation.ts';
import { kubectl, type Finding, type Found, type Sources } from './finding.ts';
import { resourceOf, TYPES, type OtherTarget } from './kinds.ts';
import {
  anyObjectSchema,
  conditionSchema,
  metadataSchema,
  podSchema,
  quoted,
  workloadSchema,
  type Condition,
  type Metadata,
} from './objects.ts';
import { explainPod } from './pods.ts';
import { fewAtATime, seen } from './reader.ts';
import { looksHealthy, workloadLooksHealthy } from './suspects.ts';
import { explainWorkload } from './workloads.ts';

const generation = z.coerce.number().optional().catch(undefined);
export const otherObjectSchema = z.object({
  metadata: metadataSchema,
  status: z
    .object({
      observedGeneration: generation,
      conditions: z.array(conditionSchema.extend({ observedGeneration: generation })).catch([]),
    })
    .optional()
    .catch(undefined),
});
type OtherObject = z.infer<typeof otherObjectSchema>;

/** Kubernetes' own kinds that have another word for Ready. */
const READY_BY_RESOURCE = new Map([
  ['customresourcedefinitions.apiextensions.k8s.io', 'Established'],
  ['apiservices.apiregistration.k8s.io', 'Available'],
]);
/** Knative has the longest chain: a Service, a Configuration, a Revision, a Deployment and a ReplicaSet. */
const MAX_OWNER_DEPTH = 6;

/** The condition that shows the object is not ready, if any, and the generation that the status describes. */
function readStatus({ status }: OtherObject, resource: string): { deciding: Condition | undefined; observed: number } {
  const having = (type: string, isTrue: boolean) =>
    status?.conditions.find((each) => each.type === type && (each.status === 'True') === isTrue);
  const ready = READY_BY_RESOURCE.get(resource) ?? 'Ready';
  const deciding = having('Stalled', true) ?? having('Reconciling', true) ?? having(ready, false);
  return {
    deciding,
    observed: (deciding ?? having(ready, true))?.observedGeneration ?? status?.observedGeneration ?? Infinity,
  };
}

function byConditions(object: OtherObject, label: string, resource: string): Found | undefined {
  const { metadata } = object;
  const { deciding, observed } = readStatus(object, resource);
  const next = ["Its Events, and its controller's log, may say more:", kubectl('describe', resource, metadata)];
  const waiting = { cause: 'resource-not-ready' as const, next, passing: true };
  if (observed < (metadata.generation ?? 0))
    return { ...waiting, why: `The controller of ${label} has not seen its last change.`, since: undefined };
  if (!deciding) return undefined;
  const since = deciding.lastTransitionTime ?? metadata.creationTimestamp ?? undefined;
  const reason = quoted(deciding) || `its condition ${deciding.type} is ${deciding.status}`;
  if (deciding.type === 'Stalled')
    return { cause: 'resource-stalled', why: `${label} is stalled: ${reason}`, next, since, final: true };
  // A database or a certificate may legitimately take long, and the conditions do not say whether this one does.
  const notBefore = Date.parse(since ?? '') + 600_000 || 0;
  return { ...waiting, why: `${label} is not ready: ${reason}`, since, unsure: true, notBefore };
}

async function isOwnedBy(metadata: Metadata, uid: string, sources: Sources, depth = 1): Promise<boolean> {
  const { namespace, ownerReferences = [] } = metadata;
  if (ownerReferences.some((owner) => owner.uid === uid)) return true;
  const owner = ownerReferences.find(({ controller }) => controller) ?? ownerReferences[0];
  if (typeof owner?.apiVersion !== 'string' || depth === MAX_OWNER_DEPTH) return false;
  const type = await sources.reader.typeOfKind(owner.apiVersion, owner.kind);
  const above = type && seen(await sources.reader.get(type, anyObjectSchema, { namespace, name: owner.name }));
  return above ? isOwnedBy(above.metadata, uid, sources, depth + 1) : false;
}

/** Findings for the pods that the object owns, directly or not; failing that, for the workloads that it owns. */
async function ownedCauses({ namespace, uid }: Metadata, sources: Sources): Promise<Finding[]> {
  const { reader, now } = sources;
  const owned = async <T extends { metadata: Metadata }>(all: T[]): Promise<T[]> =>
    (await fewAtATime(all, async (each) => ((await isOwnedBy(each.metadata, uid, sources)) ? [each] : []))).flat();
  const skip = (pod: unknown): boolean => looksHealthy(pod, now);
  const pods = await owned(await reader.listIfAllowed(PODS, podSchema, { namespace, skip }));
  const ofPods = merged(await fewAtATime(pods, (pod) => explainPod(pod, sources)));
  if (ofPods.length > 0) return ofPods;
  const ofWorkloads = (['deployment', 'statefulset', 'daemonset', 'job'] as const).map(async (kind) => {
    const all = await reader.listIfAllowed(TYPES[kind], workloadSchema, {
      namespace,
      keep: (each) => !workloadLooksHealthy(kind, each),
    });
    const told = await fewAtATime(await owned(all), (each) => explainWorkload(kind, each, undefined, sources));
    return told.flatMap((each) => inside(`${kind}/${each.name}`, each));
  });
  return (await Promise.all(ofWorkloads)).flat();
}

export async function explainOther(
  { kind, type }: OtherTarget,
  object: OtherObject,
  sources: Sources,
): Promise<Explanation> {
  const { metadata, status } = object;
  const resource = resourceOf(type);
  const own = byConditions(object, `${kind}/${metadata.name}`, resource);
  const below = own && metadata.namespace ? await ownedCauses(metadata, sources) : [];
  const findings = [
    ...(await finalizerCauses(resource, metadata, sources)),
    ...(own ? [{ concerns: 'kubernetes' as const, next: [], ...own, link: below.length > 0 }] : []),
    // The controller may replace a failed pod, so of the findings below the object only a crash stays final.
    ...below.map((finding) => ({ ...finding, final: finding.final === true && finding.lastRunAt !== undefined })),
  ];
  const state = status?.conditions.length ? 'its conditions say that it is ready' : 'it exists';
  return explanation(kind, metadata, { findings, state }, sources.now);
}
