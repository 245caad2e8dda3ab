import { messageOf } from '@podtender/async';
import { DISK_DRIVER, VERSION } from '@podtender/contracts';
import { Refusal, requireTools } from '@podtender/node-disks';
import type { NodeContext } from '../context.ts';
import { publish, republish, unpublish } from '../publishing.ts';
import { expand, tryToGrow } from '../growing.ts';
import { stage, unstage } from '../staging.ts';
import { volumeStats } from '../stats.ts';
import type { VolumeLocks } from '../volume-locks.ts';
import { NODE_CAPABILITY } from './definitions.ts';
import type { Handlers } from './grpc.ts';
import { readExpand, readPublish, readStage, readVolumeAt } from './requests.ts';

export function identityHandlers({ server }: NodeContext): Handlers {
  return {
    GetPluginInfo: () => ({ name: DISK_DRIVER, vendorVersion: VERSION }),
    GetPluginCapabilities: () => ({}),
    async Probe() {
      requireTools(['mount', 'umount', 'blkid', 'dd']);
      await server.list().catch((error: unknown) => {
        throw new Refusal('FAILED_PRECONDITION', messageOf(error));
      });
      return { ready: { value: true } };
    },
  };
}

export function nodeHandlers(context: NodeContext, locks: VolumeLocks): Handlers {
  return {
    NodeGetInfo: () => ({ nodeId: context.node }),
    NodeGetCapabilities: () => ({ capabilities: Object.values(NODE_CAPABILITY).map((type) => ({ rpc: { type } })) }),
    NodeStageVolume(given) {
      const request = readStage(given);
      return locks.hold(request.uri, 'staged', () => stage(context, request).then(() => tryToGrow(context, request)));
    },
    NodeUnstageVolume(given) {
      const request = readVolumeAt('stagingTargetPath', given);
      return locks.hold(request.uri, 'unstaged', () => unstage(context, request));
    },
    async NodePublishVolume(given) {
      const request = readPublish(given);
      const { uri, wantedBytes } = request;
      if (!(await republish(context, request))) return locks.hold(uri, 'published', () => publish(context, request));
      // Growing is best-effort here: the kubelet republishes within a minute or two, which tries again.
      const status = wantedBytes > 0 ? await context.server.statusOf(uri).catch(() => undefined) : undefined;
      if (status && status.sizeBytes < wantedBytes)
        await locks.hold(uri, 'grown', () => tryToGrow(context, request)).catch(() => undefined);
    },
    NodeUnpublishVolume(given) {
      const request = readVolumeAt('targetPath', given);
      return locks.hold(request.uri, 'unpublished', () => unpublish(context, request));
    },
    NodeGetVolumeStats: (given) => volumeStats(context, readVolumeAt('volumePath', given)),
    NodeExpandVolume(given) {
      const request = readExpand(given);
      return locks.hold(request.uri, 'grown', async () => ({ capacityBytes: await expand(context, request) }));
    },
  };
}
