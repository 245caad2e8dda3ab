import {
  BlobSASPermissions,
  generateBlobSASQueryParameters,
  SASProtocol,
  StorageSharedKeyCredential,
  type UserDelegationKey,
} from '@azure/storage-blob';
import type { DiskAddress } from '@podtender/disks';

/**
 * A query string, without its `?`, that lets a node read, write and lease this one blob. It cannot delete or list.
 * `signer` is the account's key, or a user delegation key.
 */
export function diskSas(
  address: DiskAddress,
  signer: string | UserDelegationKey,
  expiresOn: Date,
  startsOn?: Date,
): string {
  const values = {
    containerName: address.container,
    blobName: address.blob,
    permissions: BlobSASPermissions.parse('rw'),
    protocol: address.endpoint.startsWith('https:') ? SASProtocol.Https : SASProtocol.HttpsAndHttp,
    startsOn,
    expiresOn,
    // Pinned, so that a newer SDK does not sign with a version that an emulator or a private cloud lacks.
    version: '2024-11-04',
  };
  const sas =
    typeof signer === 'string'
      ? generateBlobSASQueryParameters(values, new StorageSharedKeyCredential(address.account, signer))
      : generateBlobSASQueryParameters(values, signer, address.account);
  return sas.toString();
}
