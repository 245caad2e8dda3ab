import { Socket } from 'node:net';

const SCRATCH_BYTES = 16 * 1024;
const MAX_EARLY_CHUNKS = 8;

export class ConnectionClosed extends Error {}

interface Want {
  target: Buffer;
  filled: number;
  settle(error?: Error): void;
}

/**
 * The server's end of a connection, from which exact amounts are read. Most of a large write goes from the kernel
 * straight into its buffer, and the client is held back while nothing is being read.
 */
export class Link {
  readonly socket: Socket;
  readonly #scratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES);
  /** What has arrived before it was asked for. */
  readonly #early: Buffer[] = [];
  #want: Want | undefined;

  /** Takes over a connection that was accepted with `pauseOnConnect`. */
  constructor(accepted: Socket) {
    const onread = { buffer: () => this.#nextBuffer(), callback: this.#received.bind(this) };
    // Node.js reads into a caller's buffers only on a socket that was made with `onread`, which a server's are not.
    const handle: unknown = Reflect.get(accepted, '_handle');
    const options = { handle, onread, allowHalfOpen: false };
    Reflect.set(accepted, '_handle', null);
    accepted.destroy();
    this.socket = new Socket(options)
      .on('error', () => undefined)
      .on('close', () => this.#want?.settle(new ConnectionClosed('the NBD client has gone')));
  }

  async read(length: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafe(length);
    await this.fill(buffer);
    return buffer;
  }

  async skip(length: number): Promise<void> {
    for (let left = length; left > 0; left -= SCRATCH_BYTES) await this.read(Math.min(left, SCRATCH_BYTES));
  }

  fill(target: Buffer): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#want = { target, filled: 0, settle: (error) => (error ? reject(error) : resolve()) };
      this.#advance(0);
      for (const chunk of this.#early.splice(0)) this.#take(chunk);
      if (this.#want && this.socket.destroyed) reject(new ConnectionClosed('the NBD client has gone'));
      if (this.#early.length < MAX_EARLY_CHUNKS) this.socket.resume();
    });
  }

  #nextBuffer(): Buffer {
    const rest = this.#want?.target.subarray(this.#want.filled);
    return rest && rest.length >= SCRATCH_BYTES ? rest : this.#scratch;
  }

  #received(length: number, into: Uint8Array): boolean {
    if (into === this.#scratch) this.#take(Buffer.from(this.#scratch.subarray(0, length)));
    else this.#advance(length);
    return this.#early.length < MAX_EARLY_CHUNKS;
  }

  #take(chunk: Buffer): void {
    const used = this.#want ? chunk.copy(this.#want.target, this.#want.filled) : 0;
    this.#advance(used);
    if (used < chunk.length) this.#early.push(chunk.subarray(used));
  }

  #advance(length: number): void {
    const want = this.#want;
    if (!want || (want.filled += length) < want.target.length) return;
    this.#want = undefined;
    want.settle();
  }
}
