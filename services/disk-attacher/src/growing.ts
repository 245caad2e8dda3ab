// Grows a disk that is attached to this node: its blob and its device, and then its file system.
import { messageOf } from '@podtender/async';
import { Refusal } from '@podtender/node-disks';
import type { NodeContext } from './context.ts';
import type { ExpandRequest } from './csi/requests.ts';
import { FILE_SYSTEMS, NeedsUnmount, type FsType } from './file-systems.ts';
import { isMounted, vacate } from './mounts.ts';
import { checkAndMount, findLive, volumeAt, type Live } from './staging.ts';

const MIB = 2 ** 20;

/** Returns whether the file system had to grow. */
async function growFileSystem(context: NodeContext, { staged, status: disk }: Live, fsType: FsType): Promise<boolean> {
  const fileSystem = FILE_SYSTEMS[fsType];
  // Mount first: after an interrupted growth the disk is unmounted, and resize2fs would grow it with no undo.
  if (!isMounted(staged.stagingPath)) await checkAndMount(context, staged, disk);
  try {
    return await fileSystem.grow(disk, staged.stagingPath);
  } catch (error) {
    const inUse = staged.targets.some(({ session, path }) => session === disk.session && isMounted(path));
    if (!(error instanceof NeedsUnmount) || !fileSystem.growUnmounted || inUse) throw error;
    await vacate(staged.stagingPath);
    await fileSystem.growUnmounted(disk).finally(() => checkAndMount(context, staged, disk));
    return true;
  }
}

/** Grows the disk if needed, then its file system, which a clone may also leave smaller. Returns the disk's size. */
async function growToFit(context: NodeContext, live: Live, wantedBytes: number): Promise<number> {
  const { server, records, events } = context;
  const { staged } = live;
  const { uri, ready, use } = staged;
  const status =
    live.status.sizeBytes < wantedBytes ? await server.grow(uri, Math.ceil(wantedBytes / MIB) * MIB) : live.status;
  const { sizeBytes, session } = status;
  if (!ready?.fsType || use.readOnly || ready.fittedBytes === sizeBytes) return sizeBytes;
  if (await growFileSystem(context, { staged, status }, ready.fsType))
    events.ofDisk(staged, 'grown', `Grew the file system to ${sizeBytes} bytes`, `${session} ${sizeBytes}`);
  records.save({ ...staged, ready: { ...ready, fittedBytes: sizeBytes } });
  return sizeBytes;
}

/** Mount it even if growing fails; the kubelet's expand call reports the error. */
export async function tryToGrow(
  context: NodeContext,
  { uri, wantedBytes }: { uri: string; wantedBytes: number },
): Promise<void> {
  const live = await findLive(context, uri);
  if (!live) return;
  await growToFit(context, live, wantedBytes).catch((error: unknown) => {
    if (live.staged.ready?.fsType && !isMounted(live.staged.stagingPath)) throw error;
    context.log.warn({ uri }, `the disk could not be grown: ${messageOf(error)}`);
  });
}

export async function expand(context: NodeContext, request: ExpandRequest): Promise<number> {
  const { uri, requiredBytes, limitBytes } = request;
  volumeAt(context, request);
  const live = await findLive(context, uri);
  if (!live) throw new Refusal('FAILED_PRECONDITION', `${uri} has failed on this node; delete its pods`);
  const { sizeBytes } = live.status;
  if (limitBytes > 0 && Math.max(sizeBytes, requiredBytes) > limitBytes)
    throw new Refusal(
      'OUT_OF_RANGE',
      `${uri} is attached with ${sizeBytes} bytes, and cannot have from ${requiredBytes} to ${limitBytes}`,
    );
  return growToFit(context, live, requiredBytes);
}
