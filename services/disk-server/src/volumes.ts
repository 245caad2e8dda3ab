import { randomBytes, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '@podtender/async';
import { Records, Refusal, type Attached, type AttachRequest, type VolumeStatus } from '@podtender/node-disks';
import * as z from 'zod';
import { Attachment, type Dependencies } from './attachment.ts';
import { BlobCalls } from './blob-calls.ts';
import { checkMachine, Device } from './device.ts';
import { noteReceived } from './garbage.ts';
import { markFormatted, releaseDisk, removeNodeName, takeDisk } from './lease.ts';

const leaseSchema = z.object({
  uri: z.string(),
  leaseId: z.string(),
  sasToken: z.string(),
  /** Present once the disk has a device. The device and its journal do not survive a reboot, hence `bootId`. */
  attached: z.object({ session: z.string(), bootId: z.string() }).optional(),
});
type Lease = z.infer<typeof leaseSchema>;

/** How long a handover waits for writes. Short, since I/O is paused meanwhile and the journal keeps the rest. */
const LAST_WRITES_MS = 2000;
const SESSION_FILE = /^([0-9a-f]{8})(\.sock)?$/;

const bootId = (): string => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();

/** The disks that this node holds. Each lease is saved to a file before it is acquired, and until it is released. */
export class Volumes {
  #stopping = false;
  readonly #attachments = new Map<string, Attachment>();
  readonly #locks = new Map<string, Promise<unknown>>();
  readonly #leases: Records<Lease>;

  constructor(private readonly around: Dependencies) {
    this.#leases = new Records(around.dir, leaseSchema, (message) => around.log.warn(message));
  }

  get all(): Attachment[] {
    return [...this.#attachments.values()];
  }

  /** Resumes the disks that an earlier server left attached, and cleans up those that it left half attached. */
  async resume(): Promise<void> {
    const { dir, log, settings } = this.around;
    for (const lease of this.#leases.all) {
      const { uri, attached } = lease;
      const calls = this.#callsFor(lease);
      try {
        if (attached?.bootId !== bootId()) throw new Error('it has no device');
        await this.#open(new Attachment(calls, attached.session, this.around));
        log.info({ uri }, 'resumed');
      } catch (error) {
        log.warn({ uri }, `freeing a disk that the last disk-server held: ${messageOf(error)}`);
        void this.#withLock(uri, () => this.#release(calls, { tidy: true }));
      }
    }
    for (const left of new Set(readdirSync(dir).flatMap((name) => SESSION_FILE.exec(name)?.[1] ?? []))) {
      if (!this.all.some(({ session }) => session === left))
        await new Device(join(dir, left)).remove(settings.attachTimeout);
    }
  }

  attach({ uri, sasToken, node, intent }: AttachRequest): Promise<Attached> {
    const { settings, log } = this.around;
    return this.#step(uri, async () => {
      if (this.#attachments.has(uri)) throw new Refusal('ALREADY_EXISTS', `${uri} is already attached`);
      checkMachine();
      const lease = { uri, sasToken, leaseId: randomUUID() };
      const calls = this.#callsFor(lease);
      this.#leases.save(lease);
      try {
        const { leaseSeconds, attachTimeout } = settings;
        const taken = await takeDisk(calls, { node, intent, leaseSeconds, timeoutMs: attachTimeout });
        const session = randomBytes(4).toString('hex');
        const attachment = new Attachment(calls, session, this.around, taken);
        await this.#open(attachment, () => this.#leases.save({ ...lease, attached: { session, bootId: bootId() } }));
        log.info({ uri, device: attachment.status.device }, 'attached');
        return { ...attachment.status, mustFormat: taken.mustFormat, claim: taken.claim };
      } catch (error) {
        await this.#release(calls, { tidy: false });
        throw error;
      }
    });
  }

  grow(uri: string, sizeBytes: number): Promise<VolumeStatus> {
    return this.#step(uri, async () => {
      const attachment = this.#get(uri);
      await attachment.grow(sizeBytes);
      return attachment.status;
    });
  }

  formatted(uri: string): Promise<void> {
    return this.#step(uri, async () => {
      const { queue, calls } = this.#get(uri);
      await queue.flush();
      await markFormatted(calls, this.around.settings.attachTimeout);
    });
  }

  authorize(uri: string, sasToken: string): void {
    const { access } = this.#get(uri).calls;
    if (access.sasToken === sasToken) return;
    access.sasToken = sasToken;
    this.#leases.save({ ...this.#leases.get(uri), uri, sasToken, leaseId: access.leaseId });
    this.around.log.info({ uri }, 'took a new SAS');
  }

  detach(uri: string): Promise<void> {
    return this.#step(uri, async () => {
      const attachment = this.#attachments.get(uri);
      if (!attachment) return;
      await attachment.close();
      this.#attachments.delete(uri);
      await this.#release(attachment.calls, { tidy: true });
      this.around.log.info({ uri }, 'detached');
    });
  }

  /** Refuses further steps, lets those in flight end, and leaves every disk to the next server. */
  async handOver(): Promise<void> {
    this.#stopping = true;
    await Promise.all(this.#locks.values());
    await Promise.all(this.all.map((attachment) => attachment.handOver(LAST_WRITES_MS)));
  }

  async #open(attachment: Attachment, record?: () => void): Promise<void> {
    try {
      await attachment.open();
      record?.();
    } catch (error) {
      await attachment.remove();
      throw error;
    }
    this.#attachments.set(attachment.status.uri, attachment);
  }

  #step<T>(uri: string, step: () => Promise<T>): Promise<T> {
    if (this.#stopping) throw new Refusal('UNAVAILABLE', "this node's disk-server is stopping");
    return this.#withLock(uri, step);
  }

  /** `tidy` also takes this node's name off the blob, if it can. */
  async #release(calls: BlobCalls, { tidy }: { tidy: boolean }): Promise<void> {
    const { settings, log } = this.around;
    const { uri } = calls.access;
    if (tidy) await removeNodeName(calls).catch(() => undefined);
    await releaseDisk(calls, settings.attachTimeout / 4).catch((error: unknown) =>
      log.warn({ uri }, `the lease, if it is held, is left to run out: ${messageOf(error)}`),
    );
    this.#leases.remove(uri);
  }

  #callsFor(lease: Lease): BlobCalls {
    return new BlobCalls({ ...lease, timeoutMs: this.around.settings.blobTimeout, onReceived: noteReceived });
  }

  #get(uri: string): Attachment {
    const attachment = this.#attachments.get(uri);
    if (attachment) return attachment;
    throw new Refusal('NOT_FOUND', `${uri} is not attached to this node`);
  }

  /** One step at a time for each disk. The attacher asks for one at a time too, so few ever wait. */
  #withLock<T>(uri: string, step: () => Promise<T>): Promise<T> {
    const result = (this.#locks.get(uri) ?? Promise.resolve()).then(step);
    const turn: Promise<unknown> = result
      .catch(() => undefined)
      .then(() => this.#locks.get(uri) === turn && this.#locks.delete(uri));
    this.#locks.set(uri, turn);
    return result;
  }
}
