import { statfsSync } from 'node:fs';
import { attachmentsOf, conditionOf } from './condition.ts';
import type { NodeContext } from './context.ts';
import { USAGE_UNIT } from './csi/definitions.ts';
import type { VolumeAt } from './csi/requests.ts';
import { volumeAt } from './staging.ts';

interface Usage {
  unit: number;
  total: number;
  available?: number;
  used?: number;
}

export interface VolumeStats {
  usage: Usage[];
  volumeCondition: { abnormal: boolean; message: string };
}

/** ext4 and xfs answer statfs from memory, so this does not block on a stalled disk. */
function usageAt(path: string): Usage[] {
  const { bsize, blocks, bfree, bavail, files, ffree } = statfsSync(path);
  return [
    { unit: USAGE_UNIT.bytes, total: blocks * bsize, available: bavail * bsize, used: (blocks - bfree) * bsize },
    { unit: USAGE_UNIT.inodes, total: files, available: ffree, used: files - ffree },
  ];
}

export async function volumeStats(context: NodeContext, request: VolumeAt): Promise<VolumeStats> {
  const { uri, path } = request;
  const staged = volumeAt(context, request);
  const attachments = await attachmentsOf(context.server);
  const status = Array.isArray(attachments) ? attachments.find((each) => each.uri === uri) : undefined;
  const { session } = staged.targets.find((target) => target.path === path) ?? staged.ready ?? {};
  const { state, message } = conditionOf(uri, session, attachments);
  // The kubelet drops the condition of an answer that has no usage.
  const sizeAlone = [{ unit: USAGE_UNIT.bytes, total: status?.sizeBytes ?? 0 }];
  const usage = staged.use.block || state === 'failed' ? sizeAlone : usageAt(path);
  return { usage, volumeCondition: { abnormal: state !== 'well', message } };
}
