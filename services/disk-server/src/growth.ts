import { buildFooter, FOOTER_BYTES, growBlob, type Growable } from '@podtender/disks/blob';
import type { BlobCalls } from './blob-calls.ts';
import type { Pages } from './io-queue.ts';
import { retryingFor } from './lease.ts';

/** Grows the blob under this node's lease, and gives the disk's size. Nothing else may write meanwhile. */
export function growUnderLease(
  calls: BlobCalls,
  pages: Pages,
  wantedBytes: number,
  timeoutMs: number,
): Promise<number> {
  return retryingFor(timeoutMs)(async () => {
    const found = await calls.properties({ leased: true });
    let { etag } = found;
    const refresh = async (): Promise<void> => void ({ etag } = await calls.properties({ leased: true }));
    const blob: Growable = {
      // Its footer was checked when it was attached.
      check: () => Promise.resolve(),
      setMetadata: async (metadata) => void (etag = await calls.setMetadata(metadata, etag)),
      setTier: (tier) => calls.setTier(tier),
      resize: (blobBytes) => calls.resize(blobBytes, etag),
      writeFooter: (sizeBytes) => pages.write(sizeBytes, [buildFooter(sizeBytes)]),
      clearFooter: (sizeBytes) => pages.clear(sizeBytes, FOOTER_BYTES).then(refresh),
    };
    return growBlob(blob, found, wantedBytes);
  });
}
