import type { PageBlobClient } from '@azure/storage-blob';
import type { Guard } from '@podtender/async';
import {
  buildFooter,
  diskUri,
  except,
  FOOTER_BYTES,
  InUse,
  METADATA,
  ownerOf,
  tierToCreate,
  whyBadFooter,
  type DiskAddress,
  type Metadata,
  type Owner,
} from '@podtender/disks';
import type { BlobAccount, BlobFacts } from './blob-account.ts';
import { createBlank } from './page-blob.ts';

export interface DiskFacts extends BlobFacts {
  etag: string;
  isPageBlob: boolean;
  /** The lease expired without being released, so its holder may still renew it. */
  leaseExpired: boolean;
  /** Azure is still copying into it, or failed to. */
  copyUnfinished: boolean;
  sequenceNumber: number;
  /** Absent unless one was set. */
  tier: string | undefined;
}

type Send<T> = (blob: PageBlobClient, limit: { abortSignal: AbortSignal }) => Promise<T>;

/** Azure's error codes for a missing blob or a missing container. */
const ABSENT = ['BlobNotFound', 'ContainerNotFound'];

/** One disk, as the provisioner sees it. Each write has a condition, so a repeated or late one does no harm. */
export class Disk {
  readonly uri: string;

  constructor(
    readonly account: BlobAccount,
    readonly address: DiskAddress,
    /** Cancels this disk's calls when the reconcile that opened it ends. */
    private readonly guard: Guard,
  ) {
    this.uri = diskUri(address);
  }

  /** `bytes` is the size of the transfer, which scales the timeout. */
  read<T>(verb: string, send: Send<T>, bytes = 0): Promise<T> {
    return this.#call('read', verb, send, bytes);
  }

  write<T>(verb: string, send: Send<T>, bytes = 0): Promise<T> {
    return this.#call('write', verb, send, bytes);
  }

  /** Undefined when there is no such blob. */
  async find(): Promise<DiskFacts | undefined> {
    const found = await except(
      this.read('read', (blob, limit) => blob.getProperties(limit)),
      ...ABSENT,
    );
    return (
      found && {
        uri: this.uri,
        blobBytes: found.contentLength ?? 0,
        leased: found.leaseStatus === 'locked',
        metadata: found.metadata ?? {},
        etag: found.etag ?? '',
        leaseExpired: found.leaseState === 'expired',
        copyUnfinished: (found.copyStatus ?? 'success') !== 'success',
        isPageBlob: found.blobType === 'PageBlob',
        tier: found.accessTierInferred ? undefined : found.accessTier,
        sequenceNumber: found.blobSequenceNumber ?? 0,
      }
    );
  }

  async facts(): Promise<DiskFacts> {
    const facts = await this.find();
    if (facts) return facts;
    throw new Error(`there is no blob ${this.uri}`);
  }

  /** Fails if the blob has changed since `etag`. */
  bytes(offset: number, count: number, etag: string): Promise<Buffer> {
    return this.read(
      'read',
      (blob, limit) =>
        blob.downloadToBuffer(offset, count, { ...limit, blockSize: count, conditions: { ifMatch: etag } }),
      count,
    );
  }

  async whyNoVhd({ isPageBlob, copyUnfinished, blobBytes, etag }: DiskFacts): Promise<string | undefined> {
    if (!isPageBlob) return 'it is not a page blob';
    if (copyUnfinished) return "Azure's copy into it has not succeeded";
    if (blobBytes <= FOOTER_BYTES) return 'it is empty';
    return whyBadFooter(await this.bytes(blobBytes - FOOTER_BYTES, FOOTER_BYTES, etag), blobBytes);
  }

  /** Makes the blank disk, or finishes what an earlier try began. It never changes a disk that has its footer. */
  async ensure(sizeBytes: number, metadata: Metadata, onVersioned?: () => void): Promise<void> {
    const tier = (await this.account.isPremium()) ? tierToCreate(sizeBytes + FOOTER_BYTES) : undefined;
    const { container, blob: name } = this.address;
    const creating = this.account.write(
      `create ${this.uri}`,
      (service, limit) =>
        createBlank(service.getContainerClient(container), {
          name,
          sizeBytes,
          metadata,
          tier,
          onVersioned,
          ...limit,
        }).then(() => true),
      this.guard,
    );
    if (await except(creating, 'BlobAlreadyExists', 'ConditionNotMet', 'LeaseIdMissing')) return;
    const facts = await this.facts();
    this.#assertOwned(facts, ownerOf(metadata));
    if (facts.blobBytes !== sizeBytes + FOOTER_BYTES) throw new Error(`${this.uri} exists with another size`);
    if (await this.whyNoVhd(facts)) await this.writeFooter(sizeBytes, { ifMatch: facts.etag });
  }

  /** Gives the new ETag. */
  async writeFooter(sizeBytes: number, conditions: { ifMatch: string; leaseId?: string }): Promise<string> {
    const { etag = '' } = await this.write('write the footer of', (blob, limit) =>
      blob.uploadPages(buildFooter(sizeBytes), sizeBytes, FOOTER_BYTES, { ...limit, conditions }),
    );
    return etag;
  }

  /** Deletes the blob if it is `owner`'s and unchanged since `facts`. Never breaks a lease or deletes a snapshot. */
  async remove(facts: DiskFacts, owner: Owner): Promise<void> {
    this.#assertOwned(facts, owner);
    if (facts.leased) throw new InUse(facts.metadata[METADATA.node]);
    const deleting = this.write('delete', (blob, limit) =>
      blob.delete({ ...limit, conditions: { ifMatch: facts.etag } }),
    );
    await except(deleting, ...ABSENT);
  }

  #assertOwned({ metadata }: DiskFacts, { installation, claimUid }: Owner): void {
    const actual = ownerOf(metadata);
    if (actual.installation === installation && actual.claimUid === claimUid) return;
    const whose =
      actual.installation === installation
        ? 'was made for another claim'
        : `was not made by this installation, ${installation}`;
    throw new Error(`${this.uri} ${whose}, so it is left as it is`);
  }

  #call<T>(kind: 'read' | 'write', verb: string, send: Send<T>, bytes: number): Promise<T> {
    const { container, blob } = this.address;
    return this.account[kind](
      `${verb} ${this.uri}`,
      (service, limit) => send(service.getContainerClient(container).getPageBlobClient(blob), limit),
      this.guard,
      bytes,
    );
  }
}
