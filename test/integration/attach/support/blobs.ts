import { randomUUID } from 'node:crypto';
import { createBlank, diskSas, serviceWithKey } from '@podtender/azure-disks';
import { diskUri, parseDiskUri } from '@podtender/disks';

export const MIB = 2 ** 20;

/** A blank disk. Its `uri` leads through `port`, and its `blob`, for the test's own eyes, straight to Azurite. */
export async function newDisk(azurite, { sizeBytes = 1024 * MIB, port = azurite.port, metadata } = {}) {
  const container = serviceWithKey(azurite.endpoint(), azurite.key).getContainerClient('vhds');
  const name = `pvc-${randomUUID()}`;
  const address = parseDiskUri(await createBlank(container, { name: `${name}.vhd`, sizeBytes, metadata }));
  const blob = container.getPageBlobClient(`${name}.vhd`);
  const sasFor = (ms) => diskSas(address, azurite.key, new Date(Date.now() + ms));
  return {
    name,
    sizeBytes,
    blob,
    uri: diskUri({ ...address, endpoint: azurite.endpoint({ port }) }),
    sasFor,
    sasToken: sasFor(3_600_000),
    bytes: (offset, length) => blob.downloadToBuffer(offset, length),
    leaseState: async () => (await blob.getProperties()).leaseState,
    metadata: async () => (await blob.getProperties()).metadata,
    /** The written ranges before the footer, as `[offset, bytes]`. */
    async pages() {
      const joined = [];
      for (const { offset, count } of (await blob.getPageRanges(0, sizeBytes)).pageRange ?? []) {
        const last = joined.at(-1);
        if (last && last[0] + last[1] === offset) last[1] += count + 1;
        else joined.push([offset, count + 1]);
      }
      return joined;
    },
  };
}
