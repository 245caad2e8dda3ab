import type { Disk, DiskFacts } from '@podtender/azure-disks';
import type { Claim, Volume } from '@podtender/contracts';
import {
  bytesOf,
  FOOTER_BYTES,
  InUse,
  judgeExpansion,
  METADATA,
  quantityOf,
  statusFor,
  wantsMore,
  type Expansion,
} from '@podtender/disks';
import { done, type Outcome } from '@podtender/runtime';
import { whereaboutsOf } from './accounts.ts';
import { afterFailure, type ReconcileContext } from './context.ts';
import type { Entry } from './record-store.ts';

const SILENT_NODE_MS = 900_000;

/** The volume's claim as the bus has it, if that asks for more. */
export function growingClaimOf({ views }: ReconcileContext, { spec: { claimRef } }: Volume): Claim | undefined {
  const claim = claimRef?.name ? views.claims.peek({ namespace: claimRef.namespace, name: claimRef.name }) : undefined;
  return claim && wantsMore(claim) ? claim : undefined;
}

/** Tells of the step, and puts it in the claim's status. */
async function show({ events, objects }: ReconcileContext, claim: Claim, expansion: Expansion): Promise<Claim> {
  if (expansion.step === 'none') return claim;
  const size = expansion.step === 'refuse' ? '' : quantityOf(expansion.sizeBytes);
  const { metadata } = claim;
  if (expansion.step === 'refuse') await events.record(metadata, 'resize-failed', expansion.why);
  else if (expansion.step === 'grow') await events.record(metadata, 'resizing', `Growing the disk to ${size}`);
  else if (expansion.step === 'finish') await events.record(metadata, 'resized', `The disk has grown to ${size}`);
  else
    await events.record(
      metadata,
      'resized',
      `The disk has grown to ${size}; its file system grows when a pod next mounts it`,
      { reason: 'FileSystemResizeRequired' },
    );
  const status = statusFor(claim, expansion, new Date());
  return status ? objects.setStatus(claim, status) : claim;
}

/** Gives the disk's size afterwards. If a node has the disk, that is the size it had. */
async function growBlob(context: ReconcileContext, disk: Disk, wantedBytes: number): Promise<number> {
  try {
    return await (await context.accounts.azure.get()).sdk.grow(disk, wantedBytes);
  } catch (error) {
    if (!(error instanceof InUse)) throw error;
    const { metadata, blobBytes } = await disk.facts();
    if (METADATA.growingFrom in metadata) throw error;
    return blobBytes - FOOTER_BYTES;
  }
}

/** A node that is cut off renews its lease when it is back, unless someone has taken it meanwhile. */
function mayComeBack({ expiredSince }: ReconcileContext, { uri, leaseExpired, metadata }: DiskFacts): boolean {
  const since = expiredSince.get(uri) ?? performance.now();
  expiredSince.delete(uri);
  if (!leaseExpired || !(METADATA.node in metadata)) return false;
  expiredSince.set(uri, since);
  return performance.now() - since < SILENT_NODE_MS;
}

async function growVolume(
  context: ReconcileContext,
  volume: Volume,
  entry: Entry,
  wantedBytes: number,
): Promise<Volume> {
  const { records, objects } = context;
  const disk = await context.openDisk(whereaboutsOf(volume));
  const facts = await disk.facts();
  const { leased, metadata } = facts;
  const inUse = new InUse(metadata[METADATA.node]);
  inUse.message += '; it grows once no pod uses it';
  if (mayComeBack(context, facts) || (leased && !entry.record.growing)) throw inUse;
  const begun = entry.record.growing ? entry : await records.update(entry, { growing: true });
  const sizeBytes = await growBlob(context, disk, wantedBytes);
  const grown =
    sizeBytes > bytesOf(volume.spec.capacity?.storage)
      ? await objects.setCapacity(volume, quantityOf(sizeBytes))
      : volume;
  await records.update(begun, { growing: undefined, sizeBytes });
  if (sizeBytes < wantedBytes) throw inUse;
  return grown;
}

export async function expand(context: ReconcileContext, volume: Volume, entry: Entry): Promise<Outcome> {
  const seen = growingClaimOf(context, volume);
  let claim = seen && (await context.objects.claim(seen.metadata));
  try {
    const ref = claim && (await context.accounts.resolve(whereaboutsOf(volume)));
    const sku = ref && !ref.secretName ? (await context.accounts.managed.facts(ref.account)).sku : undefined;
    const expansion: Expansion = claim ? judgeExpansion(claim, volume, sku) : { step: 'none' };
    const wantedBytes = expansion.step === 'grow' ? expansion.sizeBytes : 0;
    if (claim && wantedBytes) claim = await show(context, claim, expansion);
    const grown = wantedBytes || entry.record.growing ? await growVolume(context, volume, entry, wantedBytes) : volume;
    if (claim) await show(context, claim, judgeExpansion(claim, grown, sku));
    return done;
  } catch (error) {
    await context.events.failure((claim ?? volume).metadata, 'resize-failed', error);
    return afterFailure(context, error);
  }
}
