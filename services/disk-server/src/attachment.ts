import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { messageOf, withTimeout } from '@podtender/async';
import { diskName, Refusal, type VolumeStatus } from '@podtender/node-disks';
import type { Logger } from '@podtender/runtime/local';
import type { BlobCalls } from './blob-calls.ts';
import type { BufferPool } from './buffers.ts';
import type { Settings } from './config.ts';
import { Device } from './device.ts';
import { Fence } from './fence.ts';
import { IoQueue } from './io-queue.ts';
import type { Taken } from './lease.ts';
import { serveConnection } from './nbd/connection.ts';
import { Link } from './nbd/link.ts';
import { ReadAhead } from './read-ahead.ts';

export interface Surroundings {
  settings: Settings;
  log: Logger;
  pool: BufferPool;
  /** Where sockets and mount points exist for a moment, each under the name of its session. */
  dir: string;
}

export const SESSION_FILE = /^[0-9a-f]{8}(\.sock)?$/;
const LOG_RETRIES_EVERY_MS = 10_000;

/** One disk that this node holds: its lease, its queue, and the block device over them. */
export class Attachment {
  readonly session = randomBytes(4).toString('hex');
  readonly name: string;
  readonly queue: IoQueue;
  retries = 0;
  readonly #fence: Fence;
  #device: Device | undefined;
  #closing = false;
  #loggedAt = -Infinity;

  constructor(
    readonly calls: BlobCalls,
    private readonly taken: Taken,
    private readonly around: Surroundings,
  ) {
    const { settings, log, pool } = around;
    const { uri } = calls.access;
    this.name = diskName(uri);
    this.#fence = new Fence(calls, {
      ...taken,
      leaseMs: settings.leaseSeconds * 1000,
      stallTimeoutMs: settings.stallTimeout,
      onRetry: (reason) => this.#noteRetry(reason),
      onFailure: (reason) => log.error({ uri }, `the volume has failed: ${reason}`),
    });
    this.queue = new IoQueue(new ReadAhead(this.#fence, taken.sizeBytes, pool), settings.parallelRequests);
  }

  get status(): VolumeStatus {
    const { session, calls, taken } = this;
    const { failed, stalled } = this.#fence;
    const device = this.#device?.path ?? '';
    return { uri: calls.access.uri, session, device, sizeBytes: taken.sizeBytes, failed, stalled };
  }

  async open(): Promise<void> {
    const { settings, pool, dir } = this.around;
    const disk = { ...this.taken, queue: this.queue, pool, bufferBytes: settings.bufferMib * 2 ** 20 };
    try {
      const { link, clientEnd } = await Link.pair(join(dir, `${this.session}.sock`));
      serveConnection(link, disk).then(
        () => this.#closing || this.#fence.fail('its nbdfuse process has ended'),
        (error: unknown) => this.#fence.fail(messageOf(error)),
      );
      this.#device = await Device.create(clientEnd, join(dir, this.session), this.name);
    } catch (error) {
      this.#fence.close();
      throw error;
    }
  }

  /** Removes the device and waits for its last writes. It refuses while either takes too long, and can be repeated. */
  async close(): Promise<void> {
    const { attachTimeout } = this.around.settings;
    const hasFailed = (): boolean => this.#fence.failed !== undefined;
    this.#closing = true;
    try {
      if (!hasFailed()) await this.#device?.close(attachTimeout);
      if (!hasFailed()) await withTimeout(this.queue.flush(), attachTimeout, 'writing its last data');
    } catch (error) {
      const cause = this.#fence.stalled ?? 'something on this node may still have it mounted or open';
      const message = `cannot detach ${this.status.uri} yet: ${messageOf(error)}; ${cause}`;
      if (!hasFailed()) throw new Refusal('UNAVAILABLE', message);
    }
    await this.abandon(attachTimeout);
  }

  /** Cuts the device off from whoever still uses it. Writes that were already answered get this long to land. */
  async abandon(timeoutMs: number): Promise<void> {
    this.#closing = true;
    const ending = Promise.resolve(this.#device?.sever(timeoutMs)).then(() => this.queue.flush());
    await withTimeout(ending, timeoutMs, 'writing its last data').catch((error: unknown) =>
      this.around.log.warn({ uri: this.status.uri }, `writes that were not flushed are lost: ${messageOf(error)}`),
    );
    this.#fence.close();
  }

  #noteRetry(reason: string): void {
    this.retries++;
    if (performance.now() - this.#loggedAt < LOG_RETRIES_EVERY_MS) return;
    this.#loggedAt = performance.now();
    this.around.log.warn({ uri: this.status.uri }, `trying again: ${reason}`);
  }
}
