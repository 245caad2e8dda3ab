import { sleep, withTimeout } from '@podtender/async';
import { STATE_STREAM } from '@podtender/contracts';
import { CLUSTER_SERVICES } from '@podtender/manifests';
import { eventually } from '../support/test-env.ts';
import { atMost, memoryOf, openTestEnv, processorSecondsOf, round, withoutTarget } from './measure.ts';
import { Replay } from './replay.ts';

const SIZES = [15_000, 150_000];
const FLAT = ['sidecar-unmounter', 'injector', 'migration-runner', 'disk-provisioner'];
const CHANGES_PER_SECOND = 1000;
const REPLACED_PER_SECOND = 50;
/** The chart's default. */
const NATS_LIMIT_MIB = 1024;
const LOAD_SECONDS = 40;
const PATIENCE_MS = 600_000;
const REPLAYED = 'pods and nodes come from a replay, not from the API server';

const startWatcher = (testEnv, settings) =>
  testEnv.start('watcher', { services: CLUSTER_SERVICES.join(), namespaces: '', ...settings });
const untilReady = ({ http, name }) =>
  eventually(`${name} to be ready`, async () => (await http('/readyz')).status === 200, PATIENCE_MS);

async function startAll(cluster, size, { replacing = false, settings }) {
  const testEnv = await openTestEnv(cluster);
  const replay = await Replay.start(testEnv, size, replacing);
  const services = {};
  for (const name of CLUSTER_SERVICES.slice(1)) {
    services[name] = await testEnv.start(name, settings[name]);
  }
  const began = performance.now();
  services.watcher = await startWatcher(testEnv, settings.watcher);
  await eventually(
    'the pods',
    async () => (await services.watcher.metric('feed_synced{resource="pods"')) === 1,
    PATIENCE_MS,
  );
  await Promise.all(Object.values(services).map(untilReady));
  return { testEnv, replay, services, seconds: (performance.now() - began) / 1000 };
}

/** Changes pods at a steady rate, and calls `each` once a second. */
async function changeFor(seconds, perSecond, replay, each) {
  const began = performance.now();
  let made = 0;
  for (let second = 1; second <= seconds; second++) {
    while (performance.now() - began < second * 1000) {
      const due = Math.floor(((performance.now() - began) / 1000) * perSecond);
      replay.change(due - made);
      made = due;
      await sleep(20);
    }
    each(second);
  }
}

/** How many messages the consumer that is furthest behind has yet to take. */
async function behindOf(testEnv, counts = () => true) {
  const consumers = await testEnv.bus.manager.consumers.list(STATE_STREAM).next();
  return Math.max(...consumers.filter(counts).map(({ num_pending }) => num_pending));
}

/** In changes: what the watcher has not published yet, and what its slowest consumer has not taken. */
async function backlog({ testEnv, replay, services }, publishedBefore) {
  const version = replay.version;
  // A sweep or an audit begins behind on purpose.
  const follows = ({ created, config }) =>
    config.durable_name || Date.now() - Date.parse(created) > LOAD_SECONDS * 1000;
  const [published, behind] = await Promise.all([
    services.watcher.metric('feed_states_total{resource="pods"'),
    behindOf(testEnv, follows),
  ]);
  return { unpublished: Math.max(0, version - (published - publishedBefore)), behind };
}

async function* underLoad(run) {
  const { testEnv, replay, services } = run;
  const processes = Object.entries({ ...services, NATS: testEnv.nats.process });
  const used = () => processes.map(([, { child }]) => processorSecondsOf(child.pid));
  const usedBefore = used();
  const publishedBefore = (await services.watcher.metric('feed_states_total{resource="pods"')) - replay.version;
  const stops = [];
  await changeFor(LOAD_SECONDS, CHANGES_PER_SECOND, replay, () => stops.push(replay.finishPod()));
  const { unpublished, behind } = await backlog(run, publishedBefore);
  const cores = used().map((seconds, index) => (seconds - usedBefore[index]) / LOAD_SECONDS);
  yield withoutTarget({
    name: 'processor time under load',
    value: cores.reduce((sum, each) => sum + each),
    unit: 'cores',
    detail: processes.map(([name], index) => `${name} ${cores[index].toFixed(2)}`).join(', '),
  });
  yield atMost(CHANGES_PER_SECOND, {
    name: 'changes behind',
    value: unpublished + behind,
    unit: 'changes',
    detail: `after ${LOAD_SECONDS} s of ${CHANGES_PER_SECOND} a second; ${unpublished} of them in the watcher`,
  });
  const ways = (await withTimeout(Promise.all(stops), PATIENCE_MS, 'the stops')).sort((a, b) => a.stopped - b.stopped);
  const { published, read, stopped } = ways.at(-1);
  const trace = `the watcher published it after ${round(published)} ms, and the unmounter read it after ${round(read)}`;
  const detail = `the slowest of ${ways.length} under that load, with a sweep every 10 s: ${trace}; the median is ${round(ways[ways.length >> 1].stopped)} ms`;
  yield atMost(1000, { name: 'finished pod to its stop', value: stopped, unit: 'ms', detail });
}

async function* takeovers({ testEnv, replay, services }) {
  let leader = services.watcher;
  const lists = replay.lists;
  for (const [signal, target, how] of [
    ['SIGTERM', 2, 'a clean stop'],
    ['SIGKILL', 20, 'a kill'],
  ]) {
    const standby = await startWatcher(testEnv);
    await untilReady(standby);
    await eventually('the standby to have read the stream', async () => (await behindOf(testEnv)) === 0, PATIENCE_MS);
    const began = performance.now();
    void leader.stop(signal);
    await eventually(
      'the standby to take over',
      async () => (await standby.metric('feed_synced{resource="pods"')) === 1,
      PATIENCE_MS,
    );
    yield atMost(target, {
      name: `takeover after ${how}`,
      value: (performance.now() - began) / 1000,
      unit: 's',
      detail: 'until the feed of pods is synced again',
    });
    leader = standby;
  }
  const resources = new Set(testEnv.proxy.of('watch').map(({ path }) => path)).size;
  const detail = `the most at once, of ${resources} resources, with every service and a standby`;
  yield atMost(1, {
    name: 'watches for each resource',
    value: testEnv.proxy.mostWatchesAtOnce / resources,
    unit: 'watches',
    detail,
  });
  yield atMost(0, { name: 'lists in those takeovers', value: replay.lists - lists, unit: 'lists', detail: 'of pods' });
}

export async function* scale(cluster) {
  const measured = [];
  for (const size of SIZES) {
    const run = await startAll(cluster, size, { settings: { 'sidecar-unmounter': { sweepInterval: '10s' } } });
    const { testEnv, services, seconds } = run;
    for await (const figure of underLoad(run)) yield { ...figure, name: `${figure.name}, ${size} pods` };
    const peaks = Object.entries(services).map(([name, { child }]) => [name, memoryOf(child.pid).peak]);
    measured.push({ seconds, ...Object.fromEntries(peaks) });
    const { state } = await testEnv.bus.manager.streams.info(STATE_STREAM);
    yield atMost(NATS_LIMIT_MIB, {
      name: `NATS's peak, ${size} pods`,
      value: memoryOf(testEnv.nats.process.child.pid).peak,
      unit: 'MiB',
      detail: `a stream of ${round(state.bytes / 2 ** 20)} MiB; ${peaks.map(([name, peak]) => `${name} ${round(peak)}`).join(', ')}`,
    });
    if (size === SIZES.at(-1)) yield* takeovers(run);
    await testEnv.close();
  }
  const [small, large] = measured;
  const compared = (key, unit) => ({
    value: large[key] / small[key],
    unit: 'x',
    detail: `${round(large[key])} ${unit} against ${round(small[key])} ${unit}; ${REPLAYED}`,
  });
  yield atMost(250, {
    name: "watcher's peak, 150000 pods",
    value: large.watcher,
    unit: 'MiB',
    detail: `recovery's is ${round(large.recovery)} MiB; ${REPLAYED}`,
  });
  for (const name of FLAT)
    yield atMost(1.2, { name: `${name}'s peak, for ten times the pods`, ...compared(name, 'MiB') });
  yield atMost(10, { name: 'time until all are ready, for ten times the pods', ...compared('seconds', 's') });
}

/** Thirty minutes, so it runs only when it is named. The second five minutes are compared with the last five. */
export async function* churn(cluster) {
  // What is kept of departed pods grows until it expires, which by default takes longer than this runs.
  const settings = { watcher: { tombstoneTtl: '2m' }, recovery: { keepFinished: '2m', tombstoneTtl: '2m' } };
  const { testEnv, replay, services } = await startAll(cluster, SIZES[0], { replacing: true, settings });
  const samples = [];
  const sample = async () => {
    const { state } = await testEnv.bus.manager.streams.info(STATE_STREAM);
    const memory = Object.entries({ ...services, NATS: testEnv.nats.process }).map(([name, { child }]) => [
      `${name}'s memory`,
      memoryOf(child.pid).now,
    ]);
    samples.push({
      ...Object.fromEntries(memory),
      "the stream's size": state.bytes / 2 ** 20,
      consumers: state.consumer_count,
    });
    testEnv.proxy.calls.length = 0;
  };
  await changeFor(1800, REPLACED_PER_SECOND, replay, (second) => second % 10 === 0 && void sample());
  const meanOf = (key, some) => some.reduce((sum, each) => sum + each[key], 0) / some.length;
  for (const key of Object.keys(samples[0])) {
    const [early, late] = [meanOf(key, samples.slice(30, 60)), meanOf(key, samples.slice(-30))];
    yield atMost(1.1, {
      name: `growth of ${key}`,
      value: late / early,
      unit: 'x',
      detail: `${round(late)} against ${round(early)}; ${REPLAYED}`,
    });
  }
  await testEnv.close();
}
