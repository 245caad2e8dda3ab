import { once } from 'node:events';
import tls from 'node:tls';
import { sleep } from '@podtender/async';
import { openWatch } from '@podtender/kube';
import { Authority, freePort } from '@podtender/sandbox';
import { Migrations, review, waitersOf } from '../support/migrations.ts';
import { eventually } from '../support/test-env.ts';
import { atLeast, atMost, median, openTestEnv, round } from './measure.ts';
import { realisticPod } from './pods.ts';

const MIGRATORS = 1000;
const CONNECTIONS = 16;
const ROUNDS = 7;
const ROUND_MS = 1500;
const ROLLOUTS = 15;
const ADMISSION_WAIT_MS = 1000;
/** migrations-operator's waiter asks every 5 s. */
const ORIGINAL_MEAN_MS = 2500;

/** Reviews answered in a second. It writes ready-made bytes, so that the server is what limits it. */
async function throughput(port, body, expected) {
  const head = `POST /mutate-v1-pod HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}`;
  const request = Buffer.from(`${head}\r\n\r\n${body}`);
  const sockets = Array.from({ length: CONNECTIONS }, () =>
    tls.connect({ port, host: '127.0.0.1', rejectUnauthorized: false }),
  );
  await Promise.all(sockets.map((socket) => once(socket, 'secureConnect')));
  const began = performance.now();
  let answered = 0;
  const drive = (socket) =>
    new Promise((resolve, reject) => {
      socket.on('error', reject).on('data', (answer) => {
        if (!answer.includes(expected)) return reject(new Error(`a wrong answer: ${answer}`));
        answered++;
        return performance.now() - began < ROUND_MS ? socket.write(request) : resolve(socket.destroy());
      });
      socket.write(request);
    });
  await Promise.all(sockets.map(drive));
  return (answered * 1000) / (performance.now() - began);
}

async function* admission(testEnv, rig) {
  const { certificate, key } = await (await Authority.create()).issue('CN=baseline', ['127.0.0.1']);
  const port = await freePort();
  const files = [testEnv.workDir.write('baseline.crt', certificate), testEnv.workDir.write('baseline.key', key)];
  const bare = testEnv.workDir.processes.start('baseline', [
    process.execPath,
    'test/bench/baselines/allow.mjs',
    ...files,
    String(port),
  ]);
  await bare.until('it to listen', () => bare.log().includes('https://'));
  for (const [name, app, expected] of [
    ['a pod that no Migrator selects', 'other', '"allowed":true}'],
    ['a pod that gets a waiter', 'app-500', '"patch":'],
  ]) {
    const pod = realisticPod(1);
    const body = JSON.stringify(
      review(testEnv.namespace, { ...pod, metadata: { ...pod.metadata, labels: { ...pod.metadata.labels, app } } }),
    );
    const rounds = [];
    for (let turn = 0; turn <= ROUNDS; turn++) {
      rounds.push([await throughput(port, body, '"allowed":true}'), await throughput(rig.port, body, expected)]);
    }
    const [baseline, measured] = [0, 1].map((side) => round(median(rounds.slice(1).map((pair) => pair[side]))));
    const detail = `${measured} against ${baseline} reviews a second, of ${body.length} bytes, with ${MIGRATORS} Migrators in the pod's namespace`;
    yield atLeast(0.75, {
      name: `admission throughput, ${name}`,
      value: measured / baseline,
      unit: 'x',
      measured,
      baseline,
      detail,
    });
  }
  await bare.stop();
}

async function* release(testEnv, rig) {
  await (
    await rig.startRunner({ settleTime: '0s', admissionWait: `${ADMISSION_WAIT_MS}ms` }, { direct: true })
  ).ready();
  await eventually(
    'the runner to be idle',
    async () =>
      (await rig.runner.metric('work_steps_total')) >= MIGRATORS && (await rig.runner.metric('work_keys')) === 0,
    180_000,
  );
  await rig.createMigrator();
  const times = [];
  for (let version = 1; version <= ROLLOUTS; version++) {
    const image = `web:v${version}`;
    const waiter = rig.startWaiter(waitersOf(await rig.createPod(`v${version}`, image))[0].args);
    await waiter.says('is running');
    const job = await rig.jobOf(image);
    const began = performance.now();
    await Promise.all([rig.endPod(job.pod, 0), waiter.exited]);
    times.push(performance.now() - began);
  }
  const measured = round(median(times));
  const detail = `median ${measured} ms, slowest ${round(Math.max(...times))} ms of ${ROLLOUTS}, against the ${ORIGINAL_MEAN_MS} ms mean of a 5 s poll`;
  yield atMost(0.1, {
    name: "the Job's pod succeeded to waiter exit",
    value: measured / ORIGINAL_MEAN_MS,
    unit: 'x',
    measured,
    baseline: ORIGINAL_MEAN_MS,
    detail,
  });
}

async function untilPostJob(testEnv, rig, resourceVersion) {
  const options = { resourceVersion, idleMs: 60_000, signal: testEnv.signal };
  for await (const { type, object } of await openWatch(testEnv.kube, { path: rig.jobs }, options)) {
    if (type === 'ADDED' && object.metadata.name === 'db-post') return performance.now();
  }
}

async function* postStep(testEnv, rig) {
  await testEnv.api('DELETE', `${testEnv.pods}?gracePeriodSeconds=0`);
  await rig.release('p0', 'web:p0');
  const times = [];
  for (let version = 1; version <= ROLLOUTS; version++) {
    const image = `web:p${version}`;
    await rig.release(`p${version}`, image);
    await rig.patchSpec({ post: { command: ['contract'], delay: '0' } });
    await rig.postReaches('WaitingForOldPods', image);
    // So that no reconcile is already on its way.
    await sleep(700);
    const created = untilPostJob(testEnv, rig, (await testEnv.api('GET', rig.jobs)).metadata.resourceVersion);
    const began = performance.now();
    await testEnv.deletePod(`p${version - 1}`);
    times.push((await created) - began - ADMISSION_WAIT_MS);
    await rig.endPod((await rig.jobOf(image, '-post')).pod, 0);
    await rig.postReaches('PostMigrationsSucceeded', image);
  }
  const detail = `the slowest of ${ROLLOUTS}; median ${round(median(times))} ms`;
  const name = 'last old pod removed to post Job, less the wait for admissions';
  yield atMost(1000, { name, value: Math.max(...times), unit: 'ms', detail });
}

export async function* migrations(cluster) {
  const testEnv = await openTestEnv(cluster);
  const rig = new Migrations(testEnv);
  for (let made = 0; made < MIGRATORS; made += 20) {
    const names = Array.from({ length: 20 }, (_, index) => `app-${made + index}`);
    await Promise.all(
      names.map((name) => rig.createMigrator({ name, spec: { selector: { matchLabels: { app: name } } } })),
    );
  }
  await rig.start({ runner: false });
  yield* admission(testEnv, rig);
  yield* release(testEnv, rig);
  yield* postStep(testEnv, rig);
  await rig.injector.stop();
  await testEnv.close();
}
