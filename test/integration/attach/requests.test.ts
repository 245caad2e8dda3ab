import { randomUUID } from 'node:crypto';
import { PageBlobClient } from '@azure/storage-blob';
import { expect } from 'vitest';
import { BlobCalls } from '../../../services/disk-server/src/blob-calls.ts';
import { test } from './support/fixtures.ts';

/** What says which client is calling, rather than what it asks for. */
const INCIDENTAL = /^(accept.*|connection|content-type|host|user-agent|x-ms-(client-request-id|useragent|version))$/;

function essence({ method, url, headers }) {
  const { pathname, searchParams } = new URL(url, 'http://blob');
  const kept = Object.entries(headers).filter(([name]) => !INCIDENTAL.test(name));
  return { method, pathname, query: Object.fromEntries(searchParams), headers: Object.fromEntries(kept) };
}

// Azurite forgives more than Azure does, so the SDK is the judge of a request's form.
test("a node's requests are those that Azure's own SDK sends", async ({ disk, proxy }) => {
  const leaseId = randomUUID();
  const ours = new BlobCalls({ ...disk, leaseId, timeoutMs: 30_000 });
  const sdk = new PageBlobClient(`${disk.uri}?${disk.sasToken}`);
  const lease = sdk.getBlobLeaseClient(leaseId);
  const leased = { conditions: { leaseId } };
  const guarded = { conditions: { leaseId, ifSequenceNumberLessThan: 8 } };
  const page = Buffer.alloc(512, 'x');
  const pairs = [
    [() => ours.acquireLease(60), () => lease.acquireLease(60)],
    [() => ours.renewLease(), () => lease.renewLease()],
    [() => ours.properties({ leased: true }), () => sdk.getProperties(leased)],
    [() => ours.raiseSequenceNumber(7), () => sdk.updateSequenceNumber('max', 7, leased)],
    [() => ours.write(512, [page], 7), () => sdk.uploadPages(page, 512, 512, guarded)],
    [() => ours.read(512, [page]), () => sdk.download(512, 512, leased)],
    [() => ours.clear(512, 1024, 7), () => sdk.clearPages(512, 1024, guarded)],
    [() => ours.hasPages(4096), () => sdk.listPageRanges(0, 4096, leased).byPage({ maxPageSize: 1 }).next()],
    [
      () => ours.setMetadata({ a: 'b' }, '*'),
      () => sdk.setMetadata({ a: 'b' }, { conditions: { leaseId, ifMatch: '*' } }),
    ],
    [() => ours.resize(2 ** 31, '*'), () => sdk.resize(2 ** 31, { conditions: { leaseId, ifMatch: '*' } })],
    // Azurite has no tiers for page blobs.
    [() => ours.setTier('P6').catch(String), () => sdk.setAccessTier('P6', leased).catch(String)],
    [() => ours.releaseLease(), () => lease.acquireLease(60).then(() => proxy.calls.pop() && lease.releaseLease())],
  ];
  for (const [byHand, bySdk] of pairs) {
    await byHand();
    await bySdk();
    const [sent, expected] = proxy.calls.slice(-2).map(essence);
    expect(sent).toEqual(expected);
  }
  expect(proxy.calls).toHaveLength(2 * pairs.length);
});

test('a blob is blank only when every page of the list of its ranges is empty', async ({ disk, proxy }) => {
  const calls = new BlobCalls({ ...disk, leaseId: randomUUID(), timeoutMs: 30_000 });
  const listing = (...pages) => {
    const xml = (inner) => `<?xml version="1.0" encoding="utf-8"?><PageList>${inner}</PageList>`;
    proxy.fault = async (call) => call.reply({ status: 200, headers: {}, body: xml(pages.shift()) });
    return calls.hasPages(disk.sizeBytes);
  };
  const more = '<NextMarker>2!a+b=</NextMarker>';
  expect(await listing(more, '<NextMarker />')).toBe(false);
  expect(essence(proxy.calls.at(-1)).query.marker).toBe('2!a+b=');
  expect(await listing(more, more, '<PageRange><Start>0</Start><End>511</End></PageRange>')).toBe(true);
});
