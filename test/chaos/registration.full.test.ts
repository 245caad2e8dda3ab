import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'vitest';
import { eventually } from '../support/test-env.ts';
import { untilApiIsBack } from './faults.ts';
import { test } from './own-cluster.ts';
import { PATHS, Workload } from './workload.ts';
import { NAMESPACE, World } from './world.ts';

test(
  'a kubelet that refused the plugin while the API server was down mounts disks once it is back',
  { timeout: 600_000 },
  async ({ onTestFinished }) => {
    const world = new World(mkdtempSync(join(tmpdir(), 'podtender-chaos-')), join(process.cwd(), 'dist'));
    onTestFinished(async () => {
      await world.close();
      rmSync(world.dir, { recursive: true, force: true });
    });
    await world.start();
    const attacher = world.replicas.find(({ service }) => service === 'disk-attacher');

    const restartApiServer = await world.workDir.processes.interrupt('kube-apiserver');
    attacher.process.signal('SIGKILL');
    await eventually('the refusal', () => attacher.process.log().includes('it refused this plugin'), 120_000);
    restartApiServer();
    await untilApiIsBack(world);

    const workload = new Workload(world, 1);
    await workload.createClaim('data');
    const isBound = async () => (await world.list(PATHS.persistentvolumeclaims))[0].status.phase === 'Bound';
    await eventually('the claim to be bound', isBound, 120_000);
    // A scheduler that hears of a claim before its volume, as after an outage, can set the pod aside for five minutes.
    const [node] = await world.list('/api/v1/nodes');
    await workload.write('data', { nodeName: node.metadata.name });
    const hasWritten = async () => {
      if (world.log.length > 0) return true;
      const events = await world.list(`/api/v1/namespaces/${NAMESPACE}/events`);
      throw new Error([...events.map(({ message }) => message), attacher.process.log().slice(-1000)].join('\n'));
    };
    await eventually('a pod to write to the disk', hasWritten, 180_000);
    expect(world.log).toEqual([['wrote', 'data']]);
  },
);
