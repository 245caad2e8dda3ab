import { sleep } from '@podtender/async';
import { currentResourceVersion, openWatch } from '@podtender/kube';
import { app, bindfs, runPod } from '../support/sidecar-pods.ts';
import { atMost, median, openTestEnv, round } from './measure.ts';

const ROUNDS = 11;
const NAME = 'application exit to pod Succeeded';
const fuse = (more) => bindfs('/mnt/fuse', { env: [{ name: 'FLUID_FUSE_MOUNTPOINT', value: '/mnt/fuse' }], ...more });

/** The time of the application's last log line, which the runtime notes to the nanosecond, is taken as its exit. */
async function timeOnce(testEnv, name, containers, spec) {
  const stop = new AbortController();
  const resourceVersion = await currentResourceVersion(testEnv.kube, testEnv.pods, stop.signal);
  const collection = { path: testEnv.pods, fieldSelector: `metadata.name=${name}` };
  const events = await openWatch(testEnv.kube, collection, { resourceVersion, idleMs: 60_000, signal: stop.signal });
  await runPod(testEnv, name, containers, { terminationGracePeriodSeconds: 30, ...spec });
  for await (const { object } of events) {
    if (object.status?.phase !== 'Succeeded') continue;
    const succeededAt = Date.now();
    const log = await testEnv.kube.send({ path: `${testEnv.pods}/${name}/log?container=app&timestamps=true` });
    return succeededAt - Date.parse(log.split(' ')[0]);
  }
  throw new Error(`the pod ${name} did not succeed`);
}

export async function* stop(cluster) {
  if (!cluster.hasNode) {
    yield {
      name: NAME,
      value: null,
      unit: 'x',
      target: 0.8,
      met: false,
      detail: 'not measured: the node cannot run here',
    };
    return;
  }
  const testEnv = await openTestEnv(cluster);
  await testEnv.run('watcher');
  await (await testEnv.run('sidecar-unmounter')).ready();
  const [native, ours] = [[], []];
  for (let each = 0; each < ROUNDS; each++) {
    // The kubelet looks at containers once a second, so the exits are spread evenly over that second.
    const work = app(`sleep ${(2 + each / ROUNDS).toFixed(2)}; echo done`);
    native.push(
      await timeOnce(testEnv, `native-${each}`, [work], { initContainers: [fuse({ restartPolicy: 'Always' })] }),
    );
    await sleep(500);
    ours.push(await timeOnce(testEnv, `stopped-${each}`, [fuse(), work]));
    await sleep(500);
  }
  const [baseline, measured] = [median(native), median(ours)];
  const detail = `${round(measured / 1000)} s against ${round(baseline / 1000)} s with a native sidecar; median of ${ROUNDS}`;
  yield atMost(0.8, { name: NAME, value: measured / baseline, unit: 'x', measured, baseline, detail });
  await testEnv.close();
}
