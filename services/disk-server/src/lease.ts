// Acquires and releases a disk's lease, with the checks and metadata changes that go with attaching it.
import { backoffMs, jitter, sleep } from '@podtender/async';
import { FOOTER_BYTES, METADATA, whyBadFooter, without } from '@podtender/disks/blob';
import { Refusal, type AttachRequest } from '@podtender/node-disks';
import { CallFailed, type BlobCalls, type BlobProperties } from './blob-calls.ts';

export interface Terms extends Pick<AttachRequest, 'node' | 'intent'> {
  leaseSeconds: number;
  timeoutMs: number;
}

export interface Taken {
  sizeBytes: number;
  sequenceNumber: number;
  acquiredAt: number;
  mustFormat: boolean;
  claim: string | undefined;
}

type Retrying = <T>(call: () => Promise<T>) => Promise<T>;

/** Returns a function that retries calls after transient failures. All of its calls share one deadline. */
export function retryingFor(timeoutMs: number): Retrying {
  const deadline = performance.now() + timeoutMs;
  return async (call) => {
    for (let failures = 1; ; failures++) {
      try {
        return await call();
      } catch (error) {
        if (!(error instanceof CallFailed) || !(error.transient || error.code === 'ConditionNotMet')) throw error;
        const pause = jitter(Math.max(error.retryAfterMs, backoffMs({ firstMs: 100, maxMs: 3000 }, failures)));
        if (performance.now() + pause > deadline) throw error;
        await sleep(pause);
      }
    }
  };
}

/** Merges changes into the blob's metadata. The ETag stops a delayed duplicate from restoring a removed key. */
async function changeMetadata(calls: BlobCalls, changes: Record<string, string | undefined>): Promise<void> {
  const { metadata, etag } = await calls.properties({ leased: true });
  if (Object.entries(changes).every(([key, value]) => metadata[key] === value)) return;
  const kept = Object.entries(metadata).filter(([key]) => !Object.hasOwn(changes, key.toLowerCase()));
  const added = Object.entries(changes).flatMap(([key, value]): [string, string][] =>
    value === undefined ? [] : [[key, value]],
  );
  await calls.setMetadata(Object.fromEntries([...kept, ...added]), etag);
}

function whyUnusable({ type, blobBytes, copyStatus, metadata }: BlobProperties): string | undefined {
  if (type !== 'PageBlob') return `it is a ${type}, and a disk must be a page blob`;
  if (blobBytes <= FOOTER_BYTES) return 'it is too small to be a disk';
  if (copyStatus !== undefined && copyStatus !== 'success') return `the copy into it is ${copyStatus}`;
  if (METADATA.copying in metadata) return 'the disk-provisioner has not finished cloning into it';
  return METADATA.growingFrom in metadata ? 'the disk-provisioner has not finished growing it' : undefined;
}

async function whoHolds(calls: BlobCalls, { leaseSeconds }: Terms): Promise<string> {
  const { metadata } = await calls.properties({ leased: false }).catch(() => ({ metadata: undefined }));
  const node = metadata?.[METADATA.node];
  if (node === undefined) return 'something else holds its lease, such as the disk-provisioner or a virtual machine';
  return `it is in use on node ${node}; it is free once its pods there are gone, or ${leaseSeconds}s after that node dies`;
}

async function refusalFor(error: CallFailed, calls: BlobCalls, terms: Terms): Promise<Refusal> {
  const cannot = `cannot attach ${calls.access.uri}`;
  if (error.status === 404) return new Refusal('NOT_FOUND', `${cannot}: there is no such blob; was it deleted?`);
  if (error.status === 401 || error.status === 403) {
    const remedy = "check that the SAS in the volume's Secret is current, and that the account lets this node in";
    return new Refusal('PERMISSION_DENIED', `${cannot}: ${error.message}; ${remedy}`);
  }
  if (error.status === 409 && error.code.startsWith('Lease')) {
    return new Refusal('FAILED_PRECONDITION', `${cannot}: ${await whoHolds(calls, terms)}`);
  }
  return new Refusal(error.transient ? 'UNAVAILABLE' : 'INTERNAL', `${cannot}: ${error.message}`);
}

async function take(calls: BlobCalls, terms: Terms): Promise<Taken> {
  const { node, intent } = terms;
  const retrying = retryingFor(terms.timeoutMs);
  const refuse = (why: string | undefined): void => {
    if (why !== undefined) throw new Refusal('FAILED_PRECONDITION', `cannot attach ${calls.access.uri}: ${why}`);
  };
  const acquiredAt = performance.now();
  await retrying(() => calls.acquireLease(terms.leaseSeconds));
  const found = await retrying(() => calls.properties({ leased: true }));
  refuse(whyUnusable(found));
  const sizeBytes = found.blobBytes - FOOTER_BYTES;
  const footer = Buffer.alloc(FOOTER_BYTES);
  await retrying(() => calls.read(sizeBytes, [footer]));
  const badFooter = whyBadFooter(footer, found.blobBytes);
  refuse(badFooter && `${badFooter}; only a fixed VHD can be a disk`);

  const halfFormatted = METADATA.formatting in found.metadata;
  const mustFormat = intent === 'format' && (halfFormatted || !(await retrying(() => calls.hasPages(sizeBytes))));
  refuse(halfFormatted && intent === 'inspect' ? 'its first mkfs was interrupted; mount it writable once' : undefined);
  // Each attempt first raises the sequence number, to reject delayed writes from the last holder or an earlier try.
  let { sequenceNumber } = found;
  await retrying(async () => {
    sequenceNumber = await calls.raiseSequenceNumber(++sequenceNumber);
    if (halfFormatted) await calls.clear(0, sizeBytes, sequenceNumber);
  });
  const marks = { [METADATA.node]: node, [METADATA.formatting]: mustFormat ? 'true' : undefined };
  await retrying(() => changeMetadata(calls, marks));
  return { sizeBytes, sequenceNumber, acquiredAt, mustFormat, claim: found.metadata[METADATA.claim] };
}

/** Acquires the lease and checks the disk. After a failure, which is a Refusal, the lease may still be held. */
export async function takeDisk(calls: BlobCalls, terms: Terms): Promise<Taken> {
  try {
    return await take(calls, terms);
  } catch (error) {
    throw error instanceof CallFailed ? await refusalFor(error, calls, terms) : error;
  }
}

export async function markFormatted(calls: BlobCalls, timeoutMs: number): Promise<void> {
  await retryingFor(timeoutMs)(() => changeMetadata(calls, { [METADATA.formatting]: undefined }));
}

/** Removes this node's name from the blob's metadata, unless that would create a billed blob version. */
export async function removeNodeName(calls: BlobCalls): Promise<void> {
  const { metadata, etag, versioned } = await calls.properties({ leased: true });
  if (!versioned) await calls.setMetadata(without(metadata, METADATA.node), etag);
}

/** Ends the lease if it is still this one. Throws if Azure cannot be told; the lease then runs out by itself. */
export async function releaseDisk(calls: BlobCalls, timeoutMs: number): Promise<void> {
  try {
    await retryingFor(timeoutMs)(() => calls.releaseLease());
  } catch (error) {
    if (!(error instanceof CallFailed) || (error.status !== 404 && !error.code.startsWith('Lease'))) throw error;
  }
}
