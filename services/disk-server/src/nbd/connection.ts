import { capacityFor, type BufferPool } from '../buffers.ts';
import type { IoQueue } from '../io-queue.ts';
import type { Journal } from '../journal.ts';
import { handshake } from './handshake.ts';
import { ConnectionClosed, type Link } from './link.ts';
import {
  COMMAND,
  ERROR,
  errorFor,
  FORCE_UNIT_ACCESS,
  parseRequest,
  reply,
  REQUEST_BYTES,
  type Request,
} from './protocol.ts';

export interface Export {
  /** The size that the client is told. NBD cannot change it later, so it leaves room to grow. */
  announcedBytes: number;
  sizeBytes: number;
  /** Rereads the disk's size, for a request that goes beyond `sizeBytes`. */
  measure(): number;
  queue: IoQueue;
  journal: Journal;
  pool: BufferPool;
  /** The most buffer memory that requests in flight may hold. A larger request is accepted only when it is alone. */
  bufferBytes: number;
}

const MAX_IN_HAND = 256;

class Transmission {
  #inFlight = 0;
  #heldBytes = 0;
  #wake: (() => void) | undefined;

  constructor(
    private readonly link: Link,
    private readonly disk: Export,
  ) {}

  async run(): Promise<void> {
    for (;;) {
      const request = parseRequest(await this.link.read(REQUEST_BYTES));
      if (request.command === COMMAND.disconnect) return this.#until(() => this.#inFlight === 0);
      const error = errorFor(request, this.disk.sizeBytes) && errorFor(request, this.disk.measure());
      if (error === ERROR.none) {
        await this.#take(request);
        continue;
      }
      if (request.command === COMMAND.write) await this.link.skip(request.length);
      await this.#answer(request, error);
    }
  }

  /** Returns once the request is in the queue, so that requests enter it in the order in which they came. */
  async #take(request: Request): Promise<void> {
    const { command, length } = request;
    const { pool, bufferBytes } = this.disk;
    const carriesData = command === COMMAND.read || command === COMMAND.write;
    const cost = carriesData ? capacityFor(length) : 0;
    await this.#until(
      () => this.#inFlight === 0 || (this.#inFlight < MAX_IN_HAND && this.#heldBytes + cost <= bufferBytes),
    );
    const data = carriesData ? pool.take(length) : undefined;
    if (data && command === COMMAND.write) await this.link.fill(data);
    // Drop the request: the client resends it on its next connection, where this copy could overwrite later writes.
    if (this.link.socket.destroyed) throw new ConnectionClosed('the NBD client has gone');
    this.#inFlight++;
    this.#heldBytes += cost;
    void this.#perform(request, data).finally(() => {
      if (data) pool.giveBack(data);
      this.#inFlight--;
      this.#heldBytes -= cost;
      this.#wake?.();
    });
  }

  async #perform(request: Request, data: Buffer | undefined): Promise<void> {
    const { command, flags, offset, length } = request;
    const { queue, journal } = this.disk;
    if (!data)
      return this.#answerAfter(request, command === COMMAND.flush ? queue.flush() : queue.clear(offset, length));
    if (command === COMMAND.read) return this.#answerAfter(request, queue.read(offset, data), data);
    const urgent = (flags & FORCE_UNIT_ACCESS) !== 0 || !queue.sound;
    const written = urgent ? undefined : journal.take(offset, data);
    if (!written) return this.#answerAfter(request, queue.write(offset, data, { urgent: true }));
    // Like a disk with a write cache: the write is on its way, and the next flush tells whether it arrived.
    await Promise.allSettled([this.#answer(request, ERROR.none), written]);
  }

  #answerAfter(request: Request, work: Promise<void>, data?: Buffer): Promise<void> {
    return work.then(
      () => this.#answer(request, ERROR.none, data),
      () => this.#answer(request, ERROR.io),
    );
  }

  /** Resolves when the socket is done with `data`, sent or not. */
  #answer(request: Request, error: number, data?: Buffer): Promise<void> {
    const { socket } = this.link;
    return new Promise((resolve) => {
      socket.cork();
      if (data) socket.write(reply(request, error));
      socket.write(data ?? reply(request, error), () => resolve());
      process.nextTick(() => socket.uncork());
    });
  }

  async #until(holds: () => boolean): Promise<void> {
    while (!holds()) await new Promise<void>((resolve) => (this.#wake = resolve));
  }
}

/** Serves one client until it leaves, and rejects if it breaks the protocol. Writes may still be in the queue then. */
export async function serveConnection(link: Link, disk: Export): Promise<void> {
  try {
    if (await handshake(link, disk.announcedBytes)) await new Transmission(link, disk).run();
  } catch (error) {
    if (!(error instanceof ConnectionClosed)) throw error;
  } finally {
    link.socket.destroySoon();
  }
}
