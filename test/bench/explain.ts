import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { sleep } from '@podtender/async';
import { Programs } from '@podtender/programs';
import { cleanEnvironment, PODTENDER } from '../support/test-env.ts';
import { atMost, median, memoryOf, openTestEnv, round } from './measure.ts';
import { realisticPod } from './pods.ts';

const [PODS, STUCK, MIGRATORS, ROUNDS] = [15_000, 100, 200, 5];

/** Half of the stuck pods cannot pull their image, and half wait each for a Migrator of its own, whose Job has failed. */
function podAndStatus(index) {
  const pod = realisticPod(index);
  const statuses = (more) =>
    pod.spec.containers.map(({ name, image }) => ({ name, image, imageID: image, restartCount: 0, ...more }));
  const conditions = (status) =>
    ['Initialized', 'Ready', 'ContainersReady', 'PodScheduled'].map((type) => ({ type, status }));
  if (index < STUCK / 2) {
    pod.metadata.annotations['podtender.io/releases'] = JSON.stringify({ [`db-${index}`]: 'v2' });
    return [{ ...pod, spec: { ...pod.spec, schedulingGates: [{ name: 'podtender.io/migration' }] } }];
  }
  const placed = { ...pod, spec: { ...pod.spec, nodeName: 'node' } };
  const waiting = { reason: 'ErrImagePull', message: 'not found' };
  if (index < STUCK)
    return [placed, { phase: 'Pending', containerStatuses: statuses({ ready: false, state: { waiting } }) }];
  return [
    placed,
    {
      phase: 'Running',
      conditions: conditions('True'),
      containerStatuses: statuses({ ready: true, state: { running: {} } }),
    },
  ];
}

async function load(testEnv) {
  await testEnv.api('POST', '/api/v1/nodes', { metadata: { name: 'node' } });
  // A kubelet's heartbeat, without which the node's pods would be evicted.
  const beat = () =>
    testEnv.api('PATCH', '/api/v1/nodes/node/status', {
      status: { conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: new Date() }] },
    });
  const heartbeat = setInterval(beat, 10_000);
  testEnv.afterwards(() => clearInterval(heartbeat));
  await beat();
  const migrators = `/apis/migrations.coderanger.net/v1beta1/namespaces/${testEnv.namespace}/migrators`;
  // The running pods' releases are migrated. Otherwise each Migrator would rightly be listed as stuck too.
  const running = new Set(Array.from({ length: 100 }, (_, index) => realisticPod(index).spec.containers[0].image));
  const history = [
    ...[...running].map((release) => ({ release, result: 'Succeeded' })),
    { release: 'v2', result: 'Failed', message: 'exit code 1' },
  ];
  for (let index = 0; index < MIGRATORS; index++) {
    const spec = { selector: { matchLabels: { app: `service-${index}` } }, command: ['migrate'] };
    await testEnv.api('POST', migrators, {
      apiVersion: 'migrations.coderanger.net/v1beta1',
      kind: 'Migrator',
      metadata: { name: `db-${index}` },
      spec,
    });
    await testEnv.api('PATCH', `${migrators}/db-${index}/status`, { status: { history } });
  }
  let next = 0;
  const worker = async () => {
    while (next < PODS) {
      const [pod, status] = podAndStatus(next++);
      await testEnv.kube.send({ method: 'POST', path: testEnv.pods, body: pod });
      if (status)
        await testEnv.kube.send({
          method: 'PATCH',
          path: `${testEnv.pods}/${pod.metadata.name}/status`,
          body: { status },
        });
    }
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

async function timed({ kubeconfig, dir }, program, ...args) {
  const began = performance.now();
  const child = spawn(program, args, {
    env: { ...cleanEnvironment(), KUBECONFIG: kubeconfig, HOME: dir },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  let peak = 0;
  const sample = () => (peak = Math.max(peak, memoryOf(child.pid).peak));
  const sampling = setInterval(
    () =>
      Promise.resolve()
        .then(sample)
        .catch(() => undefined),
    20,
  );
  const [output] = await Promise.all([text(child.stdout), once(child, 'exit').finally(() => clearInterval(sampling))]);
  return { ms: performance.now() - began, peak, output };
}

export async function* explain(cluster) {
  const testEnv = await openTestEnv(cluster);
  console.error(`  loading ${PODS} pods`);
  await load(testEnv);
  await sleep(10_000);
  const [bare, list, one] = [[], [], []];
  for (let each = 0; each < ROUNDS; each++) {
    bare.push(await timed(cluster, new Programs().path('kubectl'), 'get', 'pods', '-A'));
    list.push(await timed(cluster, process.execPath, PODTENDER, 'explain'));
    one.push(
      await timed(
        cluster,
        process.execPath,
        PODTENDER,
        'explain',
        '-n',
        testEnv.namespace,
        realisticPod(0).metadata.name,
      ),
    );
  }
  if (!list.every(({ output }) => output.includes(`\n${STUCK} stuck`)))
    throw new Error(`a wrong list: ${list[0].output.slice(-600)}`);
  const [baseline, measured, single] = [bare, list, one].map((runs) => Math.round(median(runs.map(({ ms }) => ms))));
  const among = `${PODS} pods, ${STUCK} of them stuck, and ${MIGRATORS} Migrators`;
  const detail = `${measured} ms against ${baseline} ms for kubectl get pods -A; ${among}; median of ${ROUNDS}`;
  yield atMost(1.5, { name: 'explain, the list', value: measured / baseline, unit: 'x', measured, baseline, detail });
  const [theirs, ours] = [bare, list].map((runs) => Math.max(...runs.map(({ peak }) => peak)));
  yield atMost(250, {
    name: 'explain, peak memory',
    value: ours,
    unit: 'MiB',
    detail: `against ${round(theirs)} MiB for kubectl`,
  });
  yield atMost(1000, {
    name: 'explain, one object',
    value: single,
    unit: 'ms',
    detail: `a pod that waits for a migration, among ${among}`,
  });
  await testEnv.close();
}
