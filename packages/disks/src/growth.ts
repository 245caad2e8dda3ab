// The steps that grow a blob. They are run by the lease holder: the provisioner, or the node that has it mounted.
import { METADATA, without, type Metadata } from './metadata.ts';
import { tierToGrow } from './tiers.ts';
import { FOOTER_BYTES } from './vhd.ts';

/** The blob operations that growing needs. Each must be harmless if a delayed duplicate reaches Azure. */
export interface Growable {
  /** Throws unless the blob is a disk. */
  check(): Promise<void>;
  setMetadata(metadata: Metadata): Promise<void>;
  setTier(tier: string): Promise<void>;
  resize(blobBytes: number): Promise<void>;
  writeFooter(sizeBytes: number): Promise<void>;
  clearFooter(sizeBytes: number): Promise<void>;
}

interface Found {
  blobBytes: number;
  metadata: Metadata;
  /** Absent unless one was set. */
  tier: string | undefined;
}

/** Finishes any growth that was interrupted, makes the disk at least this large, and gives its size. */
export async function growBlob(blob: Growable, found: Found, wantedBytes: number): Promise<number> {
  const metadata = without(found.metadata, METADATA.growingFrom);
  const finish = async (from: number, to: number): Promise<void> => {
    if (from > 0 && from < to) {
      await blob.writeFooter(to);
      await blob.clearFooter(from);
    }
    await blob.setMetadata(metadata);
  };
  const sizeBytes = found.blobBytes - FOOTER_BYTES;
  const noted = found.metadata[METADATA.growingFrom];
  if (noted !== undefined) await finish(Number(noted), sizeBytes);
  if (sizeBytes >= wantedBytes) return sizeBytes;
  await blob.check();
  const tier = tierToGrow(found.tier, wantedBytes + FOOTER_BYTES);
  if (tier !== undefined) await blob.setTier(tier);
  await blob.setMetadata({ ...metadata, [METADATA.growingFrom]: String(sizeBytes) });
  try {
    await blob.resize(wantedBytes + FOOTER_BYTES);
  } catch (error) {
    // Remove `growingFrom`, which makes nodes refuse the blob. If the resize did succeed, this fails on the ETag.
    await blob.setMetadata(metadata).catch(() => undefined);
    throw error;
  }
  await finish(sizeBytes, wantedBytes);
  return wantedBytes;
}
