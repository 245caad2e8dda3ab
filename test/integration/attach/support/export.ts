// The disk-server's data path in this process, with an NBD client in place of nbdfuse. It needs no root.
import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BlobCalls } from '../../../../services/disk-server/src/blob-calls.ts';
import { BufferPool } from '../../../../services/disk-server/src/buffers.ts';
import { Fence } from '../../../../services/disk-server/src/fence.ts';
import { IoQueue } from '../../../../services/disk-server/src/io-queue.ts';
import { releaseDisk, takeDisk } from '../../../../services/disk-server/src/lease.ts';
import { serveConnection } from '../../../../services/disk-server/src/nbd/connection.ts';
import { Link } from '../../../../services/disk-server/src/nbd/link.ts';
import { ReadAhead } from '../../../../services/disk-server/src/read-ahead.ts';
import { MIB } from './blobs.ts';
import { NbdClient } from './nbd-client.ts';

export async function exportDisk({ uri, sasToken }, options = {}) {
  const { timeoutMs = 30_000, stallTimeoutMs = 120_000, leaseSeconds = 60, bufferBytes = 16 * MIB } = options;
  const calls = new BlobCalls({ uri, sasToken, leaseId: randomUUID(), timeoutMs });
  const taken = await takeDisk(calls, { node: 'a', intent: 'raw', leaseSeconds, timeoutMs: 60_000 });
  const quiet = { onRetry() {}, onFailure() {} };
  const fence = new Fence(calls, { ...taken, ...quiet, leaseMs: leaseSeconds * 1000, stallTimeoutMs });
  const pool = new BufferPool();
  const disk = { ...taken, queue: new IoQueue(new ReadAhead(fence, taken.sizeBytes, pool), 16), pool, bufferBytes };
  const clients = [];
  /** A client that has not yet shaken hands. Its `served` gives the error, if any, with which the server ends. */
  const connect = async () => {
    const { link, clientEnd } = await Link.pair(join(tmpdir(), `podtender-${randomUUID()}.sock`));
    const served = serveConnection(link, disk).catch((error) => error);
    return clients[clients.push(Object.assign(new NbdClient(clientEnd), { served })) - 1];
  };
  return {
    client: await (await connect()).open(),
    connect,
    calls,
    fence,
    release: () => releaseDisk(calls, 60_000),
    close() {
      fence.close();
      for (const { socket } of clients) socket.destroy();
    },
  };
}
