import { hash } from 'node:crypto';
import { except, FOOTER_BYTES, InUse, METADATA, without, type Metadata } from '@podtender/disks';
import type { Disk, DiskFacts } from './disk.ts';

const LEASE_SECONDS = 60;

/** The same in every process, so that a successor need not wait for the lease. ETags keep the two apart. */
function leaseIdFor(uri: string): string {
  return hash('sha256', `growing ${uri}`).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/** Writes under the lease, each of which fails unless the blob is as the one before left it. */
class Growth {
  #etag: string;
  #sizeBytes: number;
  readonly #metadata: Metadata;

  constructor(
    private readonly disk: Disk,
    private readonly facts: DiskFacts,
  ) {
    this.#etag = facts.etag;
    this.#sizeBytes = facts.blobBytes - FOOTER_BYTES;
    this.#metadata = without(facts.metadata, METADATA.growingFrom, METADATA.node);
  }

  async to(wantedBytes: number): Promise<number> {
    const noted = this.facts.metadata[METADATA.growingFrom];
    if (noted !== undefined) await this.#finish(Number(noted));
    const from = this.#sizeBytes;
    if (from >= wantedBytes) return from;
    const why = await this.disk.whyNoVhd({ ...this.facts, etag: this.#etag });
    if (why) throw new Error(`${this.disk.uri} cannot be grown, since ${why}`);
    await this.#setMetadata({ ...this.#metadata, [METADATA.growingFrom]: String(from) });
    try {
      this.#saw(
        await this.disk.write('resize', (blob, limit) =>
          blob.resize(wantedBytes + FOOTER_BYTES, { ...limit, conditions: this.#conditions }),
        ),
      );
    } catch (error) {
      // Nodes refuse a marked blob. If the resize did land, the ETag has changed and the mark stays.
      await this.#setMetadata(this.#metadata).catch(() => undefined);
      throw error;
    }
    this.#sizeBytes = wantedBytes;
    await this.#finish(from);
    return wantedBytes;
  }

  async #finish(from: number): Promise<void> {
    if (from > 0 && from < this.#sizeBytes) {
      this.#etag = await this.disk.writeFooter(this.#sizeBytes, this.#conditions);
      this.#saw(
        await this.disk.write('clear the old footer of', (blob, limit) =>
          blob.clearPages(from, FOOTER_BYTES, { ...limit, conditions: this.#conditions }),
        ),
      );
    }
    await this.#setMetadata(this.#metadata);
  }

  async #setMetadata(metadata: Metadata): Promise<void> {
    this.#saw(
      await this.disk.write('mark', (blob, limit) =>
        blob.setMetadata(metadata, { ...limit, conditions: this.#conditions }),
      ),
    );
  }

  get #conditions(): { ifMatch: string; leaseId: string } {
    return { ifMatch: this.#etag, leaseId: leaseIdFor(this.disk.uri) };
  }

  #saw({ etag = '' }: { etag?: string }): void {
    this.#etag = etag;
  }
}

/** Finishes any growth that was cut short, makes the disk at least this large, and gives its size. Throws InUse. */
export async function grow(disk: Disk, wantedBytes: number): Promise<number> {
  const leaseId = leaseIdFor(disk.uri);
  const leasing = disk.write('lease', (blob, limit) =>
    blob.getBlobLeaseClient(leaseId).acquireLease(LEASE_SECONDS, limit),
  );
  const leased = await except(leasing, 'LeaseAlreadyPresent', 'LeaseIsBreakingAndCannotBeAcquired');
  if (!leased) throw new InUse((await disk.facts()).metadata[METADATA.node]);
  try {
    return await new Growth(disk, await disk.facts()).to(wantedBytes);
  } finally {
    await disk.write('release', (blob, limit) => blob.getBlobLeaseClient(leaseId).releaseLease(limit));
  }
}
