// A disk's record is `pending` from before its blob is created. It ends as `made` once the volume exists, or as
// `cancelled` if the claim goes first, in which case the blob is deleted.
import { firstClaimUidOf, ownerOf, wasEverMounted } from '@podtender/disks';
import type { ReconcileContext } from './context.ts';
import type { DiskRecord } from './record.ts';
import type { Entry } from './record-store.ts';

function enqueueOthers({ enqueue }: ReconcileContext, { volume, claim, source }: DiskRecord): void {
  enqueue.volume(volume);
  if (source) enqueue.claim({ namespace: claim?.namespace, name: source.name });
}

/** Marks the record `made`. `repeated` means that an earlier create of the blob may still be in flight. */
export async function markMade(context: ReconcileContext, entry: Entry, repeated: boolean): Promise<void> {
  const { claim, volume, uri } = entry.record;
  if (claim) await context.events.record(claim, 'provisioned', `Successfully provisioned volume ${volume}`, { uri });
  const sweepAfter = repeated ? Date.now() + context.settings.lateCreateWindow : undefined;
  await context.records.update(entry, { state: 'made', sweepAfter });
  enqueueOthers(context, entry.record);
}

/** Deletes the blob of a cancelled record. A blob that was ever mounted is kept, and the audit reports it. */
export async function discard(
  { accounts, pool, openDisk }: ReconcileContext,
  { uri, secretName, volume, account }: DiskRecord,
): Promise<void> {
  if (!uri) return;
  const disk = await openDisk({ uri, secretName });
  const facts = await disk.find();
  const owner = { installation: await accounts.installation.get(), claimUid: firstClaimUidOf(volume) };
  if (!facts || wasEverMounted(facts) || ownerOf(facts.metadata).installation !== owner.installation) return;
  await disk.remove(facts, owner);
  pool.recount(account);
}

/** Ends a pending record whose claim needs no more provisioning: `made` if the volume exists, otherwise cancelled. */
export async function resolvePending(context: ReconcileContext, entry: Entry | undefined): Promise<void> {
  if (entry?.record.state !== 'pending') return;
  const { objects, records, events, settings } = context;
  const { record } = entry;
  const { claim, uri } = record;
  if (await objects.volume(record.volume)) return markMade(context, entry, true);
  if (uri) await records.update(entry, { state: 'cancelled', sweepAfter: Date.now() + settings.lateCreateWindow });
  else await records.remove(entry);
  // If the blob cannot be deleted now, its record retries later, so that an unreachable account does not block the claim.
  await discard(context, record).catch(() => undefined);
  if (claim)
    await events.record(claim, 'cancelled', 'The claim no longer needs the disk that was being made for it', { uri });
  enqueueOthers(context, record);
}
