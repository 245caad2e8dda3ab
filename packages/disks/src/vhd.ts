// A disk is a fixed VHD: the raw bytes, followed by this footer.
import { randomBytes } from 'node:crypto';

export const FOOTER_BYTES = 512;
export const GIB = 2 ** 30;
/** A page blob holds 8 TiB, footer included. */
export const MAX_DISK_GIB = 8191;

const COOKIE = 'conectix';
const SECTOR_BYTES = 512;
const FIXED = 2;
const EPOCH_MS = Date.UTC(2000, 0, 1);

/** Where each field begins. */
const AT = {
  features: 8,
  version: 12,
  dataOffset: 16,
  time: 24,
  creator: 28,
  creatorVersion: 32,
  host: 36,
  originalSize: 40,
  currentSize: 48,
  cylinders: 56,
  heads: 58,
  sectors: 59,
  type: 60,
  checksum: 64,
  id: 68,
} as const;

export interface Geometry {
  cylinders: number;
  heads: number;
  sectors: number;
}

export function geometryOf(sizeBytes: number): Geometry {
  const total = Math.min(Math.floor(sizeBytes / SECTOR_BYTES), 65_535 * 16 * 255);
  const shaped = (sectors: number, heads: number): Geometry => ({
    cylinders: Math.floor(total / sectors / heads),
    heads,
    sectors,
  });
  if (total >= 65_535 * 16 * 63) return shaped(255, 16);
  const heads = Math.max(4, Math.ceil(Math.floor(total / 17) / 1024));
  const small = heads <= 16 ? [shaped(17, heads), shaped(31, 16)] : [shaped(31, 16)];
  return small.find(({ cylinders }) => cylinders < 1024) ?? shaped(63, 16);
}

function checksumOf(footer: Buffer): number {
  const sum = (bytes: Buffer): number => bytes.reduce((total, byte) => total + byte, 0);
  return ~(sum(footer) - sum(footer.subarray(AT.checksum, AT.id))) >>> 0;
}

/** `sizeBytes` leaves the footer out. */
export function buildFooter(sizeBytes: number, { time = Date.now(), id = randomBytes(16) } = {}): Buffer {
  const footer = Buffer.alloc(FOOTER_BYTES);
  const { cylinders, heads, sectors } = geometryOf(sizeBytes);
  footer.write(COOKIE);
  footer.writeUInt32BE(2, AT.features);
  footer.writeUInt32BE(0x1_0000, AT.version);
  footer.fill(0xff, AT.dataOffset, AT.time);
  footer.writeUInt32BE(Math.max(0, Math.floor((time - EPOCH_MS) / 1000)), AT.time);
  // For most other creators, qemu takes the size from the geometry, which falls short of it.
  footer.write('win ', AT.creator);
  footer.writeUInt32BE(0xa_0000, AT.creatorVersion);
  footer.write('Wi2k', AT.host);
  footer.writeBigUInt64BE(BigInt(sizeBytes), AT.originalSize);
  footer.writeBigUInt64BE(BigInt(sizeBytes), AT.currentSize);
  footer.writeUInt16BE(cylinders, AT.cylinders);
  footer.writeUInt8(heads, AT.heads);
  footer.writeUInt8(sectors, AT.sectors);
  footer.writeUInt32BE(FIXED, AT.type);
  id.copy(footer, AT.id);
  footer.writeUInt32BE(checksumOf(footer), AT.checksum);
  return footer;
}

/** What is wrong with the last 512 bytes of a blob of this length. Undefined when they are its footer. */
export function whyBadFooter(footer: Buffer, blobBytes: number): string | undefined {
  if (footer.length !== FOOTER_BYTES || footer.toString('latin1', 0, AT.features) !== COOKIE) {
    return 'its last 512 bytes are not a VHD footer';
  }
  if (footer.readUInt32BE(AT.checksum) !== checksumOf(footer)) return 'its VHD footer has a wrong checksum';
  if (footer.readUInt32BE(AT.type) !== FIXED) return 'it is a dynamic or differencing VHD, not a fixed one';
  const stated = Number(footer.readBigUInt64BE(AT.currentSize));
  const actual = blobBytes - FOOTER_BYTES;
  return stated === actual ? undefined : `its VHD footer says ${stated} bytes, but it holds ${actual}`;
}

/** The most that one Put Page takes. */
export const MAX_CALL_BYTES = 4 * 2 ** 20;
