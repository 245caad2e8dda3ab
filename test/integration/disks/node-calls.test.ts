// A node's calls and its fence, with the SAS that the provisioner signs. They are what Azurite proves least, so they are
// here, where a real account can take its place.
import { GIB } from '@podtender/disks';
import { expect } from 'vitest';
import { growUnderLease } from '../../../services/disk-server/src/growth.ts';
import { eventually } from '../../support/test-env.ts';
import { exportDisk } from '../attach/support/export.ts';
import { EIO, FLUSH, FUA, TRIM, WRITE } from '../attach/support/nbd-client.ts';
import { expectWhole, test as base } from './fixtures.ts';

const page = (text) => Buffer.alloc(512, text);

const test = base.extend({
  disk: async ({ diskEnv }, use) => {
    await diskEnv.start();
    const { uri, volume, blob } = await diskEnv.disk('data');
    const access = { uri, sasToken: await diskEnv.sasOf(volume), sizeBytes: GIB };
    const opened = [];
    await use({ blob, serve: async (options) => opened[opened.push(await exportDisk(access, options)) - 1] });
    for (const each of opened) each.close();
  },
});

test('a node reads, writes, clears and grows its disk, and a write that arrives late is refused', async ({
  diskEnv,
  disk,
}) => {
  const { client, calls, fence, release } = await disk.serve();
  expect(await calls.hasPages(GIB)).toBe(false);
  let late;
  diskEnv.proxy.fault('page', ({ response, pass }) => ((late = pass), response.destroy()));
  for (const text of ['first', 'second']) expect(await client.errorOf(WRITE, 0, page(text), FUA)).toBe(0);
  expect([await late(), await client.read(0, 512), await calls.hasPages(GIB)]).toEqual([412, page('second'), true]);
  expect([await client.errorOf(TRIM, 0, 512), await calls.hasPages(GIB)]).toEqual([0, false]);
  expect(await growUnderLease(calls, fence, 2 * GIB, 30_000)).toBe(2 * GIB);
  await release();
  await expectWhole(disk.blob, 2);
});

test('a lease that has run out is renewed by the next server, but never once another node has had the disk', async ({
  disk,
}) => {
  const options = { leaseSeconds: 15 };
  const crashAndExpire = (served) => (
    served.crash(),
    eventually('the lease to run out', async () => (await disk.blob.getProperties()).leaseState === 'expired')
  );
  const first = await disk.serve(options);
  await expect(disk.serve()).rejects.toThrow(/in use on node a/);
  await crashAndExpire(first);
  const second = await disk.serve({ ...options, after: first });
  expect(await second.client.errorOf(WRITE, 0, page('resumed'), FUA)).toBe(0);

  await crashAndExpire(second);
  const other = await disk.serve();
  await other.client.send(WRITE, 0, page('other'));
  await other.client.send(FLUSH);
  await other.release();
  const third = await disk.serve({ ...options, after: second });
  expect(await third.client.errorOf(WRITE, 0, page('fenced'))).toBe(EIO);
  expect(await disk.blob.downloadToBuffer(0, 512)).toEqual(page('other'));
});
