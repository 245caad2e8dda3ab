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
import { blobLocationOf } from './accounts.ts';
import { afterFailure, type ReconcileContext } from './context.ts';
import type { Entry } from './record-store.ts';

const SILENT_NODE_MS = 900_000;
/** The kubelet hands a node the volume's Secret about once a minute. */
const NODE_GROWS_WITHIN_MS = 180_000;

/** The node that has the disk was asked to grow it. This is reported as progress, not as a failure. */
class LeftToNode extends InUse {}

/** The bus's copy of the volume's claim, if the claim requests more than its capacity. */
export function growingClaimOf({ views }: ReconcileContext, { spec: { claimRef } }: Volume): Claim | undefined {
  const claim = claimRef?.name ? views.claims.peek({ namespace: claimRef.namespace, name: claimRef.name }) : undefined;
  return claim && wantsMore(claim) ? claim : undefined;
}

/** Records an event for the expansion step, and shows the step in the claim's status. */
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
      `The disk has grown to ${size}; its file system follows on the node that mounts it`,
      { reason: 'FileSystemResizeRequired' },
    );
  const status = statusFor(claim, expansion, new Date());
  return status ? objects.setStatus(claim, status) : claim;
}

/** Grows the blob unless a node holds it, and returns its size: 0 while a node is in the middle of growing it. */
async function growBlob(context: ReconcileContext, disk: Disk, facts: DiskFacts, wantedBytes: number): Promise<number> {
  const sizeOf = ({ metadata, blobBytes }: DiskFacts): number =>
    METADATA.growingFrom in metadata ? 0 : blobBytes - FOOTER_BYTES;
  if (facts.leased && METADATA.node in facts.metadata) return sizeOf(facts);
  try {
    return await (await context.accounts.azure.get()).sdk.grow(disk, wantedBytes);
  } catch (error) {
    if (!(error instanceof InUse)) throw error;
    return sizeOf(await disk.facts());
  }
}

function whyWaiting(node: string | undefined, askedAt = 0): InUse {
  const inUse = new InUse(node);
  inUse.message += '; it grows once no pod uses it';
  if (node === undefined || Date.now() - askedAt > NODE_GROWS_WITHIN_MS) return inUse;
  return Object.assign(new LeftToNode(node), { message: `The node ${node} has the disk, and is asked to grow it` });
}

/** Whether to keep waiting for a node whose lease expired. It renews the lease if it returns before anyone takes it. */
function mayComeBack({ expiredSince }: ReconcileContext, { uri, leaseExpired, metadata }: DiskFacts): boolean {
  const since = expiredSince.get(uri) ?? performance.now();
  expiredSince.delete(uri);
  // Do not wait if a growth was interrupted: no other node can mount the disk until it is finished.
  if (!leaseExpired || !(METADATA.node in metadata) || METADATA.growingFrom in metadata) return false;
  expiredSince.set(uri, since);
  return performance.now() - since < SILENT_NODE_MS;
}

/** Grows the blob, or lets the node that has the disk do so. The node reads the wanted size from the SAS's Secret. */
async function growVolume(
  context: ReconcileContext,
  volume: Volume,
  entry: Entry,
  wantedBytes: number,
): Promise<Volume> {
  const { records, objects } = context;
  const { growing, asked: earlier } = entry.record;
  const asked = wantedBytes === 0 || wantedBytes === earlier?.bytes ? earlier : { bytes: wantedBytes, at: Date.now() };
  const begun = growing && asked === earlier ? entry : await records.update(entry, { growing: true, asked });
  const disk = await context.openDisk(blobLocationOf(volume));
  const facts = await disk.facts();
  const inUse = whyWaiting(facts.metadata[METADATA.node], asked?.at);
  if (mayComeBack(context, facts)) throw inUse;
  const sizeBytes = await growBlob(context, disk, facts, wantedBytes);
  const grown =
    sizeBytes > bytesOf(volume.spec.capacity?.storage)
      ? await objects.setCapacity(volume, quantityOf(sizeBytes))
      : volume;
  if (sizeBytes === 0 || sizeBytes < wantedBytes) throw inUse;
  await records.update(begun, { growing: undefined, asked: undefined, sizeBytes });
  return grown;
}

function tellOf({ events }: ReconcileContext, subject: Claim['metadata'], error: unknown): Promise<void> {
  return error instanceof LeftToNode
    ? events.record(subject, 'resizing', error.message)
    : events.failure(subject, 'resize-failed', error);
}

export async function expand(context: ReconcileContext, volume: Volume, entry: Entry): Promise<Outcome> {
  const seen = growingClaimOf(context, volume);
  let claim = seen && (await context.objects.claim(seen.metadata));
  try {
    const ref = claim && (await context.accounts.resolve(blobLocationOf(volume)));
    const sku = ref && !ref.secretName ? (await context.accounts.managed.facts(ref.account)).sku : undefined;
    const expansion: Expansion = claim ? judgeExpansion(claim, volume, sku) : { step: 'none' };
    const wantedBytes = expansion.step === 'grow' ? expansion.sizeBytes : 0;
    if (claim && wantedBytes) claim = await show(context, claim, expansion);
    const grown = wantedBytes || entry.record.growing ? await growVolume(context, volume, entry, wantedBytes) : volume;
    if (claim) await show(context, claim, judgeExpansion(claim, grown, sku));
    return done;
  } catch (error) {
    await tellOf(context, (claim ?? volume).metadata, error);
    return afterFailure(context, error, { disk: blobLocationOf(volume), volume: volume.metadata.name });
  }
}
