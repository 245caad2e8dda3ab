import { messageOf } from '@podtender/async';
import { SAS_TOKEN_KEY } from '@podtender/contracts';
import { Refusal, requireTools, type Attached, type VolumeStatus } from '@podtender/node-disks';
import type { NodeContext } from './context.ts';
import type { ExpandRequest, StageRequest, VolumeAt } from './csi/requests.ts';
import { FILE_SYSTEMS, identify, NeedsUnmount, type Disk, type FsType } from './file-systems.ts';
import { isMounted, mount, vacate } from './mounts.ts';
import type { Staged, Use } from './records.ts';

export interface Live {
  staged: Staged;
  status: VolumeStatus;
}

/** The volume, if it is staged on a device that still works. */
async function findLive({ records, server }: NodeContext, uri: string): Promise<Live | undefined> {
  const staged = records.get(uri);
  const status = staged?.ready && (await server.statusOf(uri));
  return status && status.session === staged.ready?.session && status.failed === undefined
    ? { staged, status }
    : undefined;
}

function mountAt({ stagingPath, use }: Staged, device: string, fsType: FsType): Promise<void> {
  const flags = [...FILE_SYSTEMS[fsType].mountFlags, ...use.flags, ...(use.readOnly ? ['ro'] : [])];
  return mount(device, stagingPath, fsType, flags);
}

/** A disk that was grown or cloned is larger than its file system. */
async function growToFit(staged: Staged, disk: Disk, fsType: FsType): Promise<boolean> {
  const fileSystem = FILE_SYSTEMS[fsType];
  try {
    return await fileSystem.grow(disk, staged.stagingPath);
  } catch (error) {
    if (!(error instanceof NeedsUnmount) || !fileSystem.growUnmounted) throw error;
    await vacate(staged.stagingPath);
    await fileSystem.growUnmounted(disk.device);
    await mountAt(staged, disk.device, fsType);
    return true;
  }
}

async function mountFileSystem(context: NodeContext, staged: Staged, attached: Attached): Promise<FsType> {
  const { server, events } = context;
  const { uri, use } = staged;
  const { device, session, mustFormat } = attached;
  const fsType = mustFormat ? (use.fsType ?? 'ext4') : await identify(device, use.fsType);
  if (mustFormat) {
    await FILE_SYSTEMS[fsType].format(device);
    await server.formatted(uri);
    events.ofDisk(staged, 'formatted', `Formatted the blank disk as ${fsType}`, session);
  } else if (!use.readOnly) {
    await FILE_SYSTEMS[fsType].check(device);
  }
  await mountAt(staged, device, fsType);
  if (mustFormat || use.readOnly) return fsType;
  try {
    const message = `Grew the file system to ${attached.sizeBytes} bytes`;
    if (await growToFit(staged, attached, fsType)) events.ofDisk(staged, 'grown', message, session);
  } catch (error) {
    // Better too small than not there; the kubelet's call to expand it will show the error.
    if (!isMounted(staged.stagingPath)) throw error;
    context.log.warn({ uri }, `the file system could not be grown: ${messageOf(error)}`);
  }
  return fsType;
}

/** Unmounts the staging path and gives up the disk. Pods' mounts of a device that has failed are left to their pods. */
async function takeDown(
  { server }: NodeContext,
  { uri, stagingPath }: Pick<Staged, 'uri' | 'stagingPath'>,
): Promise<void> {
  await vacate(stagingPath);
  await server.detach(uri);
}

function intentOf({ use }: StageRequest): 'raw' | 'inspect' | 'format' {
  if (use.block) return 'raw';
  return use.readOnly ? 'inspect' : 'format';
}

async function stageAnew(context: NodeContext, request: StageRequest): Promise<Live> {
  const { records, server, events, node } = context;
  const { uri, stagingPath, use, sasToken } = request;
  if (sasToken === undefined) {
    const where = "the Secrets that the volume's nodeStageSecretRef and nodePublishSecretRef name";
    throw new Refusal(
      'INVALID_ARGUMENT',
      `cannot attach ${uri}: there is no SAS under the key ${SAS_TOKEN_KEY} in ${where}`,
    );
  }
  requireTools(['mount', 'umount', ...(use.block ? [] : ['blkid', ...FILE_SYSTEMS[use.fsType ?? 'ext4'].tools])]);
  const earlier = records.get(uri);
  const targets = earlier?.targets.filter(({ path }) => isMounted(path)) ?? [];
  await takeDown(context, earlier ?? request);
  const staged: Staged = { uri, stagingPath, use, targets, claim: earlier?.claim };
  records.save(staged);
  try {
    const status = await server.attach({ uri, sasToken, node, intent: intentOf(request) });
    staged.claim = status.claim;
    const fsType = use.block ? undefined : await mountFileSystem(context, staged, status).catch(unmountable(uri));
    staged.ready = { session: status.session, fsType };
    records.save(staged);
    events.ofDisk(staged, 'staged', `Attached to node ${node} as ${status.device}`, status.session);
    return { staged, status };
  } catch (error) {
    events.ofDisk(staged, 'refused', messageOf(error), messageOf(error));
    await takeDown(context, staged).catch((cause: unknown) => {
      // After this code the kubelet unstages the volume; after most others it takes it that nothing is left.
      throw new Refusal('UNAVAILABLE', `${messageOf(error)}; then ${messageOf(cause)}`);
    });
    // If it was staged before, the kubelet may believe that it still is, and publish it.
    if (!earlier) records.remove(uri);
    throw error;
  }
}

function unmountable(uri: string): (error: unknown) => never {
  return (error) => {
    throw new Refusal(error instanceof Refusal ? error.code : 'INTERNAL', `cannot mount ${uri}: ${messageOf(error)}`);
  };
}

/** Stages the volume unless it is staged and well. What is left of a failed device or a half-done stage is replaced. */
export async function stage(context: NodeContext, request: StageRequest): Promise<Live> {
  const { uri, stagingPath, use, sasToken } = request;
  const live = await findLive(context, uri);
  if (!live) return stageAnew(context, request);
  const { staged, status } = live;
  if (sasToken !== undefined) await context.server.authorize(uri, sasToken);
  if (staged.stagingPath !== stagingPath || !sameUse(staged.use, use)) {
    throw new Refusal('ALREADY_EXISTS', `${uri} is already staged on this node, at another path or with other options`);
  }
  if (staged.ready?.fsType && !isMounted(stagingPath)) await mountAt(staged, status.device, staged.ready.fsType);
  return live;
}

/** Other flags do not count: a volume's mountOptions may be edited while it is mounted, and apply from the next stage. */
export function sameUse(a: Use, b: Use): boolean {
  return a.block === b.block && a.fsType === b.fsType && a.readOnly === b.readOnly;
}

/** Takes a staged volume down, and keeps its record. `why` ends the sentence of its event. */
export async function detach(context: NodeContext, staged: Staged, why = ''): Promise<void> {
  const { records, events, node } = context;
  records.save({ ...staged, ready: undefined });
  await takeDown(context, staged);
  events.ofDisk(staged, 'unstaged', `Detached from node ${node}${why}`, String(Date.now()));
}

export async function unstage(context: NodeContext, { uri, path }: VolumeAt): Promise<void> {
  const staged = context.records.get(uri);
  if (!staged) return takeDown(context, { uri, stagingPath: path });
  if (staged.stagingPath !== path) return;
  const inUse = staged.targets.find((target) => isMounted(target.path));
  if (inUse) throw new Refusal('FAILED_PRECONDITION', `${uri} is still published at ${inUse.path}`);
  await detach(context, staged);
  context.records.remove(uri);
}

/** The volume that is staged or published at a path. */
export function volumeAt({ records }: NodeContext, { uri, path }: VolumeAt): Staged {
  const staged = records.get(uri);
  const published = staged?.targets.some((target) => target.path === path) && isMounted(path);
  if (staged && (published || (staged.ready && staged.stagingPath === path))) return staged;
  throw new Refusal('NOT_FOUND', `the volume is not at ${path}`);
}

/** Staging has grown the file system already, so this mostly confirms the size. */
export async function expand(context: NodeContext, request: ExpandRequest): Promise<number> {
  const { uri, requiredBytes, limitBytes } = request;
  volumeAt(context, request);
  const live = await findLive(context, uri);
  if (!live) throw new Refusal('FAILED_PRECONDITION', `${uri} has failed on this node; delete its pods`);
  const { staged, status } = live;
  const has = `${uri} is attached with ${status.sizeBytes} bytes`;
  if (limitBytes > 0 && Math.max(status.sizeBytes, requiredBytes) > limitBytes) {
    throw new Refusal('OUT_OF_RANGE', `${has}, and cannot have from ${requiredBytes} to ${limitBytes}`);
  }
  if (status.sizeBytes < requiredBytes) {
    throw new Refusal('FAILED_PRECONDITION', `${has}, not ${requiredBytes}; a disk grows only while no pod uses it`);
  }
  const fsType = staged.ready?.fsType;
  if (fsType && !staged.use.readOnly) await FILE_SYSTEMS[fsType].grow(status, staged.stagingPath);
  return status.sizeBytes;
}
