// The disk-server's data path in this process, with an NBD client in place of the device. It needs no root.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect as dial } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BlobCalls } from '../../../../services/disk-server/src/blob-calls.ts';
import { BufferPool } from '../../../../services/disk-server/src/buffers.ts';
import { Fence } from '../../../../services/disk-server/src/fence.ts';
import { IoQueue } from '../../../../services/disk-server/src/io-queue.ts';
import { Journal } from '../../../../services/disk-server/src/journal.ts';
import { releaseDisk, takeDisk } from '../../../../services/disk-server/src/lease.ts';
import { listen } from '../../../../services/disk-server/src/nbd/listener.ts';
import { ReadAhead } from '../../../../services/disk-server/src/read-ahead.ts';
import { MIB } from './blobs.ts';
import { NbdClient } from './nbd-client.ts';

/** With `after`, an export that has crashed, it goes on from that one's lease and journal. */
export async function exportDisk({ uri, sasToken, sizeBytes }, options = {}) {
  const { timeoutMs = 30_000, stallTimeoutMs = 120_000, leaseSeconds = 60, bufferBytes = 16 * MIB, after } = options;
  const calls = new BlobCalls({ uri, sasToken, leaseId: after?.calls.access.leaseId ?? randomUUID(), timeoutMs });
  const taken = after ? {} : await takeDisk(calls, { node: 'a', intent: 'raw', leaseSeconds, timeoutMs: 60_000 });
  const quiet = { onRetry() {}, onFailure() {} };
  const fence = new Fence(calls, { ...taken, ...quiet, leaseMs: leaseSeconds * 1000, stallTimeoutMs });
  const pool = new BufferPool();
  const queue = new IoQueue(new ReadAhead(fence, sizeBytes, pool), 16);
  const socket = join(tmpdir(), `podtender-${randomUUID()}.sock`);
  const journalFile = options.journalFile ?? after?.journalFile ?? `${socket}.journal`;
  const onBroken = (reason) => fence.fail(reason);
  const journal = new Journal(journalFile, { queue, limitBytes: 2 * bufferBytes, onBroken });
  const errors = [];
  const disk = { sizeBytes, announcedBytes: sizeBytes, measure: () => sizeBytes, queue, journal, pool, bufferBytes };
  const stopListening = await listen(socket, disk, (error) => errors.push(error));
  /** A client that has not yet shaken hands. Its `served` gives the error, if any, with which the server ends. */
  const connect = async () => {
    const client = dial(socket);
    await once(client, 'connect');
    const closed = new Promise((resolve) => client.on('close', resolve));
    return Object.assign(new NbdClient(client), { served: () => (client.resume(), closed.then(() => errors.shift())) });
  };
  const crash = () => (stopListening(), journal.close(), fence.close());
  return {
    client: await (await connect()).open(),
    connect,
    calls,
    fence,
    journalFile,
    crash,
    release: () => releaseDisk(calls, 60_000),
    close: () => (crash(), rmSync(`${socket}.journal`, { force: true })),
  };
}
