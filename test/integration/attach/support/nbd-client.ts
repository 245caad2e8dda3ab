import { once } from 'node:events';

// Written out here, and not taken from the server, so that the two can disagree.
export const [READ, WRITE, DISCONNECT, FLUSH, TRIM, WRITE_ZEROES] = [0, 1, 2, 3, 4, 6];
export const [EIO, EINVAL, ENOSPC] = [5, 22, 28];
export const FUA = 1;

export function u32(...values) {
  const bytes = Buffer.alloc(4 * values.length);
  values.forEach((value, index) => bytes.writeUInt32BE(value, 4 * index));
  return bytes;
}

export class NbdClient {
  #waiting = new Map();
  #cookie = 0n;

  constructor(socket) {
    this.socket = socket.on('error', () => undefined);
  }

  async receive(length) {
    const parts = [];
    for (let missing = length; missing > 0;) {
      const part = this.socket.read(Math.min(missing, this.socket.readableLength || 1));
      if (part) missing -= parts[parts.push(part) - 1].length;
      else if (this.socket.readableEnded || this.socket.destroyed) throw new Error('the server has gone');
      else await once(this.socket, 'readable');
    }
    return Buffer.concat(parts);
  }

  async greet(flags = 3) {
    const greeting = await this.receive(18);
    this.socket.write(u32(flags));
    return greeting;
  }

  sendOption(option, data = Buffer.alloc(0)) {
    this.socket.write(Buffer.concat([Buffer.from('IHAVEOPT'), u32(option, data.length), data]));
  }

  /** The replies up to the last, as `[type, data in hex]`. */
  async option(option, data) {
    this.sendOption(option, data);
    const replies = [];
    do {
      const header = await this.receive(20);
      replies.push([header.readUInt32BE(12), (await this.receive(header.readUInt32BE(16))).toString('hex')]);
    } while (replies.at(-1)[0] === 3);
    return replies;
  }

  async open() {
    await this.greet();
    await this.option(7, Buffer.alloc(6));
    return this.listen();
  }

  listen() {
    this.#takeReplies().catch((error) => this.#waiting.forEach(({ reject }) => reject(error)));
    return this;
  }

  /** Gives `{ error, data }`. */
  send(command, offset = 0, lengthOrData = 0, flags = 0) {
    const data = Buffer.isBuffer(lengthOrData) ? lengthOrData : undefined;
    const length = data?.length ?? lengthOrData;
    const header = Buffer.alloc(28);
    header.writeUInt32BE(0x25609513, 0);
    header.writeUInt16BE(flags, 4);
    header.writeUInt16BE(command, 6);
    header.writeBigUInt64BE(++this.#cookie, 8);
    header.writeBigUInt64BE(BigInt(offset), 16);
    header.writeUInt32BE(length, 24);
    this.socket.write(data ? Buffer.concat([header, data]) : header);
    if (command === DISCONNECT) return undefined;
    return new Promise((resolve, reject) => this.#waiting.set(this.#cookie, { resolve, reject, command, length }));
  }

  async errorOf(...request) {
    return (await this.send(...request)).error;
  }

  async read(offset, length) {
    const { error, data } = await this.send(READ, offset, length);
    if (error) throw new Error(`the read failed with ${error}`);
    return data;
  }

  async #takeReplies() {
    for (;;) {
      const header = await this.receive(16);
      if (header.readUInt32BE(0) !== 0x67446698) throw new Error('not a reply');
      const [error, cookie] = [header.readUInt32BE(4), header.readBigUInt64BE(8)];
      const { resolve, command, length } = this.#waiting.get(cookie);
      const data = command === READ && error === 0 ? await this.receive(length) : undefined;
      this.#waiting.delete(cookie);
      resolve({ error, data });
    }
  }
}
