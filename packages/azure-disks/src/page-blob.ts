import { BlobServiceClient, StorageSharedKeyCredential, type ContainerClient } from '@azure/storage-blob';
import { buildFooter, except, FOOTER_BYTES, parseEndpoint, type Metadata } from '@podtender/disks';

export function serviceWithKey(endpoint: string, key: string): BlobServiceClient {
  return new BlobServiceClient(endpoint, new StorageSharedKeyCredential(parseEndpoint(endpoint).account, key));
}

interface Blank {
  name: string;
  sizeBytes: number;
  metadata: Metadata;
  tier?: string | undefined;
  /** Called if the account keeps a version of the blob for each change of its metadata. */
  onVersioned?: (() => void) | undefined;
  abortSignal?: AbortSignal;
}

/** Makes a blank disk, and its container if need be, and gives its URI. If the blob exists it fails, and changes nothing. */
export async function createBlank(
  container: ContainerClient,
  { name, sizeBytes, metadata, tier, onVersioned, abortSignal }: Blank,
): Promise<string> {
  const blob = container.getPageBlobClient(name);
  const create = (): Promise<{ etag?: string; versionId?: string }> =>
    blob.create(sizeBytes + FOOTER_BYTES, { metadata, tier, abortSignal, conditions: { ifNoneMatch: '*' } });
  let created = await except(create(), 'ContainerNotFound');
  if (!created) await container.createIfNotExists({ abortSignal });
  created ??= await create();
  if (created.versionId) onVersioned?.();
  await blob.uploadPages(buildFooter(sizeBytes), sizeBytes, FOOTER_BYTES, {
    abortSignal,
    conditions: { ifMatch: created.etag },
  });
  return blob.url;
}
