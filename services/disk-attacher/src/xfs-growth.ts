// xfs journals a growth, but not the copies of its superblock, which it writes afterwards. If a node dies in between, the
// copies keep the old size, and a later xfs_repair would believe them and cut the file system back.
import { open } from 'node:fs/promises';
import { runTool } from '@podtender/node-disks';

/** The copies are written in order, so only the last ones are checked. */
const COPIES_CHECKED = 64;
const SECTOR_BYTES = 512;
/** The superblock's block count and its maximum inode percentage (imaxpct). */
const geometryIn = (superblock: Buffer): string => `${superblock.readBigUInt64BE(8)} ${superblock.readUInt8(127)}`;

async function copiesAgree(device: string, field: (name: string) => number): Promise<boolean> {
  const groups = Array.from({ length: field('agcount') }, (_, group) => group).slice(1);
  const file = await open(device, 'r');
  try {
    const copies = groups.slice(-COPIES_CHECKED).map(async (group) => {
      const position = group * field('agsize') * field('bsize');
      return geometryIn((await file.read(Buffer.alloc(SECTOR_BYTES), 0, SECTOR_BYTES, position)).buffer);
    });
    return (await Promise.all(copies)).every((copy) => copy === `${field('blocks')} ${field('imaxpct')}`);
  } finally {
    await file.close();
  }
}

/** Returns whether the file system had to grow. Also repairs outdated copies of the superblock. */
export async function growXfs({ device }: { device: string }, mountPoint: string): Promise<boolean> {
  const output = await runTool('xfs_growfs', ['-d', mountPoint]);
  if (output.includes('data blocks changed')) return true;
  const field = (name: string): number => Number(new RegExp(`\\b${name}=(\\d+)`).exec(output)?.[1]);
  if (await copiesAgree(device, field)) return false;
  // The kernel rewrites the copies only on a change, so change imaxpct and then restore it.
  const share = field('imaxpct');
  for (const each of [share === 100 ? 99 : share + 1, share])
    await runTool('xfs_growfs', ['-m', String(each), mountPoint]);
  return false;
}
