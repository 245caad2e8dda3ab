import { sleep } from '@podtender/async';
import { stateSubject } from '@podtender/contracts';
import { Migrations } from '../support/migrations.ts';
import { eventually } from '../support/test-env.ts';
import { atMost, memoryOf, openTestEnv, round } from './measure.ts';
import { runningPod } from './recovery.ts';

/** V8 gives back about 10 MiB of a start's garbage at any time in the first 30 s. */
const SETTLE_MS = 40_000;
const LOADS = [
  { pods: 15_000, workloads: 0 },
  { pods: 150_000, workloads: 0 },
  { pods: 150_000, workloads: 10_000 },
];

function deployment(index) {
  const metadata = { name: `app-${index}`, uid: crypto.randomUUID(), generation: 1 };
  const template = { metadata: { labels: { app: metadata.name } } };
  return { metadata, spec: { replicas: 15, template }, status: { observedGeneration: 1 } };
}

/** The API server here cannot hold so many, so they are put on the bus directly, in the Migrator's own namespace. */
async function publish({ bus, namespace }, resource, make, [from, to]) {
  for (let start = from; start < to; start += 500) {
    const objects = Array.from({ length: 500 }, (_, index) => make(start + index));
    await Promise.all(
      objects.map((object) => {
        object.metadata.namespace = namespace;
        return bus.jetstream.publish(stateSubject(resource, object.metadata), JSON.stringify({ v: 1, object }));
      }),
    );
  }
}

/** Both services start on a bus that has the load, and run one migration. */
export async function* migrationMemory(cluster) {
  const testEnv = await openTestEnv(cluster);
  const rig = await new Migrations(testEnv).register();
  const settings = { services: 'injector,migration-runner', namespaces: testEnv.namespace, auditInterval: '24h' };
  await (await testEnv.start('watcher', settings, { direct: true })).ready();
  await rig.createMigrator();
  let before = { pods: 0, workloads: 0 };
  let baselines;
  for (const [index, load] of LOADS.entries()) {
    await publish(testEnv, 'pods', runningPod, [before.pods, load.pods]);
    await publish(testEnv, 'deployments.apps', deployment, [before.workloads, load.workloads]);
    before = load;
    const services = {
      'migration-runner': await rig.startRunner({ settleTime: '0s' }, { direct: true }),
      injector: await rig.startInjector(),
    };
    await Promise.all(Object.values(services).map((service) => service.ready()));
    await eventually('a pod to be admitted', () => rig.createPod(`v${index}`, `web:v${index}`));
    await rig.migrate(`web:v${index}`);
    await sleep(SETTLE_MS);
    const sizes = Object.entries(services).map(([name, { child }]) => [name, memoryOf(child.pid).now]);
    for (const [name, now] of baselines ? sizes : []) {
      const [measured, baseline] = [round(now), round(baselines[name])];
      const detail = `${measured} MiB against ${baseline} MiB with ${LOADS[0].pods} pods`;
      const title = `${name}'s memory, ${load.pods} pods and ${load.workloads} workloads that no Migrator selects`;
      yield atMost(1.1, { name: title, value: now / baselines[name], unit: 'x', measured, baseline, detail });
    }
    baselines ??= Object.fromEntries(sizes);
    await Promise.all(Object.values(services).map((service) => service.stop()));
  }
  await testEnv.close();
}
