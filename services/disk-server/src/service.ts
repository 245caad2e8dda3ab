import { untilAborted } from '@podtender/async';
import { placesIn } from '@podtender/node-disks';
import { defineLocalService } from '@podtender/runtime/local';
import { BufferPool } from './buffers.ts';
import { settings } from './config.ts';
import { serveControl } from './control-api.ts';
import { checkMachine } from './device.ts';
import { tellHolderPod } from './holder.ts';
import { describeVolumes } from './metrics.ts';
import { SOCKET_TOPIC, standBy } from './standby.ts';
import { Volumes } from './volumes.ts';

export default defineLocalService({
  name: 'disk-server',
  settings,
  access: { onEveryNode: true },
  setUp(manager) {
    const { log, metrics, readiness } = manager;
    const { serverDir, controlSocket } = placesIn(manager.settings.kubeletDir);
    manager.repeat({ topic: 'its tools', everyMs: 2000 }, () => {
      checkMachine();
      if (manager.settings.useHolderPod) tellHolderPod(serverDir);
    });
    readiness.expect(SOCKET_TOPIC, 'starting');
    manager.run(async (signal) => {
      if (!(await standBy(manager, controlSocket, signal))) return;
      const volumes = new Volumes({ settings: manager.settings, log, pool: new BufferPool(), dir: serverDir });
      describeVolumes(metrics, volumes);
      manager.onStop(() => volumes.handOver());
      await volumes.resume();
      const control = await serveControl(volumes, manager.ownStatus, controlSocket);
      readiness.settled(SOCKET_TOPIC);
      await untilAborted(signal);
      control.close();
    });
  },
});
