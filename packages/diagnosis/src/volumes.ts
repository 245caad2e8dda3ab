// Why a PersistentVolume is not deleted.
import { claimSchema, DISK_DRIVER, type Volume } from '@podtender/contracts';
import { RECLAIM_FINALIZER } from '@podtender/disks';
import { PVCS } from '@podtender/kube';
import * as z from 'zod';
import { claimCauses, usersOf } from './causes/claims.ts';
import { finalizerCauses } from './causes/terminating.ts';
import { attachmentsOf, undetached } from './causes/volumes.ts';
import { explanation, type Explanation } from './explanation.ts';
import { kubectl, listed, type Finding, type Found, type Sources } from './finding.ts';
import { quoted } from './objects.ts';
import { seen } from './reader.ts';

const detailsSchema = z
  .object({ message: z.string().optional(), lastPhaseTransitionTime: z.string().optional() })
  .prefault({});

export function volumeLooksHealthy({ metadata, spec, status }: Volume): boolean {
  const toBeDeleted = status?.phase === 'Released' && spec.persistentVolumeReclaimPolicy === 'Delete';
  return !metadata.deletionTimestamp && status?.phase !== 'Failed' && !toBeDeleted;
}

async function stillClaimed({ metadata, spec }: Volume, sources: Sources): Promise<Found[]> {
  const { namespace = '', name = '' } = spec.claimRef ?? {};
  const claim = seen(await sources.reader.get(PVCS, claimSchema, { namespace, name }));
  const why = `Volume ${metadata.name} is being deleted, and waits for its claim ${namespace}/${name} to go.`;
  if (claim?.metadata.deletionTimestamp)
    return [{ cause: 'terminating', why, link: true, passing: true }, ...(await claimCauses(claim, sources))];
  const users = claim ? (await usersOf(claim, sources)).map((pod) => pod.metadata.name) : [];
  const loss =
    spec.persistentVolumeReclaimPolicy === 'Delete' ? 'its data is lost' : 'its data stays in the storage behind it';
  const next = [
    ...(users.length > 0 ? [`First delete pod ${listed(users)}, which uses the claim.`] : []),
    `A deletion cannot be undone. Once the claim is gone, the volume goes, and ${loss}:`,
    kubectl('delete', 'pvc', { namespace, name }),
  ];
  return [{ cause: 'terminating', why, next }];
}

/** For a volume whose claim is gone, and whose provisioner has yet to delete the storage. */
async function unreclaimed({ metadata, spec, status }: Volume, sources: Sources): Promise<Found[]> {
  const ours = spec.csi?.driver === DISK_DRIVER;
  const held = await finalizerCauses('pv', metadata, sources, (finalizer) => ours && finalizer === RECLAIM_FINALIZER);
  const { message, lastPhaseTransitionTime } = detailsSchema.parse(status);
  const failure = (await sources.reader.warning(metadata, /Failed/)) ?? (status?.phase === 'Failed' && { message });
  const remedy = `Its provisioner has to delete the storage behind it. Fix that, or set the volume's reclaim policy to Retain, and delete the storage yourself.`;
  const found = {
    cause: 'volume-not-deleted' as const,
    next: [remedy],
    ...(ours && { concerns: 'podtender' as const }),
  };
  if (failure) return [{ ...found, why: `Volume ${metadata.name} cannot be deleted: ${quoted(failure)}` }, ...held];
  const since = metadata.deletionTimestamp ?? lastPhaseTransitionTime;
  return held.length > 0
    ? held
    : [{ ...found, why: `Volume ${metadata.name} is yet to be deleted.`, since, passing: true }];
}

async function holds(volume: Volume, sources: Sources): Promise<Found[]> {
  const { name } = volume.metadata;
  if (volumeLooksHealthy(volume)) return [];
  if (volume.status?.phase === 'Bound') return stillClaimed(volume, sources);
  const [attachment] = await attachmentsOf(name, sources);
  if (!attachment) return unreclaimed(volume, sources);
  return [undetached(`Volume ${name} is still attached to node ${attachment.spec.nodeName}.`, attachment)];
}

export async function explainVolume(volume: Volume, sources: Sources): Promise<Explanation> {
  const { metadata, spec, status } = volume;
  const findings = (await holds(volume, sources)).map((found): Finding => ({
    concerns: 'kubernetes',
    next: [],
    since: metadata.deletionTimestamp,
    ...found,
  }));
  const claim =
    status?.phase === 'Bound' ? ` to the claim ${spec.claimRef?.namespace ?? ''}/${spec.claimRef?.name ?? ''}` : '';
  return explanation(
    'pv',
    metadata,
    { findings, state: `it is ${status?.phase?.toLowerCase() ?? 'new'}${claim}` },
    sources.now,
  );
}
