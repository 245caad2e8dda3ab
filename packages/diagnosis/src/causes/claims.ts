// What blocks a claim's binding, expansion or deletion.
import { DISK_DRIVER, hasEnded, storageClassSchema, volumeSchema, type Claim, type Volume } from '@podtender/contracts';
import { classNameOf, judgeClaim, judgeExpansion, wantsMore } from '@podtender/disks';
import { CLASSES, PVS } from '@podtender/kube';
import { command, listed, sentence, type Finding, type Found, type Sources } from '../finding.ts';
import { claimsOf, conditionOf, conditionsSchema, quoted, type Pod } from '../objects.ts';
import { seen, UNSEEN } from '../reader.ts';
import { finalizerCauses, terminatingCauses } from './terminating.ts';

/**
 * An internal cause that is never reported: an unused claim is fine, and a used one waits for its pod's own trouble.
 */
export const NO_CONSUMER = 'claim-waits-for-pod';

/** The pods that use the claim, including those that have ended. */
export async function usersOf({ metadata: { namespace = '', name } }: Claim, { reader }: Sources): Promise<Pod[]> {
  return (await reader.podsWithClaims(namespace)).filter((pod) => claimsOf(pod).includes(name));
}

/** Undefined unless the claim has one of podtender's disks. */
export async function diskOf({ spec: { volumeName } }: Claim, { reader }: Sources): Promise<Volume | undefined> {
  const volume = volumeName ? await reader.get(PVS, volumeSchema, { name: volumeName }) : undefined;
  return volume !== UNSEEN && volume?.spec.csi?.driver === DISK_DRIVER ? volume : undefined;
}

/** The node that has the claim's disk: by the blob's lease if the provisioner answers, else by the pods that run. */
export async function holderOf(claim: Claim, sources: Sources): Promise<{ node: string; told: string } | undefined> {
  const volume = await diskOf(claim, sources);
  if (!volume) return undefined;
  const disk = await sources.podtender.leaseOf(volume.metadata.name);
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

function remedyForUnbound(
  className: string | undefined,
  found: { provisioner?: string | undefined } | undefined | typeof UNSEEN,
): string {
  if (!className) return 'It names no class. Make a volume that fits it, or mark a StorageClass as the default.';
  if (!found) return `Create the StorageClass ${className}, or recreate the claim with one that exists.`;
  const provisioner = seen(found)?.provisioner ?? `of the class ${className}`;
  if (provisioner === 'kubernetes.io/no-provisioner') return 'Its class makes no volumes. Make one that fits it.';
  return `See that the provisioner ${provisioner} runs, and read its log.`;
}

async function unbound(claim: Claim, sources: Sources): Promise<Found> {
  const { name, annotations = {} } = claim.metadata;
  const className = classNameOf(claim);
  const found = className ? await sources.reader.get(CLASSES, storageClassSchema, { name: className }) : UNSEEN;
  const storageClass = seen(found);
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
  return {
    cause: 'claim-unbound',
    why,
    next: [remedyForUnbound(className, found)],
    passing: !warning && found !== undefined,
    needs: [{ operation: 'UPDATE', resource: 'persistentvolumeclaims', labels: claim.metadata.labels }],
  };
}

function notGrownText({ metadata, spec }: Claim): string {
  return `Claim ${metadata.name} has not grown to ${spec.resources?.requests?.storage ?? ''}`;
}

async function growing(claim: Claim, sources: Sources): Promise<Found> {
  const notGrown = notGrownText(claim);
  const conditions = conditionsSchema.parse(claim.status?.conditions);
  const since = conditions.at(-1)?.lastTransitionTime ?? new Date(sources.now).toISOString();
  const volume = await diskOf(claim, sources);
  const expansion = volume && judgeExpansion(claim, volume);
  const ours = { cause: 'disk-growing', concerns: 'podtender', since } as const;
  if (expansion?.step === 'refuse')
    return { ...ours, cause: 'disk-refused', why: `${notGrown}: ${expansion.why}.`, next: ['Ask for less.'] };
  const holder = expansion?.step === 'grow' && (await holderOf(claim, sources));
  if (holder) {
    const next = [
      'That node grows it within a minute or two. If it does not, stop the pods that use it, and start them again.',
    ];
    return { ...ours, cause: 'disk-leased', why: `${notGrown}: its disk is ${holder.told}.`, next };
  }
  const about = volume ? ours : { cause: 'claim-growing' as const, since };
  if (conditionOf(conditions, 'FileSystemResizePending', 'True'))
    return {
      ...about,
      why: `${notGrown}: its file system grows when a pod next mounts it.`,
      next: ['Start or restart the pod that uses it.'],
      passing: true,
    };
  const warning = await sources.reader.warning(claim.metadata, /Resize/);
  return {
    ...about,
    why: warning ? `${notGrown}: ${warning.message}` : `${notGrown} yet.`,
    next: ["Its driver's resizer has to grow it; read the resizer's log."],
    passing: !warning,
  };
}

/** Why a claim stays Terminating. Any scheduled pod that uses it blocks the deletion, even one that has ended. */
async function deleting(claim: Claim, sources: Sources): Promise<Found[]> {
  const { name, namespace = '', deletionTimestamp: since } = claim.metadata;
  const users = (await usersOf(claim, sources)).filter(({ spec }) => spec.nodeName);
  const held = await finalizerCauses('pvc', claim.metadata, sources);
  const needs = [{ operation: 'UPDATE' as const, resource: 'persistentvolumeclaims', labels: claim.metadata.labels }];
  const names = users.map(({ metadata }) => metadata.name);
  const why = `Claim ${name} is being deleted, and waits for ${users.length > 0 ? `pod ${listed(names)}` : 'the pods that use it'} to go.`;
  if (users.length === 0) return held.length > 0 ? held : [{ cause: 'terminating', why, since, passing: true, needs }];
  const staying = users.filter(({ metadata }) => !metadata.deletionTimestamp);
  const going = await Promise.all(
    users
      .filter((pod) => !staying.includes(pod))
      .map(async (pod) =>
        (await terminatingCauses(pod, sources)).map((each) => ({ ...each, pods: [pod.metadata.name] })),
      ),
  );
  const stops = staying.every(hasEnded) ? 'A pod that has ended keeps it too.' : 'Deleting a pod stops its work.';
  const next = [
    `${stops} The claim then goes, and its data is lost unless its volume's reclaim policy is Retain:`,
    command('kubectl', 'delete', 'pod', '-n', namespace, ...staying.map(({ metadata }) => metadata.name)),
  ];
  const own = staying.length > 0 ? { next } : { link: true, passing: true };
  return [{ cause: 'terminating', why, since, ...own }, ...going.flat(), ...held];
}

async function holds(claim: Claim, sources: Sources): Promise<Found[]> {
  const { name, deletionTimestamp } = claim.metadata;
  if (deletionTimestamp) return deleting(claim, sources);
  if (claim.status?.phase === 'Lost') {
    const next = [
      `Restore the volume ${claim.spec.volumeName ?? ''}, or delete the claim and start with an empty one.`,
    ];
    return [{ cause: 'claim-lost', why: `Claim ${name} has lost its volume.`, next }];
  }
  if (claim.status?.phase !== 'Bound') return [await unbound(claim, sources)];
  return wantsMore(claim) ? [await growing(claim, sources)] : [];
}

export async function claimCauses(claim: Claim, sources: Sources): Promise<Finding[]> {
  const { uid, creationTimestamp } = claim.metadata;
  const usual = { concerns: 'kubernetes' as const, since: creationTimestamp ?? undefined, next: [], involves: [uid] };
  return (await holds(claim, sources)).map((found) => ({ ...usual, ...found }));
}
