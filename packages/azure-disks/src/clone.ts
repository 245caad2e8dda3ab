// Copies a disk range by range, in time slices, saving progress in the clone's metadata. Reads require the source's
// ETag, and writes the clone's sequence number, which is incremented to make Azure reject delayed writes.
import { FOOTER_BYTES, GIB, InUse, MAX_CALL_BYTES, METADATA, Outgrown, without, type Metadata } from '@podtender/disks';
import type { Disk, DiskFacts } from './disk.ts';

const PARALLEL_CHUNKS = 4;
/** Azure lists the ranges of a large, fragmented blob only piece by piece. */
const WINDOW_BYTES = 4 * GIB;

/** The metadata of a clone of which nothing is copied yet. */
export const NOT_COPIED: Metadata = { [METADATA.copying]: 'none 0' };

interface Range {
  offset: number;
  count: number;
}

/** Merges sorted ranges into as few calls as possible. A small gap inside a chunk is copied as zeros. */
export function chunksOf(ranges: Range[]): Range[] {
  const chunks: Range[] = [];
  for (const range of ranges) {
    const end = range.offset + range.count;
    for (let offset = range.offset; offset < end;) {
      const last = chunks.at(-1);
      const near =
        last && offset < last.offset + MAX_CALL_BYTES && offset - last.offset - last.count <= MAX_CALL_BYTES / 64;
      const chunk = near ? last : { offset, count: 0 };
      if (!near) chunks.push(chunk);
      offset = Math.min(end, chunk.offset + MAX_CALL_BYTES);
      chunk.count = offset - chunk.offset;
    }
  }
  return chunks;
}

async function writtenRanges(source: Disk, etag: string, window: Range): Promise<Range[]> {
  const ranges: Range[] = [];
  let continuationToken: string | undefined;
  do {
    const page = await source.read('list the pages of', async (blob, limit) => {
      const listing = blob.listPageRanges(window.offset, window.count, { ...limit, conditions: { ifMatch: etag } });
      const next = await listing.byPage({ continuationToken }).next();
      return next.done ? undefined : next.value;
    });
    for (const { start, end } of page?.pageRange ?? []) {
      const offset = Math.max(start, window.offset);
      ranges.push({ offset, count: Math.min(end + 1, window.offset + window.count) - offset });
    }
    continuationToken = page?.continuationToken;
  } while (continuationToken);
  return ranges;
}

async function fence(clone: Disk, ifMatch: string): Promise<string> {
  const { etag = '' } = await clone.write('fence', (blob, limit) =>
    blob.updateSequenceNumber('increment', undefined, { ...limit, conditions: { ifMatch } }),
  );
  return etag;
}

async function mark(clone: Disk, metadata: Metadata, ifMatch: string): Promise<void> {
  await clone.write('mark', (blob, limit) => blob.setMetadata(metadata, { ...limit, conditions: { ifMatch } }));
}

/** Forgets what was copied from another version of the source. */
async function startOver(clone: Disk, facts: DiskFacts, version: string): Promise<DiskFacts> {
  const ifMatch = await fence(clone, facts.etag);
  const { etag = '' } = await clone.write('clear', (blob, limit) =>
    blob.clearPages(0, facts.blobBytes - FOOTER_BYTES, { ...limit, conditions: { ifMatch } }),
  );
  const metadata = { ...facts.metadata, [METADATA.copying]: `${version} 0` };
  await mark(clone, metadata, etag);
  return { ...facts, metadata, sequenceNumber: facts.sequenceNumber + 1 };
}

/** Copies until done or until `progress.until`. Everything before `progress.offset`, which it advances, is copied. */
async function copy(
  source: Disk,
  from: DiskFacts,
  progress: { offset: number; until: number },
  put: (bytes: Buffer, offset: number) => Promise<unknown>,
): Promise<void> {
  const sizeBytes = from.blobBytes - FOOTER_BYTES;
  while (progress.offset < sizeBytes) {
    const window = { offset: progress.offset, count: Math.min(WINDOW_BYTES, sizeBytes - progress.offset) };
    const chunks = chunksOf(await writtenRanges(source, from.etag, window));
    do {
      const copies = chunks
        .splice(0, PARALLEL_CHUNKS)
        .map(async (chunk) => put(await source.bytes(chunk.offset, chunk.count, from.etag), chunk.offset));
      // Wait for every write even if one fails, so that none changes the ETag while the progress is being saved.
      await Promise.allSettled(copies);
      await Promise.all(copies);
      progress.offset = chunks[0]?.offset ?? window.offset + window.count;
      if (performance.now() > progress.until) return;
    } while (chunks.length > 0);
  }
}

/** Throws unless the source is not in use, and fits in the clone. */
export function assertCopyable({ uri, leased, metadata, blobBytes }: DiskFacts, cloneBytes: number): void {
  if (blobBytes - FOOTER_BYTES > cloneBytes) throw new Outgrown(blobBytes - FOOTER_BYTES);
  if (leased) throw new InUse(metadata[METADATA.node]);
  if (METADATA.growingFrom in metadata) throw new Error(`${uri} is being grown`);
}

/** Copies for about `sliceMs`, and says whether the clone is now whole. Throws InUse while a node has the source. */
export async function copySlice(source: Disk, clone: Disk, sliceMs: number): Promise<boolean> {
  const until = performance.now() + sliceMs;
  let facts = await clone.facts();
  const [copied, reached] = facts.metadata[METADATA.copying]?.split(' ') ?? [];
  if (copied === undefined) return true;
  const from = await source.facts();
  assertCopyable(from, facts.blobBytes - FOOTER_BYTES);
  const version = from.etag.replaceAll('"', '');
  if (copied !== version) facts = await startOver(clone, facts, version);
  const conditions = { ifSequenceNumberEqualTo: facts.sequenceNumber };
  const start = copied === version ? Number(reached) : 0;
  const progress = { offset: start, until };
  const readClone = async (): Promise<DiskFacts> => {
    const now = await clone.facts();
    if (now.sequenceNumber === facts.sequenceNumber) return now;
    throw new Error(`another replica is copying to ${clone.uri}`);
  };
  const saveProgress = async (): Promise<void> => {
    const { metadata, etag } = await readClone();
    await mark(clone, { ...metadata, [METADATA.copying]: `${version} ${progress.offset}` }, etag);
  };
  await copy(source, from, progress, (bytes, at) =>
    clone.write(
      'write to',
      (blob, limit) => blob.uploadPages(bytes, at, bytes.length, { ...limit, conditions }),
      bytes.length,
    ),
  ).catch(async (error: unknown) => {
    if (progress.offset > start) await saveProgress().catch(() => undefined);
    throw error;
  });
  if (progress.offset < from.blobBytes - FOOTER_BYTES) return saveProgress().then(() => false);
  const now = await readClone();
  // A source whose first mkfs was interrupted may be formatted again, and so may its copy.
  const formatting = from.metadata[METADATA.formatting];
  const metadata = {
    ...without(now.metadata, METADATA.copying),
    [METADATA.copied]: String(now.sequenceNumber + 1),
    ...(formatting && { [METADATA.formatting]: formatting }),
  };
  await mark(clone, metadata, await fence(clone, now.etag));
  return true;
}
