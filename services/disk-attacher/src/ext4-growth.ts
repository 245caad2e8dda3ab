// Offline ext4 growth is not journalled, but moves no file, so the old superblock and a full check can undo it. The
// superblock is saved in the disk's first 1,024 bytes, which ext4 leaves unused, so that any node finds it. Later
// releases must be able to read this format.
import { constants } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import { messageOf } from '@podtender/async';
import { Refusal, runTool } from '@podtender/node-disks';
import { checkExt4 } from './e2fsck.ts';

const PREFIX = 'podtender: superblock before growth\n';
/** The size of the unused area, and of the superblock that follows it. */
const KIB = 1024;
/** Offsets in the superblock. */
const MOUNT_TIME = [0x2c, 0x30] as const;
const UUID = [0x68, 0x78] as const;

/** An exclusive open fails while the device is mounted, or while a tool that outlived an earlier attacher has it. */
async function withDevice<T>(device: string, flags: number, use: (file: FileHandle) => Promise<T>): Promise<T> {
  const file = await open(device, flags);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

async function readStart(device: string): Promise<{ unused: Buffer; superblock: Buffer }> {
  const start = Buffer.alloc(2 * KIB);
  await withDevice(device, constants.O_RDONLY, (file) => file.read(start, 0, start.length, 0));
  return { unused: start.subarray(0, KIB), superblock: start.subarray(KIB) };
}

/** Writes 1,024 bytes, padded with zeros, and returns once Azure has them and all that was written before. */
function write(device: string, position: number, content: Buffer): Promise<void> {
  return withDevice(device, constants.O_RDWR | constants.O_EXCL, async (file) => {
    await file.sync();
    await file.write(Buffer.concat([content], KIB), 0, KIB, position);
    await file.sync();
  });
}

function savedSuperblockIn(unused: Buffer): Buffer | undefined {
  const text = unused.toString('latin1').replaceAll('\0', '');
  if (!text.startsWith(PREFIX)) return undefined;
  return gunzipSync(Buffer.from(text.slice(PREFIX.length), 'base64'), { maxOutputLength: KIB });
}

/** The largest size for which resize2fs need move nothing. `header` is the output of `dumpe2fs -h`. */
export function safeLimitOf(header: string): number {
  if (/\bsparse_super2\b/.test(header)) return 0;
  if (/\bmeta_bg\b/.test(header)) return Infinity;
  const field = (name: string, otherwise = NaN): number =>
    Number(new RegExp(`^${name}:\\s+(\\d+)$`, 'm').exec(header)?.[1] ?? otherwise);
  const [blockBytes, groupBlocks] = [field('Block size'), field('Blocks per group')];
  const groupsPerBlock = blockBytes / field('Group descriptor size', 32);
  const descriptorBlocks = Math.ceil(field('Block count') / groupBlocks / groupsPerBlock);
  return (descriptorBlocks + field('Reserved GDT blocks', 0)) * groupsPerBlock * groupBlocks * blockBytes;
}

export async function growUnmounted({ device, sizeBytes }: { device: string; sizeBytes: number }): Promise<void> {
  await checkExt4(device, ['-p', '-f']);
  const { unused, superblock } = await readStart(device);
  // As text, so that no byte of it looks like a partition table to blkid.
  const saved = Buffer.from(PREFIX + gzipSync(superblock).toString('base64'));
  const canUndo = saved.length <= KIB && !unused.some(Boolean);
  if (!canUndo || !(sizeBytes <= safeLimitOf(await runTool('dumpe2fs', ['-h', device]))))
    throw new Refusal(
      'FAILED_PRECONDITION',
      'this ext4 cannot safely be grown to that size while unmounted; mount it on a node whose disk-attacher has CAP_SYS_RESOURCE',
    );
  await write(device, 0, saved);
  await runTool('resize2fs', [device]);
  await write(device, 0, Buffer.alloc(0));
}

/** Undoes an interrupted growth, and returns whether it did. Call it first: the superblock may be half written. */
export async function undoInterruptedGrowth(device: string, readOnly: boolean): Promise<boolean> {
  const { unused, superblock } = await readStart(device);
  const saved = savedSuperblockIn(unused);
  if (!saved) return false;
  const isSame = ([from, to]: readonly [number, number]): boolean =>
    saved.subarray(from, to).equals(superblock.subarray(from, to));
  // Once something else has mounted or formatted it, files may lie beyond the old end.
  const isUntouched = isSame(UUID) && isSame(MOUNT_TIME);
  if (readOnly && !isUntouched) return false;
  if (readOnly)
    throw new Refusal('FAILED_PRECONDITION', 'its growth was interrupted; mount it for writing once, which repairs it');
  try {
    if (isUntouched) await write(device, KIB, saved);
    await checkExt4(device, ['-f', isUntouched ? '-y' : '-p']);
    await write(device, 0, Buffer.alloc(0));
  } catch (error) {
    throw new Refusal('INTERNAL', `its growth was interrupted, and could not be undone: ${messageOf(error)}`);
  }
  return true;
}
