// These touch only the kubelet's folders and the roots of mounts, so they do not block on a stalled disk.
import { lstatSync, mkdirSync, rmdirSync, statSync, unlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { hasErrno } from '@podtender/async';
import { runTool } from '@podtender/node-disks';

/** Whether a file system or a device is mounted at this very path. */
export function isMounted(path: string): boolean {
  try {
    const found = lstatSync(path, { throwIfNoEntry: false });
    return found !== undefined && found.dev !== statSync(dirname(path)).dev;
  } catch (error) {
    // An xfs mount that has shut down fails every call with EIO.
    if (hasErrno(error, 'EIO')) return true;
    throw error;
  }
}

export async function mount(device: string, path: string, fsType: string, flags: string[]): Promise<void> {
  mkdirSync(path, { recursive: true, mode: 0o750 });
  await runTool('mount', ['--types', fsType, ...(flags.length > 0 ? ['--options', flags.join()] : []), device, path]);
}

/** Makes `target` first: a file for a device, a folder for a folder. */
export async function bind(source: string, target: string, readOnly: boolean): Promise<void> {
  const isFolder = statSync(source).isDirectory();
  mkdirSync(isFolder ? target : dirname(target), { recursive: true, mode: 0o750 });
  if (!isFolder) writeFileSync(target, '', { flag: 'a', mode: 0o640 });
  await runTool('mount', ['--options', readOnly ? 'bind,ro' : 'bind', source, target]);
}

export async function unmount(path: string): Promise<void> {
  while (isMounted(path)) await runTool('umount', ['--no-canonicalize', path]);
}

/**
 * Unmounts `path` and removes it. Removing it also detaches copies of the mount in other containers, which would keep
 * the device open. It never deletes a folder's contents.
 */
export async function removeMountPoint(path: string): Promise<void> {
  await unmount(path);
  const found = lstatSync(path, { throwIfNoEntry: false });
  if (found?.isDirectory()) rmdirSync(path);
  else if (found?.size === 0) unlinkSync(path);
}

/** Like `removeMountPoint`, but recreates the folder, which belongs to the kubelet. */
export async function vacate(path: string): Promise<void> {
  if (!isMounted(path)) return;
  await removeMountPoint(path);
  try {
    mkdirSync(path, { mode: 0o750 });
  } catch (error) {
    // An unmount must work on a full node, and the next mount makes the folder again.
    if (!hasErrno(error, 'ENOSPC', 'EDQUOT')) throw error;
  }
}
