import { constants } from 'node:fs';
import { chmod, chown, lstat, open, opendir } from 'node:fs/promises';
import { hasErrno } from '@podtender/async';

const FILE_BITS = 0o660;
const FOLDER_BITS = 0o2770;
const SAME_OWNER = -1;
/** Linux's flag for a handle that only names a file, so that opening a device or a pipe does nothing to it. */
const O_PATH = 0o10000000;

/** Another pod may remove files meanwhile. */
function unlessGone(error: unknown): undefined {
  if (hasErrno(error, 'ENOENT')) return undefined;
  throw error;
}

/** Gives `path` to the group, recursively. Uses open handles, so that a pod's symlink cannot lead out of the volume. */
async function hand(path: Buffer, group: number): Promise<void> {
  const handle = await open(path, O_PATH | constants.O_NOFOLLOW).catch(unlessGone);
  if (!handle) return;
  try {
    const pinned = `/proc/self/fd/${handle.fd}`;
    const found = await handle.stat();
    if (found.isSymbolicLink()) return;
    if (found.isDirectory()) {
      // latin1 keeps every byte of a name, valid UTF-8 or not.
      for await (const { name } of await opendir(pinned, { encoding: 'latin1' })) {
        await hand(Buffer.from(`${pinned}/${name}`, 'latin1'), group);
      }
    }
    await chown(pinned, SAME_OWNER, group);
    await chmod(pinned, (found.mode & 0o7777) | (found.isDirectory() ? FOLDER_BITS : FILE_BITS));
  } finally {
    await handle.close();
  }
}

/**
 * Applies a pod's fsGroup to a volume, like the kubelet's OnRootMismatch policy. The root is changed last, so an
 * interrupted walk is repeated.
 */
export async function applyFsGroup(root: string, group: number): Promise<void> {
  const { gid, mode } = await lstat(root);
  if (gid !== group || (mode & FOLDER_BITS) !== FOLDER_BITS) await hand(Buffer.from(root), group);
}
