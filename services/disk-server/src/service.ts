import { waitFor } from '@podtender/async';
import { claimSocket, placesIn } from '@podtender/node-disks';
import { defineLocalService, type LocalManager } from '@podtender/runtime/local';
import { BufferPool } from './buffers.ts';
import { settings, type Settings } from './config.ts';
import { serveControl } from './control-api.ts';
import { checkMachine } from './device.ts';
import { describeVolumes } from './metrics.ts';
import { Volumes } from './volumes.ts';

/** Pods that are stopping too get most of the time to unmount; the rest is for the last writes and the leases. */
async function drain(volumes: Volumes, { settings: { drainTimeout }, log }: LocalManager<Settings>): Promise<void> {
  volumes.stopping = true;
  await waitFor('unmounts', () => volumes.all.length === 0, { timeoutMs: drainTimeout * 0.6 }).catch(() =>
    log.error({ uris: volumes.all.map(({ status }) => status.uri) }, 'stopping with disks in use; delete their pods'),
  );
  await volumes.abandonAll(drainTimeout * 0.25);
}

export default defineLocalService({
  name: 'disk-server',
  settings,
  access: { onEveryNode: true },
  async setUp(manager) {
    const { log, metrics, readiness, signal } = manager;
    const { serverDir, controlSocket } = placesIn(manager.settings.kubeletDir);
    await claimSocket(controlSocket, readiness, signal);
    const volumes = new Volumes({ settings: manager.settings, log, pool: new BufferPool(), dir: serverDir });
    describeVolumes(metrics, volumes);
    await volumes.clearUp();
    manager.repeat({ topic: 'its tools', everyMs: 5000 }, checkMachine);
    const control = await serveControl(volumes, manager.ownStatus, controlSocket);
    manager.onStop(async () => {
      await drain(volumes, manager);
      control.close();
    });
  },
});
