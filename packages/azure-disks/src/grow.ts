import { hash } from 'node:crypto';
import {
  except,
  FOOTER_BYTES,
  growBlob,
  InUse,
  METADATA,
  without,
  type Growable,
  type Metadata,
} from '@podtender/disks';
import type { Disk, DiskFacts } from './disk.ts';

const LEASE_SECONDS = 60;

/** Derived from the URI, so a new process can reuse a dead one's lease. ETags stop both from writing. */
function leaseIdFor(uri: string): string {
  return hash('sha256', `growing ${uri}`).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/** The writes that grow a leased blob. ETag conditions make them fail if anyone else has changed the blob. */
class Growth implements Growable {
  #etag: string;

  constructor(
    private readonly disk: Disk,
    private readonly facts: DiskFacts,
  ) {
    this.#etag = facts.etag;
  }

  async check(): Promise<void> {
    const why = await this.disk.whyNoVhd({ ...this.facts, etag: this.#etag });
    if (why) throw new Error(`${this.disk.uri} cannot be grown, since ${why}`);
  }

  async setMetadata(metadata: Metadata): Promise<void> {
    const unheld = without(metadata, METADATA.node);
    this.#saw(
      await this.disk.write('mark', (blob, limit) =>
        blob.setMetadata(unheld, { ...limit, conditions: this.#conditions }),
      ),
    );
  }

  async setTier(tier: string): Promise<void> {
    const { leaseId } = this.#conditions;
    await this.disk.write('set the tier of', (blob, limit) =>
      blob.setAccessTier(tier, { ...limit, conditions: { leaseId } }),
    );
  }

  async resize(blobBytes: number): Promise<void> {
    this.#saw(
      await this.disk.write('resize', (blob, limit) =>
        blob.resize(blobBytes, { ...limit, conditions: this.#conditions }),
      ),
    );
  }

  async writeFooter(sizeBytes: number): Promise<void> {
    this.#etag = await this.disk.writeFooter(sizeBytes, this.#conditions);
  }

  async clearFooter(sizeBytes: number): Promise<void> {
    this.#saw(
      await this.disk.write('clear the old footer of', (blob, limit) =>
        blob.clearPages(sizeBytes, FOOTER_BYTES, { ...limit, conditions: this.#conditions }),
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

/** Finishes any growth that was interrupted, makes the disk at least this large, and gives its size. Throws InUse. */
export async function grow(disk: Disk, wantedBytes: number): Promise<number> {
  const leaseId = leaseIdFor(disk.uri);
  const leasing = disk.write('lease', (blob, limit) =>
    blob.getBlobLeaseClient(leaseId).acquireLease(LEASE_SECONDS, limit),
  );
  const leased = await except(leasing, 'LeaseAlreadyPresent', 'LeaseIsBreakingAndCannotBeAcquired');
  if (!leased) throw new InUse((await disk.facts()).metadata[METADATA.node]);
  try {
    const facts = await disk.facts();
    return await growBlob(new Growth(disk, facts), facts, wantedBytes);
  } finally {
    await disk.write('release', (blob, limit) => blob.getBlobLeaseClient(leaseId).releaseLease(limit));
  }
}
