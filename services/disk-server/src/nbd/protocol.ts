// The numbers of the Network Block Device protocol, as far as this server speaks it. All are big-endian.
import { PAGE_BYTES } from '../blob-calls.ts';

export const MAGIC = {
  greeting: 'NBDMAGIC',
  option: 'IHAVEOPT',
  optionReply: 0x3e889045565a9n,
  request: 0x25609513,
  reply: 0x67446698,
} as const;

export const HANDSHAKE_FLAG = { fixedNewstyle: 1, noZeroes: 2 } as const;
export const OPTION = { exportName: 1, abort: 2, info: 6, go: 7 } as const;
export const OPTION_REPLY = { ack: 1, info: 3, unsupported: 2 ** 31 + 1, invalid: 2 ** 31 + 3 } as const;
export const INFO = { export: 0, blockSize: 3 } as const;

const CAN = { hasFlags: 1, flush: 4, forceUnitAccess: 8, trim: 32, writeZeroes: 64 };
export const TRANSMISSION_FLAGS: number = Object.values(CAN).reduce((all, flag) => all | flag);

export const COMMAND = { read: 0, write: 1, disconnect: 2, flush: 3, trim: 4, writeZeroes: 6 } as const;
export const FORCE_UNIT_ACCESS = 1;
export const ERROR = { none: 0, io: 5, invalid: 22, noSpace: 28 } as const;

export const BLOCK_SIZE = { minimum: PAGE_BYTES, preferred: 4096, maximum: 32 * 2 ** 20 } as const;
export const REQUEST_BYTES = 28;

export interface Request {
  flags: number;
  command: number;
  cookie: bigint;
  offset: number;
  length: number;
}

export function parseRequest(header: Buffer): Request {
  if (header.readUInt32BE(0) !== MAGIC.request) throw new Error('the NBD client sent something other than a request');
  return {
    flags: header.readUInt16BE(4),
    command: header.readUInt16BE(6),
    cookie: header.readBigUInt64BE(8),
    offset: Number(header.readBigUInt64BE(16)),
    length: header.readUInt32BE(24),
  };
}

export function reply({ cookie }: Request, error: number): Buffer {
  const header = Buffer.allocUnsafe(16);
  header.writeUInt32BE(MAGIC.reply, 0);
  header.writeUInt32BE(error, 4);
  header.writeBigUInt64BE(cookie, 8);
  return header;
}

/** The error for a request that is invalid or out of range; `ERROR.none` if it can be attempted. */
export function errorFor({ command, offset, length }: Request, sizeBytes: number): number {
  if (command === COMMAND.flush) return ERROR.none;
  const carriesData = command === COMMAND.read || command === COMMAND.write;
  if (!carriesData && command !== COMMAND.trim && command !== COMMAND.writeZeroes) return ERROR.invalid;
  if (offset % BLOCK_SIZE.minimum !== 0 || length % BLOCK_SIZE.minimum !== 0) return ERROR.invalid;
  if (carriesData && length > BLOCK_SIZE.maximum) return ERROR.invalid;
  if (offset + length <= sizeBytes) return ERROR.none;
  return command === COMMAND.write || command === COMMAND.writeZeroes ? ERROR.noSpace : ERROR.invalid;
}
