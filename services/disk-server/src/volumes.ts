import { randomUUID } from 'node:crypto';
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '@podtender/async';
import { METADATA } from '@podtender/disks/blob';
import { Records, Refusal, type Attached, type AttachRequest } from '@podtender/node-disks';
import * as z from 'zod';
import { Attachment, SESSION_FILE, type Surroundings } from './attachment.ts';
import { BlobCalls } from './blob-calls.ts';
import { checkMachine, removeWorkDir } from './device.ts';
import { noteReceived } from './garbage.ts';
import { changeMetadata, markFormatted, releaseDisk, takeDisk } from './lease.ts';

const leaseSchema = z.object({ uri: z.string(), leaseId: z.string(), sasToken: z.string() });
type Lease = z.infer<typeof leaseSchema>;

/** The disks that this node holds. Each lease is on file from before it is asked for until it is given back. */
export class Volumes {
  /** Refuses further disks. */
  stopping = false;
  readonly #attachments = new Map<string, Attachment>();
  readonly #locks = new Map<string, Promise<unknown>>();
  readonly #leases: Records<Lease>;

  constructor(private readonly around: Surroundings) {
    this.#leases = new Records(around.dir, leaseSchema, (message) => around.log.warn(message));
  }

  get all(): Attachment[] {
    return [...this.#attachments.values()];
  }

  /** The devices of an earlier process died with it, so their disks can be freed before the leases run out. */
  async clearUp(): Promise<void> {
    const { dir, log } = this.around;
    for (const name of readdirSync(dir).filter((each) => SESSION_FILE.test(each))) {
      if (name.endsWith('.sock')) rmSync(join(dir, name));
      else await removeWorkDir(join(dir, name));
    }
    for (const lease of this.#leases.all) {
      log.warn({ uri: lease.uri }, 'the last disk-server ended with this disk attached; its pods must be deleted');
      void this.#withLock(lease.uri, () => this.#release(this.#callsFor(lease), { tidy: true }));
    }
  }

  attach({ uri, sasToken, node, intent }: AttachRequest): Promise<Attached> {
    const { settings, log } = this.around;
    return this.#withLock(uri, async () => {
      if (this.stopping) throw new Refusal('UNAVAILABLE', "this node's disk-server is stopping");
      if (this.#attachments.has(uri)) throw new Refusal('ALREADY_EXISTS', `${uri} is already attached`);
      checkMachine();
      const lease = { uri, sasToken, leaseId: randomUUID() };
      const calls = this.#callsFor(lease);
      this.#leases.save(lease);
      try {
        const { leaseSeconds, attachTimeout } = settings;
        const taken = await takeDisk(calls, { node, intent, leaseSeconds, timeoutMs: attachTimeout });
        const attachment = new Attachment(calls, taken, this.around);
        await attachment.open();
        this.#attachments.set(uri, attachment);
        log.info({ uri, device: attachment.status.device }, 'attached');
        return { ...attachment.status, mustFormat: taken.mustFormat, claim: taken.claim };
      } catch (error) {
        await this.#release(calls, { tidy: false });
        throw error;
      }
    });
  }

  formatted(uri: string): Promise<void> {
    return this.#withLock(uri, async () => {
      const { queue, calls } = this.#get(uri);
      await queue.flush();
      await markFormatted(calls, this.around.settings.attachTimeout);
    });
  }

  authorize(uri: string, sasToken: string): void {
    const { access } = this.#get(uri).calls;
    if (access.sasToken === sasToken) return;
    access.sasToken = sasToken;
    this.#leases.save({ uri, sasToken, leaseId: access.leaseId });
    this.around.log.info({ uri }, 'took a new SAS');
  }

  detach(uri: string): Promise<void> {
    return this.#remove(uri, (attachment) => attachment.close());
  }

  /** Gives up every disk, in use or not. */
  async abandonAll(timeoutMs: number): Promise<void> {
    const uris = this.#leases.all.map(({ uri }) => uri);
    await Promise.all(uris.map((uri) => this.#remove(uri, (attachment) => attachment.abandon(timeoutMs))));
  }

  #remove(uri: string, end: (attachment: Attachment) => Promise<void>): Promise<void> {
    return this.#withLock(uri, async () => {
      const attachment = this.#attachments.get(uri);
      if (!attachment) return;
      await end(attachment);
      this.#attachments.delete(uri);
      await this.#release(attachment.calls, { tidy: true });
      this.around.log.info({ uri }, 'detached');
    });
  }

  /** `tidy` also takes this node's name off the blob, if it can. */
  async #release(calls: BlobCalls, { tidy }: { tidy: boolean }): Promise<void> {
    const { settings, log } = this.around;
    const { uri } = calls.access;
    if (tidy) await changeMetadata(calls, { [METADATA.node]: undefined }).catch(() => undefined);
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
