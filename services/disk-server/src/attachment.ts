import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, withTimeout } from '@podtender/async';
import { diskName, Refusal, type VolumeStatus } from '@podtender/node-disks';
import type { Logger } from '@podtender/runtime/local';
import type { BlobCalls } from './blob-calls.ts';
import type { BufferPool } from './buffers.ts';
import type { Settings } from './config.ts';
import { Device } from './device.ts';
import { Fence } from './fence.ts';
import { growUnderLease } from './growth.ts';
import { IoQueue } from './io-queue.ts';
import { Journal } from './journal.ts';
import type { Taken } from './lease.ts';
import type { Export } from './nbd/connection.ts';
import { listen } from './nbd/listener.ts';
import { ReadAhead } from './read-ahead.ts';

export interface Dependencies {
  settings: Settings;
  log: Logger;
  pool: BufferPool;
  /** Where each attachment has a folder and a socket, under the name of its session. */
  dir: string;
}

/** The size that NBD clients are told: the largest page blob. The loop device limits I/O to the disk's real size. */
const ANNOUNCED_BYTES = 8 * 2 ** 40;
const LOG_RETRIES_EVERY_MS = 10_000;
const LOOK_AT_DEVICE_MS = 1000;

/** One disk that this node holds: its lease, its queue and journal, and the block device over them. */
export class Attachment {
  readonly name: string;
  readonly queue: IoQueue;
  retries = 0;
  readonly #fence: Fence;
  readonly #pages: ReadAhead;
  readonly #device: Device;
  readonly #export: Export;
  #stopListening: (() => void) | undefined;
  #watch: NodeJS.Timeout | undefined;
  #deviceEnded: string | undefined;
  #cannotListen: string | undefined;
  #loggedAt = -Infinity;

  /** `taken` is given for a new attachment. Without it, this resumes the session that an earlier server left. */
  constructor(
    readonly calls: BlobCalls,
    readonly session: string,
    private readonly around: Dependencies,
    private readonly taken?: Taken,
  ) {
    const { settings, log, pool } = around;
    const { uri } = calls.access;
    const dir = join(around.dir, session);
    mkdirSync(dir, { recursive: true });
    this.name = diskName(uri);
    this.#device = new Device(dir);
    const sizeBytes = taken?.sizeBytes ?? this.#device.sizeBytes;
    this.#fence = new Fence(calls, {
      ...taken,
      leaseMs: settings.leaseSeconds * 1000,
      stallTimeoutMs: settings.stallTimeout,
      onRetry: (reason) => this.#noteRetry(reason),
      onFailure: (reason) => {
        log.error({ uri }, `the volume has failed: ${reason}`);
        // Cut the device off, or the next server would serve it again under a file system that has seen I/O errors.
        this.#device.sever();
      },
    });
    this.#pages = new ReadAhead(this.#fence, sizeBytes, pool);
    const queue = (this.queue = new IoQueue(this.#pages, settings.parallelRequests));
    const bufferBytes = settings.bufferMib * 2 ** 20;
    const onBroken = (reason: string): void => this.#fence.fail(reason);
    try {
      const journal = new Journal(join(dir, 'journal'), { queue, limitBytes: 2 * bufferBytes, onBroken });
      this.#export = {
        announcedBytes: ANNOUNCED_BYTES,
        sizeBytes,
        measure: () => this.#measure(),
        queue,
        journal,
        pool,
        bufferBytes,
      };
    } catch (error) {
      this.#fence.close();
      this.#device.holder.disconnect();
      throw error;
    }
  }

  get status(): VolumeStatus {
    const { session, calls } = this;
    const { failed = this.#deviceEnded, stalled = this.#cannotListen } = this.#fence;
    return {
      uri: calls.access.uri,
      session,
      device: this.#device.path,
      sizeBytes: this.#export.sizeBytes,
      failed,
      stalled,
    };
  }

  async open(): Promise<void> {
    const { settings } = this.around;
    const device = this.#device;
    await (this.taken ? this.#listen() : this.#listenAgain());
    if (this.taken) await device.create(this.name, this.taken.sizeBytes, { inHolderPod: settings.useHolderPod });
    device.holder.tell(`patience ${Math.ceil(settings.stallTimeout / 1000)}`);
    this.#watch = setInterval(() => this.#lookAtDevice(), LOOK_AT_DEVICE_MS);
    this.#lookAtDevice();
  }

  async grow(wantedBytes: number): Promise<void> {
    const { attachTimeout } = this.around.settings;
    const sizeBytes = await this.queue.whilePaused(() =>
      growUnderLease(this.calls, this.#fence, wantedBytes, attachTimeout),
    );
    await this.#device.resize(sizeBytes, attachTimeout);
    this.#measure();
  }

  /** Removes the device and waits for its last writes. Throws if either times out, and can then be called again. */
  async close(): Promise<void> {
    const { attachTimeout } = this.around.settings;
    const hasFailed = (): boolean => this.#fence.failed !== undefined;
    clearInterval(this.#watch);
    try {
      if (!hasFailed()) await this.#device.close(attachTimeout);
      if (!hasFailed()) await withTimeout(this.queue.flush(), attachTimeout, 'writing its last data');
    } catch (error) {
      const cause = this.#fence.stalled ?? 'something on this node may still have it mounted or open';
      const message = `cannot detach ${this.status.uri} yet: ${messageOf(error)}; ${cause}`;
      if (!hasFailed()) throw new Refusal('UNAVAILABLE', message);
    }
    await this.remove();
  }

  /** Removes the device by force, even if it is in use, along with its files on the node. */
  async remove(): Promise<void> {
    this.#stop();
    await this.#device.remove(this.around.settings.attachTimeout);
  }

  /** Flushes for up to `timeoutMs`, then leaves the device, the lease and any unwritten data to the next server. */
  async handOver(timeoutMs: number): Promise<void> {
    clearInterval(this.#watch);
    this.#device.holder.disconnect();
    this.#stopListening?.();
    await withTimeout(this.queue.flush(), timeoutMs, 'writing its last data').catch(() => undefined);
    this.#stop();
  }

  /** Rereads the device's size, which may have grown in the background, perhaps on an earlier server's order. */
  #measure(): number {
    const { sizeBytes } = this.#device;
    if (sizeBytes > this.#export.sizeBytes) this.#pages.growTo((this.#export.sizeBytes = sizeBytes));
    return this.#export.sizeBytes;
  }

  async #listen(): Promise<void> {
    const onError = (error: unknown): void => this.#fence.fail(messageOf(error));
    this.#stopListening = await listen(join(this.around.dir, `${this.session}.sock`), this.#export, onError);
  }

  /** Listens, but on failure (say, a full node disk) only marks the volume stalled, so that one in use is not lost. */
  async #listenAgain(): Promise<void> {
    this.#cannotListen = await this.#listen().then(
      () => undefined,
      (error: unknown) => `the disk-server cannot make its socket: ${messageOf(error)}`,
    );
  }

  #stop(): void {
    clearInterval(this.#watch);
    this.#stopListening?.();
    this.#export.journal.close();
    this.#fence.close();
  }

  /** Fails the volume if its device has ended. Flushes first, since the cause may be an ordinary unmount. */
  #lookAtDevice(): void {
    if (this.#cannotListen !== undefined) void this.#listenAgain();
    if (this.#device.works) return;
    clearInterval(this.#watch);
    // An earlier server was detaching it, and the attacher will ask again.
    if (this.#device.holder.read('closed')) return void (this.#deviceEnded = 'it is being detached');
    const reason = (this.#deviceEnded = this.#device.holder.stderrTail);
    const fail = (): void => this.#fence.fail(reason);
    this.queue.flush().then(fail, fail);
  }

  #noteRetry(reason: string): void {
    this.retries++;
    if (performance.now() - this.#loggedAt < LOG_RETRIES_EVERY_MS) return;
    this.#loggedAt = performance.now();
    this.around.log.warn({ uri: this.status.uri }, `trying again: ${reason}`);
  }
}
