import { ask } from '@podtender/bus';
import {
  claimSchema,
  DISK_DRIVER,
  DISK_LOOK_UPS,
  hasEnded,
  storageClassSchema,
  volumeSchema,
  type Claim,
  type Volume,
} from '@podtender/contracts';
import { classNameOf, judgeClaim, judgeExpansion, wantsMore } from '@podtender/disks';
import { CLASSES, PVS } from '@podtender/kube';
import { UNSEEN } from '../cluster-reader.ts';
import { listed, sentence, type Finding, type Sources } from '../finding.ts';
import { claimsOf, conditionOf, conditionsSchema, quoted, TYPES, type Pod } from '../objects.ts';

type Found = Pick<Finding, 'cause' | 'why'> & Partial<Finding>;

/** Not a fault while no pod uses the claim; and when one does, the pod's own trouble is the cause. */
export const NO_CONSUMER = 'claim-waits-for-pod';

async function usersOf({ metadata: { namespace = '', name } }: Claim, { reader }: Sources): Promise<Pod[]> {
  return (await reader.podsWithClaims(namespace)).filter((pod) => !hasEnded(pod) && claimsOf(pod).includes(name));
}

/** Undefined unless the claim has one of podtender's disks. */
async function diskOf({ spec: { volumeName } }: Claim, { reader }: Sources): Promise<Volume | undefined> {
  const volume = volumeName ? await reader.get(PVS, volumeSchema, { name: volumeName }) : undefined;
  return volume !== UNSEEN && volume?.spec.csi?.driver === DISK_DRIVER ? volume : undefined;
}

/** The node that has the claim's disk: by the blob's lease if the provisioner answers, else by the pods that run. */
export async function holderOf(claim: Claim, sources: Sources): Promise<{ node: string; told: string } | undefined> {
  const volume = await diskOf(claim, sources);
  if (!volume) return undefined;
  const { bus } = sources.podtender;
  const disk = bus && (await ask(bus, DISK_LOOK_UPS.disk, { volume: volume.metadata.name }).catch(() => undefined));
  if (disk?.leased === false) return undefined;
  const users = (await usersOf(claim, sources)).filter(({ status }) => status.phase === 'Running');
  const node = disk?.leased ? disk.node : users[0]?.spec.nodeName;
  const there = users.filter(({ spec }) => spec.nodeName === node).map(({ metadata }) => metadata.name);
  if (node === undefined) return undefined;
  return { node, told: `leased by node ${node}${there.length > 0 ? `, for pod ${listed(there)}` : ''}` };
}

async function provisioning(claim: Claim, { reader, podtender }: Sources): Promise<Found> {
  const { name, namespace = '' } = claim.metadata;
  const failure = await reader.warning(claim.metadata, /^ProvisioningFailed$/);
  const idle = await podtender.whyIdle('disk-provisioner', namespace);
  const next = [idle ?? 'podtender keeps trying. If this lasts, see: podtender status'];
  const about = { concerns: 'podtender' as const, next };
  if (failure) return { ...about, cause: 'disk-failed', why: `Claim ${name} has no disk: ${failure.message}` };
  return { ...about, cause: 'disk-provisioning', why: `Claim ${name} has no disk yet.`, passing: idle === undefined };
}

async function unbound(claim: Claim, sources: Sources): Promise<Found> {
  const { name, annotations = {} } = claim.metadata;
  const className = classNameOf(claim);
  const found = className ? await sources.reader.get(CLASSES, storageClassSchema, { name: className }) : UNSEEN;
  const storageClass = found === UNSEEN ? undefined : found;
  const verdict = judgeClaim(claim, storageClass);
  if (verdict.verdict === 'provision') return provisioning(claim, sources);
  if (verdict.verdict === 'refuse') {
    const [why = '', ...remedies] = verdict.why.split('; ');
    const next = [
      ...remedies.map(sentence),
      'Most of a claim or a class cannot be edited; delete it and apply it again.',
    ];
    return { cause: 'disk-refused', concerns: 'podtender', why: `Claim ${name} cannot have a disk: ${why}.`, next };
  }
  if (storageClass?.volumeBindingMode === 'WaitForFirstConsumer' && !annotations['volume.kubernetes.io/selected-node'])
    return { cause: NO_CONSUMER, why: 'its class waits for a pod that uses it to be scheduled' };
  const warning = await sources.reader.warning(claim.metadata, /./);
  const unknown = found === UNSEEN && className ? `it waits for a volume of class ${className}` : verdict.why;
  const why = `Claim ${name} is not bound: ${warning ? quoted(warning) : `${unknown}.`}`;
  return { cause: 'claim-unbound', why, passing: !warning && found !== undefined };
}

function unmetWish({ metadata, spec }: Claim): string {
  return `Claim ${metadata.name} has not grown to ${spec.resources?.requests?.storage ?? ''}`;
}

async function growing(claim: Claim, sources: Sources): Promise<Found> {
  const wish = unmetWish(claim);
  const conditions = conditionsSchema.parse(claim.status?.conditions);
  const since = conditions.at(-1)?.lastTransitionTime ?? new Date().toISOString();
  const volume = await diskOf(claim, sources);
  const expansion = volume && judgeExpansion(claim, volume);
  const ours = { cause: 'disk-growing', concerns: 'podtender' as const, since };
  if (expansion?.step === 'refuse')
    return { ...ours, cause: 'disk-refused', why: `${wish}: ${expansion.why}.`, next: ['Ask for less.'] };
  const holder = expansion?.step === 'grow' && (await holderOf(claim, sources));
  if (holder) {
    const next = ['A disk grows only while no node has it. Stop the pods that use it, and start them again.'];
    return { ...ours, cause: 'disk-leased', why: `${wish}: its disk is ${holder.told}.`, next };
  }
  const about = volume ? ours : { cause: 'claim-growing', since };
  if (conditionOf(conditions, 'FileSystemResizePending', 'True'))
    return { ...about, why: `${wish}: its file system grows when a pod next mounts it.`, passing: true };
  const warning = await sources.reader.warning(claim.metadata, /Resize/);
  return { ...about, why: warning ? `${wish}: ${warning.message}` : `${wish} yet.`, passing: !warning };
}

async function holds(claim: Claim, sources: Sources): Promise<Found | undefined> {
  const { name, deletionTimestamp: since, finalizers = [] } = claim.metadata;
  if (since) {
    const users = (await usersOf(claim, sources)).map(({ metadata }) => metadata.name);
    const waitsFor = users.length > 0 ? `pod ${listed(users)} to go` : `the finalizer ${listed(finalizers)}`;
    const why = `Claim ${name} is being deleted, and waits for ${waitsFor}.`;
    return { cause: 'terminating', why, since, passing: users.length === 0 };
  }
  if (claim.status?.phase === 'Lost') return { cause: 'claim-lost', why: `Claim ${name} has lost its volume.` };
  if (claim.status?.phase !== 'Bound') return unbound(claim, sources);
  return wantsMore(claim) ? growing(claim, sources) : undefined;
}

export function looksWell(claim: Claim): boolean {
  return claim.status?.phase === 'Bound' && !claim.metadata.deletionTimestamp && !wantsMore(claim);
}

export async function claimCauses(claim: Claim, sources: Sources): Promise<Finding[]> {
  const { namespace = '', name, uid, creationTimestamp } = claim.metadata;
  const found = await holds(claim, sources);
  const usual = { since: creationTimestamp ?? undefined, next: [`kubectl describe pvc -n ${namespace} ${name}`] };
  return found ? [{ concerns: 'kubernetes', ...usual, involves: [uid], ...found }] : [];
}

async function causesIn(pod: Pod, name: string, sources: Sources): Promise<Finding[]> {
  const { namespace, creationTimestamp } = pod.metadata;
  const since = creationTimestamp ?? undefined;
  const claim = await sources.reader.get(TYPES.pvc, claimSchema, { namespace, name });
  if (claim === UNSEEN) return [];
  if (!claim) {
    const why = `There is no claim ${name}.`;
    return [{ cause: 'claim-missing', concerns: 'kubernetes', why, next: ['Create it.'], since }];
  }
  if (claim.status?.phase !== 'Bound') {
    const findings = await claimCauses(claim, sources);
    return findings.filter(({ cause }) => cause !== NO_CONSUMER).map((finding) => ({ ...finding, since }));
  }
  const holder = pod.spec.nodeName ? await holderOf(claim, sources) : undefined;
  if (!holder || holder.node === pod.spec.nodeName) return [];
  const why = `The disk of claim ${name} is ${holder.told}, and this pod is on ${pod.spec.nodeName ?? ''}.`;
  const next = [`Stop the pods that use it on ${holder.node}. If that node is dead, its lease runs out by itself.`];
  return [{ cause: 'disk-leased', concerns: 'podtender', why, next, since, involves: [claim.metadata.uid] }];
}

/** The claims that keep a pod from starting. */
export async function diskCauses(pod: Pod, sources: Sources): Promise<Finding[]> {
  if (pod.status.phase !== 'Pending') return [];
  return (await Promise.all(claimsOf(pod).map((name) => causesIn(pod, name, sources)))).flat();
}
