import { keyOf, type Volume } from '@podtender/contracts';
import { firstClaimUidOf, isSourceOf, judgeVolume, RECLAIM_FINALIZER } from '@podtender/disks';
import { blobLocationOf } from './accounts.ts';
import type { ReconcileContext } from './context.ts';
import { discard } from './pending-records.ts';
import type { Entry } from './record-store.ts';

async function otherVolumeOf(
  { views, objects, settings }: ReconcileContext,
  name: string,
  uri: string,
): Promise<Volume | undefined> {
  await views.volumes.whenFresh(settings.apiTimeout);
  const naming = [...views.handles].flatMap(([other, handle]) => (handle === uri ? other : []));
  for (const other of [...naming, ...views.volumes.unknown.keys()]) {
    const volume = other === name ? undefined : await objects.volume(other);
    if (volume?.spec.csi?.volumeHandle === uri) return volume;
  }
  return undefined;
}

/** False when the volume has changed meanwhile, and its blob is to stay. */
async function deleteBlob(context: ReconcileContext, volume: Volume, growing: boolean): Promise<boolean> {
  const { accounts, objects, pool } = context;
  const { name, uid } = volume.metadata;
  const disk = await context.openDisk(blobLocationOf(volume));
  let facts = await disk.find();
  if (facts?.leased && growing) {
    // The lease may be left from an interrupted growth. Finishing that growth releases it.
    await (await accounts.azure.get()).sdk.grow(disk, 0);
    facts = await disk.find();
  }
  if (facts) {
    const other = await otherVolumeOf(context, name, disk.uri);
    if (other)
      throw new Error(
        `the volume ${other.metadata.name} names the same blob; set this volume's policy to Retain, and delete it`,
      );
    const owner = { installation: await accounts.installation.get(), claimUid: firstClaimUidOf(name) };
    // Reaching the account can be slow, and the volume may have been edited meanwhile.
    const latest = await objects.volume(name);
    if (latest?.metadata.uid !== uid || judgeVolume(latest) !== 'reclaim') return false;
    await disk.remove(facts, owner);
  }
  pool.recount(disk.address.account);
  return true;
}

/** Asks the API server, since the clone may be moments old. */
async function isKeptForClone({ objects, events }: ReconcileContext, volume: Volume): Promise<boolean> {
  const namespace = volume.spec.claimRef?.namespace;
  const [clone] = namespace ? await objects.claims(namespace, (claim) => isSourceOf(volume, claim)) : [];
  if (!clone) return false;
  const message = `The blob is kept until it has been cloned for the claim ${keyOf(clone.metadata)}, or that claim is deleted`;
  await events.record(volume.metadata, 'kept', message, { uri: blobLocationOf(volume).uri });
  return true;
}

/** Deletes the blob, the record and the volume, in that order, and then removes the finalizer. */
export async function reclaim(context: ReconcileContext, volume: Volume, entry: Entry | undefined): Promise<void> {
  const { objects, records, events } = context;
  const { uri } = blobLocationOf(volume);
  if (entry?.record.state === 'cancelled') await discard(context, entry.record);
  else if (await isKeptForClone(context, volume)) return;
  else if (!(await deleteBlob(context, volume, entry?.record.growing ?? false))) return;
  await events.record(volume.metadata, 'deleted', `Deleted ${uri}`, { uri });
  if (entry?.record.state === 'made') {
    if ((entry.record.sweepAfter ?? 0) > Date.now()) await records.update(entry, { state: 'cancelled' });
    else await records.remove(entry);
  }
  if (!volume.metadata.deletionTimestamp) await objects.deleteVolume(volume);
  await objects.removeFinalizer(volume, RECLAIM_FINALIZER);
}
