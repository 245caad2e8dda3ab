import { sleep } from '@podtender/async';
import { View } from '@podtender/bus';
import { kubeObjectSchema } from '@podtender/contracts';
import { currentResourceVersion, openWatch } from '@podtender/kube';
import { eventually } from '../support/test-env.ts';
import { atMost, median, openTestEnv, quantile, round } from './measure.ts';
import { loadPods, realisticPod, SIZES } from './pods.ts';

const WARM_UP = 200;
const WRITES = 1000;
const PAUSE_MS = 10;

/** The same writes are timed to a direct watch and to a view, in one process. */
async function measure(testEnv, pods) {
  const [sent, direct, viaBus] = [new Map(), new Map(), new Map()];
  const noteIn = (arrivals, { metadata }) => {
    const mark = metadata.labels?.mark;
    if (sent.has(mark) && !arrivals.has(mark)) arrivals.set(mark, performance.now() - sent.get(mark));
  };
  const stop = new AbortController();
  const { signal } = stop;
  const view = new View(testEnv.bus, {
    resource: 'pods',
    schema: kubeObjectSchema,
    select: (pod) => noteIn(viaBus, pod),
  });
  const viewing = view.run(signal);
  await view.whenFresh(60_000);
  const resourceVersion = await currentResourceVersion(testEnv.kube, '/api/v1/pods', signal);
  const events = await openWatch(testEnv.kube, { path: '/api/v1/pods' }, { resourceVersion, idleMs: 60_000, signal });
  const watching = (async () => {
    for await (const { object } of events) noteIn(direct, object);
  })().catch(() => {});

  for (let index = -WARM_UP; index < WRITES; index++) {
    const mark = `m${pods}-${index}`;
    if (index >= 0) sent.set(mark, performance.now());
    await testEnv.label(realisticPod(index + WARM_UP).metadata.name, { mark });
    await sleep(PAUSE_MS);
  }
  await eventually('every write to arrive', () => direct.size === WRITES && viaBus.size === WRITES);
  stop.abort();
  await Promise.all([viewing, watching]);
  return [[...direct.values()], [...viaBus.values()]];
}

export async function* latency(cluster) {
  const testEnv = await openTestEnv(cluster);
  await testEnv.run('watcher');
  for (const [index, pods] of SIZES.entries()) {
    await loadPods(testEnv, SIZES[index - 1] ?? 0, pods);
    await sleep(3000);
    const [direct, viaBus] = await measure(testEnv, pods);
    const [baseline, measured] = [direct, viaBus].map((times) => round(quantile(times, 0.99)));
    const detail = `p99 ${measured} ms against ${baseline} ms for a direct watch; medians ${round(median(viaBus))} and ${round(median(direct))} ms; ${WRITES} writes`;
    yield atMost(5, {
      name: `write to subscriber, p99 above a direct watch, ${pods} pods`,
      value: measured - baseline,
      unit: 'ms',
      measured,
      baseline,
      detail,
    });
  }
  await testEnv.close();
}
