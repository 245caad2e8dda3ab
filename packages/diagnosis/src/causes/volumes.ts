// The volumes that keep a pod from starting.
import { claimSchema, hasEnded, type Claim } from '@podtender/contracts';
import { PVCS } from '@podtender/kube';
import * as z from 'zod';
import { kubectl, listed, patch, type Finding, type Found, type Sources } from '../finding.ts';
import { claimsOf, controllerOf, metadataSchema, quoted, statusesOf, type Pod } from '../objects.ts';
import { ownerOf } from '../owners.ts';
import { oncePerReader, UNSEEN } from '../reader.ts';
import { claimCauses, diskOf, holderOf, NO_CONSUMER, usersOf } from './claims.ts';
import { nodeTrouble, outOfService } from './nodes.ts';
import { terminatingCauses } from './terminating.ts';

const ATTACHMENTS = { apiVersion: 'storage.k8s.io/v1', plural: 'volumeattachments' };
const attachmentSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({ nodeName: z.string(), source: z.object({ persistentVolumeName: z.string().optional() }) }),
  status: z.object({ detachError: z.object({ message: z.string().optional() }).optional() }).optional(),
});
type Attachment = z.infer<typeof attachmentSchema>;

/** VolumeAttachments cannot be filtered by volume, so all are listed once. */
const allAttachments = oncePerReader((reader) =>
  reader.listIfAllowed(ATTACHMENTS, attachmentSchema, { namespace: undefined }),
);

export async function attachmentsOf(volume: string | undefined, { reader }: Sources): Promise<Attachment[]> {
  return (await allAttachments(reader)).filter(({ spec }) => spec.source.persistentVolumeName === volume);
}

/** For a volume that no pod holds any more. */
export function undetached(why: string, attachment: Attachment | undefined): Found {
  const failure = attachment?.status?.detachError?.message;
  const next = ["Its driver has to detach it; read the driver's log."];
  return {
    cause: 'volume-attached',
    why: failure ? `${why} Its driver says: ${failure}` : why,
    next,
    passing: !failure,
  };
}

async function toFree(pod: Pod, holder: Pod, sources: Sources): Promise<string[]> {
  if (holder.metadata.deletionTimestamp) return (await terminatingCauses(holder, sources)).flatMap(({ next }) => next);
  const [own, other] = await Promise.all([ownerOf(pod.metadata, sources), ownerOf(holder.metadata, sources)]);
  if (
    own?.kind === 'deployment' &&
    own.name === other?.name &&
    controllerOf(pod.metadata)?.uid !== controllerOf(holder.metadata)?.uid
  ) {
    const change = { spec: { strategy: { type: 'Recreate', rollingUpdate: null } } };
    const named = { namespace: pod.metadata.namespace, name: own.name };
    return [
      'The old pod stays until this one is ready. Stop it first in each rollout, at the price of a short outage:',
      patch('deployment', named, change),
    ];
  }
  if (other)
    return [`Only one node can have it. Scale ${other.kind}/${other.name} down, or give each pod its own claim.`];
  return [
    'Only one node can have it. Deleting that pod stops its work, and frees the volume:',
    kubectl('delete', 'pod', holder.metadata),
  ];
}

/**
 * The other node that a ReadWriteOnce volume is attached to. Falls back on the pod's Event if attachments are hidden.
 */
async function otherNodeOf(
  pod: Pod,
  claim: Claim,
  sources: Sources,
): Promise<{ node: string; attachment?: Attachment } | undefined> {
  const { accessModes = [], volumeName = '' } = claim.spec;
  const all = accessModes.some((mode) => mode.endsWith('Many')) ? [] : await attachmentsOf(volumeName, sources);
  if (all.some(({ spec }) => spec.nodeName === pod.spec.nodeName)) return undefined;
  if (all[0]) return { node: all[0].spec.nodeName, attachment: all[0] };
  const refusal = await sources.reader.warning(pod.metadata, /^FailedAttachVolume$/);
  // Kubernetes changed the words in patch releases of 1.34 to 1.36.
  const [, named] = /(?:Multi-Attach error|Waiting for detach) for volume "([^"]+)"/.exec(refusal?.message ?? '') ?? [];
  if (named !== volumeName) return undefined;
  const nodes = (await usersOf(claim, sources)).flatMap((each) => (hasEnded(each) ? [] : (each.spec.nodeName ?? [])));
  const node = nodes.find((each) => each !== pod.spec.nodeName);
  return node ? { node } : undefined;
}

async function attachedElsewhere(pod: Pod, claim: Claim, sources: Sources): Promise<Found | undefined> {
  const { node, attachment } = (await otherNodeOf(pod, claim, sources)) ?? {};
  if (!node) return undefined;
  const holders = (await usersOf(claim, sources)).filter((each) => !hasEnded(each) && each.spec.nodeName === node);
  const by = holders.length > 0 ? `, for pod ${listed(holders.map(({ metadata }) => metadata.name))}` : '';
  const why = `The volume of claim ${claim.metadata.name} is still attached to node ${node}${by}.`;
  const cause: Found['cause'] = 'volume-attached';
  const down = await nodeTrouble(node, sources);
  if (down) return { cause, why: `${why} ${down.why}`, next: outOfService(node) };
  const [holder] = holders;
  if (!holder) return undetached(why, attachment);
  return { cause, why, next: await toFree(pod, holder, sources), passing: Boolean(holder.metadata.deletionTimestamp) };
}

async function ownDisk(pod: Pod, claim: Claim, sources: Sources): Promise<Found | undefined> {
  const node = pod.spec.nodeName ?? '';
  const holder = await holderOf(claim, sources);
  if (holder && holder.node !== node) {
    const why = `The disk of claim ${claim.metadata.name} is ${holder.told}, and this pod is on ${node}.`;
    const next = [`Stop the pods that use it on ${holder.node}. If that node is dead, its lease runs out by itself.`];
    return { cause: 'disk-leased', concerns: 'podtender', why, next };
  }
  const refusal = await sources.reader.warning(pod.metadata, /^Failed(Mount|MapVolume)$/);
  if (!refusal?.message.includes(`"${claim.spec.volumeName ?? ''}"`)) return undefined;
  const idle = await sources.podtender.whyIdle('disk-attacher', pod.metadata.namespace);
  const next = [idle ?? `Fix that. podtender's disk-attacher on node ${node} then mounts it when the kubelet retries.`];
  return { cause: 'disk-not-mounted', concerns: 'podtender', why: quoted(refusal), next };
}

async function usedByAnother(pod: Pod, claim: Claim, sources: Sources): Promise<Found | undefined> {
  if (!claim.spec.accessModes?.includes('ReadWriteOncePod')) return undefined;
  const holder = (await usersOf(claim, sources)).find((each) => each.spec.nodeName && !hasEnded(each));
  if (!holder) return undefined;
  const why = `Claim ${claim.metadata.name} is ReadWriteOncePod, and pod ${holder.metadata.name} on node ${holder.spec.nodeName ?? ''} has it.`;
  return { cause: 'volume-attached', why, next: await toFree(pod, holder, sources) };
}

async function causesIn(pod: Pod, name: string, sources: Sources): Promise<Found[]> {
  const claim = await sources.reader.get(PVCS, claimSchema, { namespace: pod.metadata.namespace, name });
  if (claim === UNSEEN) return [];
  if (!claim) return [{ cause: 'claim-missing', why: `There is no claim ${name}.`, next: ['Create it.'] }];
  if (claim.status?.phase !== 'Bound' || (claim.metadata.deletionTimestamp && !pod.spec.nodeName))
    return (await claimCauses(claim, sources)).filter(({ cause }) => cause !== NO_CONSUMER);
  const ask = !pod.spec.nodeName ? usedByAnother : (await diskOf(claim, sources)) ? ownDisk : attachedElsewhere;
  const found = await ask(pod, claim, sources);
  return found ? [{ ...found, involves: [claim.metadata.uid] }] : [];
}

export async function volumeCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  if (pod.status.phase !== 'Pending' || statusesOf(pod).some(({ containerID }) => containerID)) return [];
  const found = await Promise.all(claimsOf(pod).map((name) => causesIn(pod, name, sources)));
  const since = pod.metadata.creationTimestamp ?? undefined;
  return found.flat().map((each) => ({ concerns: 'kubernetes', next: [], ...each, since }));
}
