// Azure's answers that Azurite never gives, as its REST reference has them.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { sleep } from '@podtender/async';
import { expect, vi } from 'vitest';
import { BlobCalls } from '../../../services/disk-server/src/blob-calls.ts';
import { removeNodeName, takeDisk } from '../../../services/disk-server/src/lease.ts';
import { MIB } from './support/blobs.ts';
import { test } from './support/fixtures.ts';
import { EIO, FUA, READ, WRITE } from './support/nbd-client.ts';

test('a conflict that may pass is waited out, and one that cannot fails the volume', async ({ disk, serve, proxy }) => {
  const { client } = await serve(disk);
  const conflicts = ['BlobModifiedWhileReading', 'SomethingNew'];
  proxy.fault = (call) => (conflicts.length > 0 ? call.refuse(409, conflicts.shift()) : undefined);
  expect([await client.errorOf(READ, 0, 512), conflicts]).toEqual([0, []]);
  conflicts.push('InvalidBlobType');
  expect(await client.errorOf(READ, 0, 512)).toBe(EIO);
});

test('on an account with versioning, a disk that stays on its node gets no new version', async ({ disk, proxy }) => {
  proxy.fault = async (call) => {
    const answer = await call.deliver();
    call.reply({ ...answer, headers: { ...answer.headers, 'x-ms-version-id': '2026-01-01T00:00:00.0000000Z' } });
  };
  for (let mounts = 0; mounts < 3; mounts++) {
    const calls = new BlobCalls({ ...disk, leaseId: randomUUID(), timeoutMs: 30_000 });
    await takeDisk(calls, { node: 'a', intent: 'raw', leaseSeconds: 60, timeoutMs: 30_000 });
    await removeNodeName(calls);
    await calls.releaseLease();
  }
  expect(proxy.of('metadata')).toHaveLength(1);
});

test('a node reaches its account through the proxy that its environment names', async ({
  azurite,
  disk,
  serve,
  onTestFinished,
}) => {
  const tunnels = [];
  const gateway = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(azurite.port, '127.0.0.1'), socket, () => undefined);
  });
  await once(gateway.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (gateway.close(), vi.unstubAllEnvs()));
  vi.stubEnv('HTTP_PROXY', `http://127.0.0.1:${gateway.address().port}`);
  // Loopback's usual names are exempt. This one is not, and only the proxy knows where its port leads.
  const { client } = await serve({ ...disk, uri: disk.uri.replace(/127\.0\.0\.1:\d+/, '0.0.0.0:1') });
  expect(await client.errorOf(WRITE, 0, Buffer.alloc(512, 'p'), FUA)).toBe(0);
  expect([await disk.bytes(0, 512), tunnels]).toEqual([Buffer.alloc(512, 'p'), ['0.0.0.0:1']]);
});

test('a slow transfer is not given up while it makes progress', async ({ disk, serve, proxy }) => {
  const { client, calls } = await serve(disk);
  calls.access.timeoutMs = 2000;
  const before = proxy.calls.length;
  proxy.fault = async (call) => {
    if (call.kind === 'write') return sleep(2500).then(call.pass);
    const { status, headers, body } = await call.deliver();
    call.response.writeHead(status, headers);
    for (let at = 0; at < body.length; at += 128)
      await sleep(350).then(() => call.response.write(body.subarray(at, at + 128)));
    call.response.end();
  };
  expect(
    await Promise.all([client.errorOf(READ, 0, 1024), client.errorOf(WRITE, MIB, Buffer.alloc(4 * MIB), FUA)]),
  ).toEqual([0, 0]);
  expect(proxy.calls).toHaveLength(before + 2);
});
