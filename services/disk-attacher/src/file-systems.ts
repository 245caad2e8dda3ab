import { messageOf } from '@podtender/async';
import { Refusal, runTool } from '@podtender/node-disks';
import { checkExt4 } from './e2fsck.ts';
import { growUnmounted } from './ext4-growth.ts';
import { growXfs } from './xfs-growth.ts';

export const FS_TYPES = ['ext4', 'xfs'] as const;
export type FsType = (typeof FS_TYPES)[number];

export function isFsType(name: string): name is FsType {
  return FS_TYPES.some((known) => known === name);
}

export interface Disk {
  device: string;
  sizeBytes: number;
}

export interface FileSystem {
  tools: string[];
  mountFlags: string[];
  format(device: string): Promise<unknown>;
  /** Checks and repairs the file system before a writable mount. */
  check(device: string): Promise<void>;
  /** Grows the mounted file system, and returns whether it had to. Throws NeedsUnmount if that needs an unmount. */
  grow(disk: Disk, mountPoint: string): Promise<boolean>;
  growUnmounted?(disk: Disk): Promise<void>;
}

export class NeedsUnmount extends Refusal {}

/** ext4 leaves out a last block group that is too small to hold its own tables. */
const EXT4_SLACK_BYTES = 16 * 2 ** 20;
const BLKID_FOUND_NOTHING = 2;
const END_BYTES = 512 * 1024;

const ext4: FileSystem = {
  tools: ['mkfs.ext4', 'e2fsck', 'dumpe2fs', 'resize2fs', 'prlimit'],
  mountFlags: [],
  // A blank blob reads as zeros, so there is nothing to discard or to wipe.
  format: (device) =>
    runTool('mkfs.ext4', ['-q', '-F', '-m0', '-E', 'nodiscard,lazy_itable_init=1,lazy_journal_init=1', device]),
  check: (device) => checkExt4(device, ['-p']),
  async grow({ device, sizeBytes }) {
    const header = await runTool('dumpe2fs', ['-h', device]);
    const field = (name: string): number => Number(new RegExp(`^${name}:\\s+(\\d+)$`, 'm').exec(header)?.[1]);
    if (sizeBytes - field('Block count') * field('Block size') < EXT4_SLACK_BYTES) return false;
    await runTool('resize2fs', [device]).catch((error: unknown) => {
      // Growing it while mounted is journalled, and so the first choice, but it takes CAP_SYS_RESOURCE.
      const barred = /Permission denied|does not support online/.test(messageOf(error));
      const message = `this node cannot grow ext4 while it is mounted, so it grows for the next pod: ${messageOf(error)}`;
      throw barred ? new NeedsUnmount('FAILED_PRECONDITION', message) : error;
    });
    return true;
  },
  growUnmounted,
};

const xfs: FileSystem = {
  tools: ['mkfs.xfs', 'xfs_growfs'],
  // A clone has its source's UUID.
  mountFlags: ['nouuid'],
  format: (device) => runTool('mkfs.xfs', ['-q', '-K', device]),
  // xfs needs no check: it replays its log when it is mounted.
  check: () => Promise.resolve(),
  grow: growXfs,
};

export const FILE_SYSTEMS: Record<FsType, FileSystem> = { ext4, xfs };

/** Prefetches both ends of a disk, so that blkid's forty or so reads there are not each an Azure request. */
export async function cacheEnds({ device, sizeBytes }: Disk): Promise<void> {
  const from = (offset: number): Promise<string> =>
    runTool('dd', [`if=${device}`, 'of=/dev/null', `bs=${END_BYTES}`, 'count=1', 'iflag=skip_bytes', `skip=${offset}`]);
  // A read from the very start would set off megabytes of read-ahead.
  await Promise.allSettled([from(4096), from(Math.max(0, sizeBytes - END_BYTES))]);
}

/** Detects the file system of a disk that has data. Finding none is an error, not a reason to format. */
export async function identify(disk: Disk, wanted: FsType | undefined): Promise<FsType> {
  const found = await runTool('blkid', ['--probe', '--output', 'export', disk.device], [BLKID_FOUND_NOTHING]);
  const type = /^TYPE=(.+)$/m.exec(found)?.[1]?.replace(/^ext[23]$/, 'ext4');
  if (type !== undefined && isFsType(type) && type === (wanted ?? type)) return type;
  const partitioned = /^PTTYPE=/m.test(found) ? 'a partition table' : undefined;
  const holds = type ?? partitioned ?? 'no file system that can be recognised';
  const remedy = type !== undefined && isFsType(type) ? `fsType ${type}` : 'volumeMode Block';
  throw new Refusal(
    'FAILED_PRECONDITION',
    `it holds ${holds}, not ${wanted ?? FS_TYPES.join(' or ')}. Only a blank disk is ever formatted; it needs a volume with ${remedy}`,
  );
}
