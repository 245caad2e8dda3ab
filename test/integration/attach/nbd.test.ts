import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { sleep } from '@podtender/async';
import { describe, expect } from 'vitest';
import { eventually } from '../../support/test-env.ts';
import { MIB } from './support/blobs.ts';
import { test } from './support/fixtures.ts';
import {
  DISCONNECT,
  EINVAL,
  EIO,
  ENOSPC,
  FLUSH,
  FUA,
  READ,
  TRIM,
  u32,
  WRITE,
  WRITE_ZEROES,
} from './support/nbd-client.ts';

const filled = (text, length = 512) => Buffer.alloc(length, text);

/** Holds calls of one kind until the returned function is called. */
function hold(proxy, kind) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  proxy.fault = (call) => (call.kind === kind ? released.then(call.pass) : undefined);
  return release;
}

const isPending = (promise) => Promise.race([promise.then(() => false), sleep(300).then(() => true)]);

describe('the handshake', () => {
  test('describes the export, and carries on after options that it lacks', async ({ disk, serve }) => {
    const client = await (await serve(disk)).connect();
    expect((await client.greet()).toString('latin1')).toBe('NBDMAGICIHAVEOPT\x00\x03');
    expect(await client.option(8)).toEqual([[2 ** 31 + 1, '']]);
    expect(await client.option(11, filled('x', 40))).toEqual([[2 ** 31 + 1, '']]);
    expect(await client.option(7, u32(100, 0))).toEqual([[2 ** 31 + 3, '']]);
    const described = [
      [3, '0000' + '0000000040000000' + '006d'],
      [3, '0003' + '00000200' + '00001000' + '02000000'],
      [1, ''],
    ];
    expect(await client.option(6, Buffer.alloc(6))).toEqual(described);
    expect(await client.option(7, Buffer.alloc(6))).toEqual(described);
    expect(await client.listen().read(0, 512)).toEqual(Buffer.alloc(512));
  });

  test.for([
    [1, 124],
    [3, 0],
  ])('serves an old client with flags %i, padding with %i zeros', async ([flags, zeros], { disk, serve }) => {
    const client = await (await serve(disk)).connect();
    await client.greet(flags);
    client.sendOption(1);
    expect((await client.receive(10 + zeros)).toString('hex')).toBe(`0000000040000000006d${'00'.repeat(zeros)}`);
    expect(await client.listen().errorOf(FLUSH)).toBe(0);
  });

  test('lets a client withdraw, and drops one that talks nonsense', async ({ disk, serve }) => {
    const { connect, client } = await serve(disk);
    const leaving = await connect();
    await leaving.greet();
    expect(await leaving.option(2)).toEqual([[1, '']]);
    expect(await leaving.served()).toBeUndefined();
    client.socket.write(filled('x', 28));
    expect((await client.served()).message).toMatch(/other than a request/);
  });
});

describe('requests', () => {
  test('a large write is split, and a misaligned one or one past the end is refused', async ({
    disk,
    serve,
    proxy,
  }) => {
    const { client } = await serve(disk);
    const footer = await disk.bytes(disk.sizeBytes, 512);
    const data = randomBytes(9 * MIB);
    expect(await client.errorOf(WRITE, 0, data, FUA)).toBe(0);
    const calls = proxy.of('write').toSorted((a, b) => a.start - b.start);
    expect(calls.map(({ length }) => length / MIB)).toEqual([4, 4, 1]);
    expect(await client.errorOf(WRITE, 0, filled('x', 100))).toBe(EINVAL);
    expect(await client.errorOf(WRITE, 100, filled('x'))).toBe(EINVAL);
    expect(await client.errorOf(WRITE, disk.sizeBytes, filled('x'))).toBe(ENOSPC);
    expect(await client.errorOf(WRITE, disk.sizeBytes - 512, filled('x', 1024))).toBe(ENOSPC);
    expect(await client.errorOf(WRITE_ZEROES, disk.sizeBytes, 512)).toBe(ENOSPC);
    expect(await client.errorOf(TRIM, disk.sizeBytes, 512)).toBe(EINVAL);
    expect(await client.errorOf(READ, disk.sizeBytes, 512)).toBe(EINVAL);
    expect(await client.errorOf(READ, 0, 33 * MIB)).toBe(EINVAL);
    expect(await client.errorOf(99, 0, 512)).toBe(EINVAL);
    expect(await client.errorOf(WRITE, disk.sizeBytes - 512, filled('z'), FUA)).toBe(0);
    expect((await client.read(0, 32 * MIB)).equals(Buffer.concat([data], 32 * MIB))).toBe(true);
    expect(await disk.bytes(disk.sizeBytes, 512)).toEqual(footer);
  });

  test.for([
    ['a trim', TRIM],
    ['writing zeros', WRITE_ZEROES],
  ])('%s frees the pages, which then read as zeros', async ([, command], { disk, serve }) => {
    const { client } = await serve(disk);
    await client.send(WRITE, 0, filled('x', 3 * 4096));
    expect(await client.errorOf(command, 4096, 4096)).toBe(0);
    expect(await client.read(0, 3 * 4096)).toEqual(
      Buffer.concat([filled('x', 4096), filled(0, 4096), filled('x', 4096)]),
    );
    expect(await disk.pages()).toEqual([
      [0, 4096],
      [8192, 4096],
    ]);
    expect(await client.errorOf(command, 0, disk.sizeBytes)).toBe(0);
    expect(await disk.pages()).toEqual([]);
  });

  test('a flush, a forced write and a disconnect wait until Azure has the data', async ({ disk, serve, proxy }) => {
    const { client } = await serve(disk);
    const release = hold(proxy, 'write');
    expect(await client.errorOf(WRITE, 0, filled('a'))).toBe(0);
    const waiting = [client.errorOf(FLUSH), client.errorOf(WRITE, MIB, filled('b'), FUA), once(client.socket, 'close')];
    client.send(DISCONNECT);
    expect(await Promise.all(waiting.map(isPending))).toEqual([true, true, true]);
    release();
    expect(await Promise.all(waiting)).toEqual([0, 0, [false]]);
    expect([await disk.bytes(0, 512), await disk.bytes(MIB, 512)]).toEqual([filled('a'), filled('b')]);
  });

  test('neighbours are merged, the overlapping wait, and the rest go in parallel', async ({ disk, serve, proxy }) => {
    const { client } = await serve(disk);
    const release = hold(proxy, 'write');
    await client.send(WRITE, 0, filled('a', 4096));
    await eventually('the first write', () => proxy.of('write').length === 1);
    for (let block = 1; block <= 100; block++) await client.send(WRITE, block * 4096, filled('b', 4096));
    await client.send(WRITE, 0, filled('c'));
    for (const mib of [10, 20, 30]) await client.send(WRITE, mib * MIB, filled('d'));
    await eventually('the unrelated writes', () => proxy.of('write').length === 4);
    expect(proxy.of('write').map(({ start }) => start / MIB)).toEqual(expect.arrayContaining([0, 10, 20, 30]));
    release();
    await client.send(FLUSH);
    const later = proxy.of('write').slice(4);
    expect(later.map(({ start, length }) => [start, length]).sort()).toEqual([
      [0, 512],
      [4096, 100 * 4096],
    ]);
    expect(await disk.bytes(0, 1024)).toEqual(Buffer.concat([filled('c'), filled('a')]));
  });

  test('a sequential reader is served from large requests, and a scattered one is not', async ({
    disk,
    serve,
    proxy,
  }) => {
    const { client } = await serve(disk);
    const large = () => proxy.of('read').filter(({ length }) => length === 4 * MIB).length;
    for (const mib of [100, 40, 300, 200]) for (const part of [0, 1, 2, 3]) await client.read((mib + part) * MIB, MIB);
    expect(large()).toBe(0);
    for (let mib = 0; mib < 12; mib++) await client.read(mib * MIB, MIB);
    expect(large()).toBeGreaterThan(0);
    await client.send(WRITE, 13 * MIB, filled('new'));
    expect(await client.read(13 * MIB, 512)).toEqual(filled('new'));
  });

  test('no more is taken than the buffer holds', async ({ disk, serve, proxy }) => {
    const { client } = await serve(disk, { bufferBytes: 4 * MIB });
    const release = hold(proxy, 'write');
    const writes = Array.from({ length: 12 }, (_, index) => client.errorOf(WRITE, 2 * index * MIB, filled('a', MIB)));
    await Promise.all(writes.slice(0, 4));
    expect(await isPending(writes[4])).toBe(true);
    expect(client.socket.writableLength).toBeGreaterThan(6 * MIB);
    release();
    expect(await Promise.all(writes)).toEqual(Array(12).fill(0));
  });
});

describe.concurrent('faults', () => {
  test('a write that timed out is rejected when it arrives after newer ones', async ({ disk, serve, proxy }) => {
    const { client, calls } = await serve(disk);
    calls.access.timeoutMs = 1000;
    let straggler;
    proxy.fault = (call) => (call.kind === 'write' && !straggler ? Promise.resolve((straggler = call)) : undefined);
    expect(await client.errorOf(WRITE, 0, filled('X'), FUA)).toBe(0);
    expect(await client.errorOf(WRITE, 0, filled('Y'), FUA)).toBe(0);
    expect((await straggler.deliver()).headers['x-ms-error-code']).toBe('SequenceNumberConditionNotMet');
    expect(await client.read(0, 512)).toEqual(filled('Y'));
  });

  test('I/O waits out five seconds of 503, and honours Retry-After', async ({ disk, serve, proxy }) => {
    const { client } = await serve(disk);
    const until = Date.now() + 5000;
    proxy.fault = (call) => (Date.now() < until ? call.refuse(503, 'ServerBusy', { 'retry-after': '2' }) : undefined);
    const raises = proxy.of('raise').length;
    const errors = await Promise.all([client.errorOf(WRITE, 0, filled('a'), FUA), client.errorOf(READ, MIB, 512)]);
    expect(errors).toEqual([0, 0]);
    expect(Date.now()).toBeGreaterThanOrEqual(until);
    expect(proxy.of('write').length).toBeLessThanOrEqual(4);
    expect(proxy.of('raise')).toHaveLength(raises);
    expect(await disk.bytes(0, 512)).toEqual(filled('a'));
  });

  test('after the stall timeout the volume fails permanently, and a flush says so', async ({ disk, serve, proxy }) => {
    const { client, fence } = await serve(disk, { stallTimeoutMs: 500 });
    proxy.fault = (call) => call.drop();
    expect(await client.errorOf(WRITE, 0, filled('a'))).toBe(0);
    expect(await client.errorOf(FLUSH)).toBe(EIO);
    expect(fence.failed).toMatch(/^I\/O waited for 500ms: no answer from 127.0.0.1/);
    proxy.fault = () => undefined;
    const later = [client.errorOf(WRITE, 0, filled('b')), client.errorOf(READ, 0, 512), client.errorOf(FLUSH)];
    expect(await Promise.all(later)).toEqual([EIO, EIO, EIO]);
    expect(await disk.pages()).toEqual([]);
  });

  test('a read that is cut short is made again', async ({ disk, serve, proxy }) => {
    const { client } = await serve(disk);
    const data = randomBytes(8192);
    await client.send(WRITE, 0, data, FUA);
    const short = (call) => call.reply({ status: 206, headers: {}, body: data.subarray(0, 512) });
    proxy.fault = (call) => ((proxy.fault = () => undefined), Promise.resolve(short(call)));
    expect(await client.read(0, 8192)).toEqual(data);
  });

  test('a lease that is broken or a blob that is deleted fails the volume', async ({ makeDisk, serve }) => {
    const [broken, deleted] = [await makeDisk(), await makeDisk()];
    const [first, second] = [await serve(broken), await serve(deleted)];
    await broken.blob.getBlobLeaseClient().breakLease(0);
    await deleted.blob.delete({ conditions: { leaseId: second.calls.access.leaseId } });
    for (const { client } of [first, second]) expect(await client.errorOf(WRITE, 0, filled('a'), FUA)).toBe(EIO);
    expect(first.fence.failed).toMatch(/lease was broken or taken/);
    expect(second.fence.failed).toMatch(/404 BlobNotFound/);
    expect(await broken.pages()).toEqual([]);
  });

  test("another holder's sequence number stops writes even if the lease comes back", async ({ disk, serve }) => {
    const a = await serve(disk);
    await a.release();
    const b = await serve(disk);
    await b.client.send(WRITE, 0, filled('B'), FUA);
    await b.release();
    // As a copy of the first acquire would, arriving very late.
    await a.calls.acquireLease(60);
    expect(await a.client.errorOf(WRITE, 0, filled('A'), FUA)).toBe(EIO);
    expect(await disk.bytes(0, 512)).toEqual(filled('B'));
  });
});
