import type { Link } from './link.ts';
import { BLOCK_SIZE, HANDSHAKE_FLAG, INFO, MAGIC, OPTION, OPTION_REPLY, TRANSMISSION_FLAGS } from './protocol.ts';

/** Leaves room for an export name, which may have 4096 bytes. */
const MAX_OPTION_BYTES = 8192;

function unsigned(bytes: 2 | 4 | 8, value: number | bigint): Buffer {
  const buffer = Buffer.alloc(8);
  buffer.writeBigUInt64BE(BigInt(value));
  return buffer.subarray(8 - bytes);
}

function optionReply(option: number, type: number, ...fields: Buffer[]): Buffer {
  const data = Buffer.concat(fields);
  const header = [unsigned(8, MAGIC.optionReply), unsigned(4, option), unsigned(4, type), unsigned(4, data.length)];
  return Buffer.concat([...header, data]);
}

/** Whether `data` is a valid NBD_OPT_INFO or NBD_OPT_GO payload: a name, then a list of 16-bit requests. */
function isInfoRequest(data: Buffer): boolean {
  if (data.length < 6) return false;
  const countAt = 4 + data.readUInt32BE(0);
  return countAt + 2 <= data.length && countAt + 2 + 2 * data.readUInt16BE(countAt) === data.length;
}

/** Agrees on the one export, whatever name the client asks for. False when the client withdraws. */
export async function handshake(link: Link, sizeBytes: number): Promise<boolean> {
  const { socket } = link;
  const { fixedNewstyle, noZeroes } = HANDSHAKE_FLAG;
  const described = [unsigned(8, sizeBytes), unsigned(2, TRANSMISSION_FLAGS)];
  const blockSizes = [BLOCK_SIZE.minimum, BLOCK_SIZE.preferred, BLOCK_SIZE.maximum].map((size) => unsigned(4, size));
  socket.write(Buffer.concat([Buffer.from(MAGIC.greeting + MAGIC.option), unsigned(2, fixedNewstyle | noZeroes)]));
  const clientFlags = (await link.read(4)).readUInt32BE();
  if (clientFlags & ~(fixedNewstyle | noZeroes)) throw new Error('the NBD client set flags that are not known');
  for (;;) {
    const header = await link.read(16);
    const [option, length] = [header.readUInt32BE(8), header.readUInt32BE(12)];
    if (header.toString('latin1', 0, 8) !== MAGIC.option || length > MAX_OPTION_BYTES) {
      throw new Error('the NBD client sent something other than an option');
    }
    const data = await link.read(length);
    const answer = (type: number, ...fields: Buffer[]): void => void socket.write(optionReply(option, type, ...fields));
    if (option === OPTION.exportName) {
      socket.write(Buffer.concat([...described, Buffer.alloc(clientFlags & noZeroes ? 0 : 124)]));
      return true;
    } else if (option === OPTION.abort) {
      answer(OPTION_REPLY.ack);
      return false;
    } else if (option !== OPTION.info && option !== OPTION.go) {
      answer(OPTION_REPLY.unsupported);
    } else if (isInfoRequest(data)) {
      answer(OPTION_REPLY.info, unsigned(2, INFO.export), ...described);
      answer(OPTION_REPLY.info, unsigned(2, INFO.blockSize), ...blockSizes);
      answer(OPTION_REPLY.ack);
      if (option === OPTION.go) return true;
    } else {
      answer(OPTION_REPLY.invalid);
    }
  }
}
