import { messageOf } from '@podtender/async';
import { diskName, Refusal } from '@podtender/node-disks';
import type { NodeContext } from './context.ts';
import type { PublishRequest, VolumeAt } from './csi/requests.ts';
import { tryToGrow } from './growing.ts';
import { bind, isMounted, removeMountPoint, unmount } from './mounts.ts';
import { applyFsGroup } from './ownership.ts';
import { sameUse, stage } from './staging.ts';

/**
 * Answers the kubelet's periodic repeat of a publish, which brings the current SAS. False if it is not a repeat.
 * It succeeds even for a volume that has failed, and changes no mount: the pod's containers would not see a new one.
 */
export async function republish({ records, server, log }: NodeContext, request: PublishRequest): Promise<boolean> {
  const { uri, targetPath, sasToken } = request;
  const staged = records.get(uri);
  const target = staged?.targets.find(({ path }) => path === targetPath);
  if (!staged || !target || !isMounted(targetPath)) return false;
  if (sasToken !== undefined) {
    await server.authorize(uri, sasToken).catch((error: unknown) => log.debug({ uri }, messageOf(error)));
  }
  // `ro` may have been added to the volume's mountOptions since, or taken out.
  if (target.readOnly !== request.readOnly || !sameUse(staged.use, { ...request.use, readOnly: staged.use.readOnly })) {
    throw new Refusal('ALREADY_EXISTS', `${uri} is already published at ${targetPath}, with other options`);
  }
  return true;
}

export async function publish(context: NodeContext, request: PublishRequest): Promise<void> {
  const { records, events } = context;
  const { uri, stagingPath, targetPath, readOnly, fsGroup, pod } = request;
  const known = records.get(uri);
  if (known?.stagingPath !== stagingPath) {
    throw new Refusal('FAILED_PRECONDITION', `${uri} is not staged at ${stagingPath || 'any path'}; delete the pod`);
  }
  const others = known.targets.filter(({ path }) => path !== targetPath && isMounted(path));
  if (others[0] && !request.shared) {
    throw new Refusal('FAILED_PRECONDITION', `${uri} allows one pod, and is published at ${others[0].path}`);
  }
  // When a pod follows another at once, the kubelet does not stage again, even if the device has failed meanwhile.
  const { staged: before, status } = await stage(context, request);
  await tryToGrow(context, request);
  const staged = records.get(uri) ?? before;
  const writable = !readOnly && !staged.use.readOnly;
  try {
    if (fsGroup !== undefined && writable) await applyFsGroup(stagingPath, fsGroup);
    await unmount(targetPath);
    await bind(staged.use.block ? status.device : stagingPath, targetPath, !writable);
  } catch (error) {
    await removeMountPoint(targetPath).catch(() => undefined);
    throw error;
  }
  const target = { path: targetPath, readOnly, session: status.session, pod };
  records.save({ ...staged, targets: [...others, target] });
  events.ofTarget(staged, target, { what: 'published', message: `Mounted the disk ${diskName(uri)}` });
}

export async function unpublish({ records, events }: NodeContext, { uri, path }: VolumeAt): Promise<void> {
  await removeMountPoint(path);
  const staged = records.get(uri);
  const target = staged?.targets.find((each) => each.path === path);
  if (!staged || !target) return;
  records.saveIfRoom({ ...staged, targets: staged.targets.filter((each) => each !== target) });
  events.ofTarget(staged, target, { what: 'unpublished', message: `Unmounted the disk ${diskName(uri)}` });
}
