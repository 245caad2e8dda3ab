import { messageOf } from '@podtender/async';
import { SAS_TOKEN_KEY } from '@podtender/contracts';
import { Refusal, requireTools, ServerAbsent, type Attached, type VolumeStatus } from '@podtender/node-disks';
import type { NodeContext } from './context.ts';
import type { StageRequest, VolumeAt } from './csi/requests.ts';
import { undoInterruptedGrowth } from './ext4-growth.ts';
import { cacheEnds, FILE_SYSTEMS, identify, type Disk, type FsType } from './file-systems.ts';
import { isMounted, mount, vacate } from './mounts.ts';
import type { Staged, Use } from './records.ts';

export interface Live {
  staged: Staged;
  status: VolumeStatus;
}

/** The volume, if it is staged on a device that still works. */
export async function findLive({ records, server }: NodeContext, uri: string): Promise<Live | undefined> {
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

/** Repairs and mounts a disk that has data, or throws if it cannot. Every such mount goes through here. */
export async function checkAndMount({ log }: NodeContext, staged: Staged, disk: Disk): Promise<FsType> {
  const { uri, use } = staged;
  await cacheEnds(disk);
  if (await undoInterruptedGrowth(disk.device, use.readOnly)) log.warn({ uri }, 'undid a growth that was interrupted');
  const fsType = await identify(disk, use.fsType);
  if (!use.readOnly) await FILE_SYSTEMS[fsType].check(disk.device);
  await mountAt(staged, disk.device, fsType);
  return fsType;
}

async function mountFileSystem(context: NodeContext, staged: Staged, attached: Attached): Promise<FsType> {
  const { device, session, mustFormat } = attached;
  if (!mustFormat) return checkAndMount(context, staged, attached);
  const fsType = staged.use.fsType ?? 'ext4';
  await FILE_SYSTEMS[fsType].format(device);
  await context.server.formatted(staged.uri);
  context.events.ofDisk(staged, 'formatted', `Formatted the blank disk as ${fsType}`, session);
  await mountAt(staged, device, fsType);
  return fsType;
}

/** Unmounts the staging path and detaches the disk. Pods' mounts of a failed device stay until they are unpublished. */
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
  requireTools(['mount', 'umount', ...(use.block ? [] : ['blkid', 'dd', ...FILE_SYSTEMS[use.fsType ?? 'ext4'].tools])]);
  const earlier = records.get(uri);
  const targets = earlier?.targets.filter(({ path }) => isMounted(path)) ?? [];
  await takeDown(context, earlier ?? request);
  const staged: Staged = { uri, stagingPath, use, targets, claim: earlier?.claim };
  records.save(staged);
  try {
    const status = await server.attach({ uri, sasToken, node, intent: intentOf(request) });
    staged.claim = status.claim;
    const fsType = use.block ? undefined : await mountFileSystem(context, staged, status).catch(unmountable(uri));
    staged.ready = { session: status.session, fsType, fittedBytes: status.mustFormat ? status.sizeBytes : undefined };
    records.save(staged);
    events.ofDisk(staged, 'staged', `Attached to node ${node} as ${status.device}`, status.session);
    return { staged, status };
  } catch (error) {
    events.ofDisk(staged, 'refused', messageOf(error), messageOf(error));
    await takeDown(context, staged).catch((cause: unknown) => {
      // After UNAVAILABLE the kubelet unstages the volume; after most other codes it assumes that nothing is left.
      throw new Refusal('UNAVAILABLE', `${messageOf(error)}; then ${messageOf(cause)}`);
    });
    // Keep an earlier record: the kubelet may believe that the volume is still staged, and publish it.
    if (!earlier) records.remove(uri);
    throw error;
  }
}

function unmountable(uri: string): (error: unknown) => never {
  return (error) => {
    throw new Refusal(error instanceof Refusal ? error.code : 'INTERNAL', `cannot mount ${uri}: ${messageOf(error)}`);
  };
}

/** Stages the volume unless it is staged and healthy. What is left of a failed device or a half-done stage is replaced. */
export async function stage(context: NodeContext, request: StageRequest): Promise<Live> {
  const { uri, stagingPath, use, sasToken } = request;
  const live = await findLive(context, uri);
  if (!live) return stageAnew(context, request);
  const { staged, status } = live;
  if (sasToken !== undefined) await context.server.authorize(uri, sasToken);
  if (staged.stagingPath !== stagingPath || !sameUse(staged.use, use)) {
    throw new Refusal('ALREADY_EXISTS', `${uri} is already staged on this node, at another path or with other options`);
  }
  if (staged.ready?.fsType && !isMounted(stagingPath))
    await checkAndMount(context, staged, status).catch(unmountable(uri));
  return live;
}

/** Other flags do not count: a volume's mountOptions may be edited while it is mounted, and apply from the next stage. */
export function sameUse(a: Use, b: Use): boolean {
  return a.block === b.block && a.fsType === b.fsType && a.readOnly === b.readOnly;
}

/** Unmounts and detaches a staged volume, but keeps its record. `why` is appended to the event's message. */
export async function detach(context: NodeContext, staged: Staged, why = ''): Promise<void> {
  const { records, server, events, node } = context;
  // Throws if no disk-server is running, in which case the unmount would hang.
  await server.list();
  records.saveIfRoom({ ...staged, ready: undefined });
  await takeDown(context, staged);
  events.ofDisk(staged, 'unstaged', `Detached from node ${node}${why}`, String(Date.now()));
}

export async function unstage(context: NodeContext, { uri, path }: VolumeAt): Promise<void> {
  const staged = context.records.get(uri);
  if (!staged) {
    return takeDown(context, { uri, stagingPath: path }).catch((error: unknown) => {
      if (!(error instanceof ServerAbsent)) throw error;
    });
  }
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
