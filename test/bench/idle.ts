import { sleep } from '@podtender/async';
import { CLUSTER_SERVICES } from '@podtender/manifests';
import { atMost, memoryOf, openTestEnv, round } from './measure.ts';
import { loadPods, SIZES } from './pods.ts';

/** Long enough for V8 to give back what starting took. */
const SETTLE_MS = 45_000;

/** Every service as it ships, started on a cluster that already has its pods and in which nothing changes. */
export async function* idle(cluster) {
  const testEnv = await openTestEnv(cluster);
  const bare = testEnv.workDir.processes.start('bare', [
    process.execPath,
    '-e',
    "require('node:http').createServer().listen(0, '127.0.0.1')",
  ]);
  for (const [index, pods] of SIZES.entries()) {
    await loadPods(testEnv, SIZES[index - 1] ?? 0, pods);
    await testEnv.nats.wipe();
    const services = [await testEnv.run('watcher', { services: CLUSTER_SERVICES.join() })];
    await testEnv.checkpoint(undefined, 'pods', '');
    for (const name of CLUSTER_SERVICES.slice(1)) services.push(await testEnv.run(name));
    await Promise.all(services.map((service) => service.ready()));
    await sleep(SETTLE_MS);
    const baseline = round(memoryOf(bare.child.pid).now);
    for (const [position, service] of services.entries()) {
      const { now, peak } = memoryOf(service.child.pid);
      const detail = `${round(now / baseline)}x the ${baseline} MiB of a bare node:http server; its peak was ${round(peak)} MiB`;
      yield atMost(90, {
        name: `idle ${CLUSTER_SERVICES[position]}, ${pods} pods`,
        value: now,
        unit: 'MiB',
        baseline,
        detail,
      });
    }
    const apart = round(services.reduce((sum, { child }) => sum + memoryOf(child.pid).now, 0));
    await Promise.all(services.map((service) => service.stop()));

    await testEnv.nats.wipe();
    const all = await testEnv.launch(`all-${pods}`, ['all'], [], {
      KUBECONFIG: cluster.kubeconfig,
      NATS_URL: testEnv.nats.url('admin'),
      PODTENDER_OWN_NAMESPACE: testEnv.ownNamespace,
    });
    await all.ready();
    await sleep(SETTLE_MS);
    const { now, peak } = memoryOf(all.child.pid);
    const detail = `${round(now / apart)}x the ${apart} MiB of the same services apart; its peak was ${round(peak)} MiB`;
    yield atMost(130, { name: `idle run all, ${pods} pods`, value: now, unit: 'MiB', baseline: apart, detail });
    if (index === 0) {
      const nats = memoryOf(testEnv.nats.process.child.pid).now;
      const parts = `${round(now)} MiB, and ${round(nats)} for NATS`;
      yield atMost(150, { name: `a compact install, ${pods} pods`, value: now + nats, unit: 'MiB', detail: parts });
    }
    await all.stop();
  }
  await testEnv.close();
}
