// Requests a minute, as the API server counts them: in its audit log, which names each request's user agent.
import { createReadStream, statSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { sleep } from '@podtender/async';
import { CLUSTER_SERVICES } from '@podtender/manifests';
import { startAlertmanager, startReceiver } from '../support/sinks.ts';
import { eventually } from '../support/test-env.ts';
import { atLeast, atMost, memoryOf, openTestEnv, round } from './measure.ts';
import { realisticPod } from './pods.ts';

/** The watcher reopens its silent watches this often, all at once, and a shorter window could miss that. */
const WINDOW_MS = 150_000;
const [PODS, STUCK, POST_STEPS] = [15_000, [200, 2000], 300];
const LATE = ['late-1', 'late-2', 'late-3'];
const OPEN_AFTER_S = 10;
const SERVICES = [...CLUSTER_SERVICES, 'diagnoser'];
const LONG = 900_000;

async function requestsPerMinute({ dir }) {
  const log = join(dir, 'data', 'audit.log');
  const start = statSync(log).size;
  await sleep(WINDOW_MS);
  const counts = new Map();
  for await (const line of createInterface(createReadStream(log, { start, end: statSync(log).size }))) {
    const service = /"userAgent":"podtender-([-\w]+)/.exec(line)?.[1];
    if (service) counts.set(service, (counts.get(service) ?? 0) + 60_000 / WINDOW_MS);
  }
  const total = [...counts.values()].reduce((a, b) => a + b, 0);
  return {
    total,
    detail: [...counts]
      .map(([service, count]) => `${service} ${round(count)}`)
      .sort()
      .join(', '),
  };
}

async function inParallel(count, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

const post = (testEnv, path, body) => testEnv.kube.send({ method: 'POST', path, body });
const setStatus = (testEnv, path, status) =>
  testEnv.kube.send({ method: 'PATCH', path: `${path}/status`, body: { status } });

async function addServingPod(testEnv, pod) {
  const path = `/api/v1/namespaces/${pod.metadata.namespace ?? testEnv.namespace}/pods`;
  await post(testEnv, path, pod);
  const containerStatuses = pod.spec.containers.map(({ name, image }) => ({
    ...{ name, image, imageID: image, restartCount: 0, ready: true, state: { running: {} } },
  }));
  const conditions = [{ type: 'Ready', status: 'True' }];
  await setStatus(testEnv, `${path}/${pod.metadata.name}`, { phase: 'Running', conditions, containerStatuses });
}

/** With no owner, so that each is an incident of its own. */
function addStuckPod(testEnv, name) {
  const { metadata, spec } = realisticPod(0);
  return post(testEnv, testEnv.pods, {
    metadata: { ...metadata, name, labels: { stuck: 'true' }, ownerReferences: undefined },
    spec: { ...spec, schedulingGates: [{ name: 'example.com/licence' }] },
  });
}

/** Its release is migrated and has a pod that is not Ready, which its post step waits for. */
async function addWaitingPostStep(testEnv, namespace, index) {
  const [name, image] = [`app-${index}`, `app-${index}:2`];
  const migrators = `/apis/migrations.coderanger.net/v1beta1/namespaces/${namespace}/migrators`;
  const spec = { selector: { matchLabels: { app: name } }, command: ['migrate'], post: { command: ['contract'] } };
  await post(testEnv, migrators, {
    apiVersion: 'migrations.coderanger.net/v1beta1',
    kind: 'Migrator',
    metadata: { name },
    spec,
  });
  const history = [{ release: image, result: 'Succeeded', post: { state: 'Waiting', step: spec.post } }];
  await setStatus(testEnv, `${migrators}/${name}`, { history, lastSuccessfulMigration: image });
  await testEnv.createPod(name, { namespace, labels: { app: name }, spec: { containers: [{ name: 'app', image }] } });
}

/** The injector keeps these up to date, which is a part of its load. */
async function addWebhookObjects(testEnv) {
  const { ownNamespace } = testEnv;
  await testEnv.addNamespace(ownNamespace);
  await post(testEnv, `/api/v1/namespaces/${ownNamespace}/secrets`, { metadata: { name: 'podtender-injector-tls' } });
  const webhook = {
    name: 'required.podtender.io',
    clientConfig: { url: 'https://127.0.0.1:1/mutate-v1-pod' },
    ...{ admissionReviewVersions: ['v1'], sideEffects: 'None', rules: [] },
  };
  for (const end of ['required', 'namespaces']) {
    const body = {
      metadata: { name: `${ownNamespace}-podtender-${end}` },
      webhooks: end === 'required' ? [webhook] : [],
    };
    await post(testEnv, '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations', body);
  }
  return { webhookName: `${ownNamespace}-podtender`, certSecret: 'podtender-injector-tls' };
}

async function* oneProcess(testEnv, settings) {
  const flags = Object.entries(settings).map(
    ([key, value]) => `--${key.replace(/[A-Z]/g, '-$&').toLowerCase()}=${value}`,
  );
  const all = await testEnv.launch('all', ['all'], flags, {
    KUBECONFIG: testEnv.cluster.kubeconfig,
    NATS_URL: testEnv.nats.url('admin'),
    PODTENDER_OWN_NAMESPACE: testEnv.ownNamespace,
  });
  await all.ready();
  await sleep(5000);
  const { total, detail } = await requestsPerMinute(testEnv.cluster);
  yield atMost(150, { name: 'API load, idle, one process', value: total, unit: 'requests a minute', detail });
  await all.stop();
}

/** With the chart's replicas. */
async function startInstall(testEnv, injector, sinks) {
  const own = {
    watcher: { services: SERVICES.join() },
    injector,
    diagnoser: { ...sinks, openAfter: `${OPEN_AFTER_S}s`, resolveAfter: '1s' },
  };
  const started = new Map();
  for (const name of ['watcher', 'injector', ...SERVICES]) {
    const service = await testEnv.run(name, {
      ...(/injector|runner|diagnoser/.test(name) && { namespaces: '' }),
      ...own[name],
    });
    await service.ready();
    started.set(name, service);
  }
  await sleep(5000);
  return started;
}

export async function* apiLoad(cluster) {
  const testEnv = await openTestEnv(cluster);
  const pager = await startReceiver(testEnv);
  const sinks = { alertmanagerUrl: await startAlertmanager(testEnv, pager), webhookUrl: 'http://127.0.0.1:1/' };
  const injector = await addWebhookObjects(testEnv);
  yield* oneProcess(testEnv, { ...injector, ...sinks });
  const services = await startInstall(testEnv, injector, sinks);
  const idle = await requestsPerMinute(cluster);
  yield atMost(150, {
    name: 'API load, idle, default install',
    value: idle.total,
    unit: 'requests a minute',
    detail: idle.detail,
  });
  const added = async (load) => {
    await sleep(15_000);
    const { total, detail } = await requestsPerMinute(cluster);
    const figure = { name: `API load, added by ${load}`, value: total - idle.total, unit: 'requests a minute' };
    return atMost(50, { ...figure, baseline: idle.total, detail });
  };

  const paged = (status) =>
    new Set(
      pager.heard.flatMap(({ alerts }) =>
        alerts.flatMap((alert) => (alert.status === status && alert.labels.cause === 'gated' ? alert.labels.name : [])),
      ),
    );
  for (const [index, count] of STUCK.entries()) {
    const from = STUCK[index - 1] ?? 0;
    if (index > 0) await inParallel(PODS - count, (each) => addServingPod(testEnv, realisticPod(each)));
    await inParallel(count - from, (each) => addStuckPod(testEnv, `stuck-${from + each}`));
    await eventually(`${count} alerts`, () => paged('firing').size >= count, LONG);
    yield await added(`${count} stuck pods`);
  }

  const delays = [];
  for (const name of LATE) {
    const events = await testEnv.record(`podtender.event.incident.opened.*.${name}`);
    await addStuckPod(testEnv, name);
    const dueAt = Date.now() + OPEN_AFTER_S * 1000;
    await eventually('its incident', () => events.length > 0);
    delays.push(Date.parse(events[0].time) - dueAt);
  }
  const among = `${STUCK.at(-1)} stuck pods among ${PODS}`;
  yield atMost(2000, {
    name: 'an incident opens after it is due',
    value: Math.max(...delays),
    unit: 'ms',
    detail: `the slowest of 3, with ${among}`,
  });
  const { now, peak } = memoryOf(services.get('diagnoser').child.pid);
  yield atMost(150, {
    name: 'diagnoser, memory',
    value: now,
    unit: 'MiB',
    detail: `with ${among}; its peak was ${round(peak)} MiB`,
  });

  // One call for all of them can outlast the minute that the API server allows a request.
  await inParallel(STUCK.at(-1), (index) => testEnv.deletePod(`stuck-${index}`));
  for (const name of LATE) await testEnv.deletePod(name);
  await eventually('the resolutions', () => paged('resolved').size >= paged('firing').size, LONG);
  await addStuckPod(testEnv, 'afterwards');
  await eventually('a new alert', () => paged('firing').has('afterwards'));
  yield atLeast(STUCK.at(-1), {
    name: 'incidents that Alertmanager heard open and resolve, beside a dead webhook',
    value: [...paged('resolved')].filter((name) => name.startsWith('stuck') && paged('firing').has(name)).length,
    unit: 'incidents',
    detail: 'and it heard of a new one afterwards',
  });
  await testEnv.deletePod('afterwards');

  const namespace = await testEnv.addNamespace(`${testEnv.namespace}-post`);
  testEnv.keepPods();
  await services.get('migration-runner').stop();
  await inParallel(POST_STEPS, (index) => addWaitingPostStep(testEnv, namespace, index));
  await testEnv.run('migration-runner', { namespaces: '' });
  const waiting = async () => {
    const { items } = await testEnv.api(
      'GET',
      `/apis/migrations.coderanger.net/v1beta1/namespaces/${namespace}/migrators`,
    );
    return items.filter(({ status }) => status.conditions?.some(({ reason }) => reason === 'WaitingForReadyPod'))
      .length;
  };
  await eventually('the post steps to wait', async () => (await waiting()) === POST_STEPS, LONG);
  // The diagnoser reads each once more when it counts as stuck, and opens its incident.
  await sleep(150_000);
  yield await added(`${POST_STEPS} waiting post steps`);
  await testEnv.close();
}
