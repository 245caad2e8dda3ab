import { atMost, median, openTestEnv, quantile, round } from './measure.ts';

const CLASSES = '/apis/node.k8s.io/v1/runtimeclasses';
const WARM_UP = 2000;
const CALLS = 5000;
const BATCH = 100;

/** One call at a time, over warm connections, taking turns so that both meet the same noise. */
export async function* lookUp(cluster) {
  const testEnv = await openTestEnv(cluster);
  await testEnv.api('POST', CLASSES, {
    metadata: { name: 'sandbox' },
    handler: 'kata',
    overhead: { podFixed: { cpu: '250m' } },
  });
  await testEnv.run('watcher', { services: 'runtimeclass-cache' });
  await (await testEnv.run('runtimeclass-cache')).ready();
  const client = await testEnv.client();
  const ways = [() => testEnv.api('GET', `${CLASSES}/sandbox`), () => client.runtimeClass('sandbox')].map((call) => ({
    call,
    times: [],
  }));
  for (let done = 0; done < WARM_UP + CALLS; done += BATCH) {
    for (const { call, times } of ways) {
      for (let each = 0; each < BATCH; each++) {
        const began = performance.now();
        if ((await call()).handler !== 'kata') throw new Error('a wrong answer');
        if (done >= WARM_UP) times.push(performance.now() - began);
      }
    }
  }
  const [baseline, measured] = ways.map(({ times }) => round(quantile(times, 0.99)));
  const [get, bus] = ways.map(({ times }) => round(median(times)));
  const detail = `p99 ${measured} ms against ${baseline} ms for a GET; medians ${bus} and ${get} ms; ${CALLS} calls each`;
  yield atMost(0.5, { name: 'class look-up, p99', value: measured / baseline, unit: 'x', measured, baseline, detail });
  await testEnv.close();
}
