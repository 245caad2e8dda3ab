import { sleep } from '@podtender/async';
import { run } from '@podtender/programs';
import { eventually } from '../support/test-env.ts';
import { atMost, logTime, median, memoryOf, openTestEnv, round, withoutTarget } from './measure.ts';
import { loadPods, SIZES } from './pods.ts';

const ROUNDS = 5;

async function syncOnce(testEnv, pods) {
  await testEnv.nats.wipe();
  await eventually('the connection', () => testEnv.bus.connected);
  const checkpoints = await testEnv.record('podtender.sync.>');
  const watcher = await testEnv.run('watcher');
  const marker = await eventually('the marker', () => checkpoints.find(({ synced }) => synced));
  if (marker.objects !== pods) throw new Error(`the watcher stored ${marker.objects} pods of ${pods}`);
  const { peak } = memoryOf(watcher.child.pid);
  await watcher.stop();
  return { ms: Date.parse(marker.time) - logTime(watcher, 'the feed is listing'), peak };
}

async function informerPeak(testEnv, pods) {
  const informer = testEnv.workDir.processes.start('informer', [
    process.execPath,
    'test/bench/baselines/informer.mjs',
    testEnv.cluster.kubeconfig,
  ]);
  await informer.until('the informer to sync', () => informer.log().includes(`holding ${pods} pods`));
  const { peak } = memoryOf(informer.child.pid);
  await informer.stop();
  return peak;
}

/** From the first list request to the marker, with an empty bus and a new process each time. */
export async function* coldSync(cluster) {
  const testEnv = await openTestEnv(cluster);
  const access = testEnv.workDir.write('access.json', { ...cluster.endpoint, token: await testEnv.token('watcher') });
  for (const [index, pods] of SIZES.entries()) {
    await loadPods(testEnv, SIZES[index - 1] ?? 0, pods);
    await sleep(3000);
    const [bare, ours] = [[], []];
    for (let each = 0; each < ROUNDS; each++) {
      bare.push(JSON.parse(await run([process.execPath, 'test/bench/baselines/download.mjs', access])));
      ours.push(await syncOnce(testEnv, pods));
    }
    const [baseline, measured] = [bare, ours].map((runs) => median(runs.map(({ ms }) => ms)));
    const detail = `${measured} ms against ${baseline} ms for a bare paged download; pods of ${round(bare[0].bytes / pods / 1000)} KB; median of ${ROUNDS}`;
    const figure = {
      name: `cold sync, ${pods} pods`,
      value: measured / baseline,
      unit: 'x',
      measured,
      baseline,
      detail,
    };
    // The small sync is over before V8 has compiled its paths, so it measures warm-up.
    if (pods !== SIZES.at(-1)) {
      yield withoutTarget(figure);
      continue;
    }
    yield atMost(1.3, figure);

    const [peak, informer] = [Math.max(...ours.map((each) => each.peak)), await informerPeak(testEnv, pods)].map(round);
    const memory = {
      name: `peak memory, ${pods} pods`,
      value: peak / informer,
      unit: 'x',
      measured: peak,
      baseline: informer,
    };
    yield atMost(0.25, {
      ...memory,
      detail: `${peak} MiB at most, against ${informer} MiB for client-node's informer`,
    });
  }
  await testEnv.close();
}
