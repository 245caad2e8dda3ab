import { cp, mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { type ProgramName, Programs } from '@podtender/programs';
import { buildImage, copyProgram, REGISTRY } from './images.ts';

/** One program from each disk-related package that a machine may lack. */
export const DISK_PROGRAMS: ProgramName[] = ['nbdfuse', 'qemu-nbd', 'mkfs.ext4', 'mkfs.xfs'];

/** All that the node services run, by the Debian package that has it. */
export const NODE_TOOLS: Record<string, string[]> = {
  bash: ['bash'],
  coreutils: ['dd', 'mkfifo', 'sleep'],
  e2fsprogs: ['mkfs.ext4', 'e2fsck', 'dumpe2fs', 'resize2fs'],
  'libnbd-bin': ['nbdfuse'],
  mount: ['mount', 'umount', 'losetup'],
  'perl-base': ['perl'],
  'qemu-utils': ['qemu-nbd'],
  'util-linux': ['blkid', 'flock', 'prlimit', 'setpriv'],
  xfsprogs: ['mkfs.xfs', 'xfs_growfs'],
};

/** Loads the image of Dockerfile.node, made from this machine's programs, into the node of the sandbox in `dir`. */
export async function loadNodeImage(dir: string, distDir: string, tag: string = VERSION): Promise<void> {
  const programs = new Programs();
  await programs.ensure(DISK_PROGRAMS);
  const image = { name: `${REGISTRY}/podtender-node:${tag}`, entrypoint: ['node', '/app/podtender.mjs'] };
  await buildImage(dir, image, async (rootfs) => {
    await copyProgram(process.execPath, rootfs, 'bin/node');
    for (const tool of ['sh', ...Object.values(NODE_TOOLS).flat()]) {
      const found = programs.find(tool);
      if (!found) throw new Error(`${tool} is not installed`);
      await copyProgram(found, rootfs);
    }
    await mkdir(join(rootfs, 'etc'));
    await symlink('/proc/mounts', join(rootfs, 'etc', 'mtab'));
    await cp(distDir, join(rootfs, 'app'), { recursive: true });
  });
}
