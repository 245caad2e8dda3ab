import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { sleep } from '@podtender/async';
import { Authority, freePort } from '@podtender/sandbox';
import { expect } from 'vitest';
import { answer } from '../../support/api-proxy.ts';
import { test } from '../../support/fixtures.ts';
import { Migrations, REQUIRED, review, waitersOf, webPod } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';

const NO_WAIT = { 'migrations.coderanger.net/no-wait': 'true' };

test("patches only a creation, from the Migrators of the request's namespace, and refuses what is no review", async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  const pod = webPod('web:v2');
  const { response } = await rig.post(review(testEnv.namespace, pod, { dryRun: true }));
  expect(response).toMatchObject({ uid: 'u-1', allowed: true, patchType: 'JSONPatch' });
  expect(JSON.parse(atob(response.patch)).map(({ op, path }) => `${op} ${path}`)).toEqual([
    'add /metadata/annotations',
    'add /spec/initContainers',
  ]);
  expect(waitersOf(await rig.dryRun(pod))).toHaveLength(1);

  for (const unchanged of [
    review(testEnv.namespace, pod, { operation: 'UPDATE' }),
    review(testEnv.ownNamespace, { ...pod, metadata: { ...pod.metadata, namespace: testEnv.namespace } }),
    review(testEnv.namespace, webPod('web:v2', { annotations: { ...NO_WAIT, ...REQUIRED } })),
    review(
      testEnv.namespace,
      webPod('web:v2', { labels: {}, annotations: { 'migrations.coderanger.net/required': 'True' } }),
    ),
  ]) {
    expect((await rig.post(unchanged)).response).toEqual({ uid: 'u-1', allowed: true });
  }
  for (const malformed of [
    '{',
    '[]',
    { request: {} },
    review(testEnv.namespace, { spec: 5 }),
    review(undefined, pod),
  ]) {
    expect((await rig.post(malformed)).status).toBe(400);
  }
  const huge = await rig.post(review(testEnv.namespace, webPod('x'.repeat(7.1 * 2 ** 20))));
  expect(huge.status).toBe(413);
  const post = (body) => fetch(`http://127.0.0.1:${rig.waiterPort}/api/ready`, { method: 'POST', body });
  expect([
    (await post('{')).status,
    (await post('{}')).status,
    await rig.ask('/api/ready', 'web:v2', 'unknown'),
  ]).toEqual([400, 400, { status: 200, text: 'false' }]);
  await rig.reaches('Unknown');
  expect([await rig.allJobs(), await rig.injector.metric('admissions_total{outcome="malformed"}')]).toEqual([[], 6]);
});

test('the waiter passes restricted Pod Security and a quota on limits, and a copied pod keeps just one', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start({ runner: false });
  await rig.createMigrator();
  await testEnv.api('PATCH', `/api/v1/namespaces/${testEnv.namespace}`, {
    metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
  });
  const hard = { 'limits.cpu': 4, 'limits.memory': '4Gi', 'requests.cpu': 4, 'requests.memory': '4Gi' };
  await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/resourcequotas`, {
    metadata: { name: 'compute' },
    spec: { hard },
  });
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  const app = { name: 'app', image: 'web:v2', securityContext, resources: { limits: { cpu: '1', memory: '1Gi' } } };
  await eventually('the quota to be enforced', () =>
    rig.dryRun(webPod('', { spec: { containers: [{ ...app, resources: {} }] } })).then(
      () => false,
      ({ message }) => message.includes('must specify limits'),
    ),
  );

  const pod = await rig.createPod('strict', '', { spec: { containers: [app] } });
  expect([waitersOf(pod).length, pod.status.qosClass]).toEqual([1, 'Guaranteed']);
  const { labels, annotations } = pod.metadata;
  const copy = await rig.createPod('copy', '', {
    labels,
    annotations,
    spec: { ...pod.spec, containers: [{ ...app, image: 'web:v3' }] },
  });
  expect([waitersOf(copy).map(({ args }) => args[1]), copy.metadata.annotations['podtender.io/releases']]).toEqual([
    ['web:v3'],
    '{"db":"web:v3"}',
  ]);
});

test('without the bus it asks the API server, and without that a required pod is denied', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).register();
  await testEnv.nats.stop();
  rig.injector = await rig.startInjector({}, {});
  await eventually('a denial', () =>
    rig.dryRun(webPod('web:v2', { annotations: REQUIRED })).then(
      () => false,
      ({ message }) => message.includes('no migrators found matching pod'),
    ),
  );
  await rig.createMigrator({ migrated: 'web:v1' });
  expect(waitersOf(await rig.dryRun(webPod('web:v1', { annotations: REQUIRED })))).toEqual([]);
  const waiter = rig.startWaiter(waitersOf(await rig.dryRun(webPod('web:v2')))[0].args);
  await waiter.says('has not started its Job yet');

  const clearFault = testEnv.proxy.fault(({ path }) => path.includes('/migrators'), answer(500), Infinity);
  await expect(rig.dryRun(webPod('web:v1', { annotations: REQUIRED }))).rejects.toThrow('podtender cannot tell');
  expect((await rig.post(review(testEnv.namespace, webPod('web:v1')))).status).toBe(503);
  await waiter.says('it answered 503');
  clearFault();
  await rig.markMigrated('web:v2');
  expect(await waiter.exited).toBe(0);
});

test('with every injector down, only required pods and those beside a Migrator are refused', async ({ testEnv }) => {
  const other = await testEnv.addNamespace(`${testEnv.namespace}-other`);
  const rig = await new Migrations(testEnv).register([testEnv.namespace, other]);
  [, rig.injector] = await Promise.all([rig.startWatcher(), rig.startInjector()]);
  await rig.createMigrator();
  const entries = async () =>
    (await testEnv.api('GET', rig.webhookPath('namespaces'))).webhooks.map(({ failurePolicy }) => failurePolicy).join();
  await eventually('the namespace to be guarded', async () => (await entries()) === 'Fail,Ignore,Ignore');
  await rig.injector.stop();

  const admitted = (pod, namespace) =>
    rig.dryRun(pod, namespace).then(
      () => true,
      ({ message }) => (message.includes('failed calling webhook') ? false : message),
    );
  const unrelated = webPod('x:1', { labels: {} });
  await eventually('the API server to know', async () => (await admitted(unrelated)) === false);
  expect({
    exempt: await admitted(webPod('x:1', { annotations: NO_WAIT })),
    elsewhere: await admitted(unrelated, other),
    requiredElsewhere: await admitted(webPod('x:1', { annotations: REQUIRED }), other),
  }).toEqual({ exempt: true, elsewhere: true, requiredElsewhere: false });

  await testEnv.api('DELETE', `${rig.migrators}/db`);
  await rig.startInjector();
  await eventually('the namespace to be let go', async () => (await entries()) === 'Ignore');
});

test('two replicas rotate one certificate, and every new connection is trusted throughout', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).register();
  const quick = { certLifetime: '24s', webhookSyncInterval: '1s' };
  const second = await freePort();
  await Promise.all([rig.startInjector(quick), rig.startInjector({ ...quick, webhookPort: second, waiterPort: 0 })]);
  const body = review(testEnv.namespace, {}, { operation: 'UPDATE' });
  const ports = [rig.port, second];
  await eventually('both to listen', () => Promise.all(ports.map((port) => rig.post(body, { port }))));

  const seen = ports.map(() => new Set());
  const began = Date.now();
  while (seen.some(({ size }) => size < 2) && Date.now() - began < 60_000) {
    for (const end of ['required', 'namespaces']) {
      const ca = atob((await testEnv.api('GET', rig.webhookPath(end))).webhooks[0].clientConfig.caBundle);
      for (const [index, port] of ports.entries()) seen[index].add((await rig.post(body, { port, ca })).fingerprint256);
    }
    await expect(rig.dryRun(webPod('x:1', { annotations: REQUIRED }))).rejects.toThrow('no migrators found');
    await sleep(200);
  }
  expect([seen[0].size, seen[0]]).toEqual([2, seen[1]]);
});

test("serves cert-manager's files as they change, and passes its bundle on", async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).register();
  const authority = await Authority.create();
  const [first, second] = [await authority.issue('CN=a', ['127.0.0.1']), await authority.issue('CN=b', ['127.0.0.1'])];
  const files = {
    tlsCertFile: testEnv.workDir.write('tls.crt', first.certificate),
    tlsKeyFile: testEnv.workDir.write('tls.key', first.key),
  };
  const required = await testEnv.api('GET', rig.webhookPath('required'));
  required.webhooks[0].clientConfig.caBundle = btoa(authority.certificate);
  await testEnv.api('PUT', rig.webhookPath('required'), required);
  rig.injector = await rig.startInjector({ ...files, webhookSyncInterval: '200ms' });
  await rig.createMigrator();
  const served = async () => (await rig.post({}, { ca: authority.certificate })).fingerprint256;
  const before = await served();

  for (const [content, trouble] of [
    ['', /certificate.*tls.crt is empty/],
    [second.certificate, /certificate.*mismatch/],
  ]) {
    writeFileSync(files.tlsCertFile, content);
    await eventually(`${trouble} to be told`, async () => trouble.test((await rig.injector.http('/readyz')).text));
    expect(await served()).toBe(before);
  }
  writeFileSync(files.tlsKeyFile, second.key);
  await eventually('the new certificate', async () => (await served()) !== before);
  expect(await rig.injector.metric('certificate_expiry_seconds')).toBeGreaterThan(300 * 86_400);
});

test('a waiter outlasts an endpoint that is down, drops it or answers nonsense, and only a true releases it', async ({
  testEnv,
}) => {
  const port = await freePort();
  const waiter = new Migrations(testEnv).startWaiter(
    ['wait-for-migration', 'web:v2', 'shop', 'db'],
    `127.0.0.1:${port}`,
  );
  await waiter.says('ECONNREFUSED');
  const answers = [
    (response) => response.destroy(),
    (response) => response.writeHead(500).end('{"ready":true}'),
    (response) => response.end('true\n<html>'),
    (response) => response.end('{"ready":"true","why":"one\\u001b[2J"}'),
    (response) => response.end('{"ready":true}'),
  ];
  const server = createServer((_, response) => answers.shift()(response)).listen(port, '127.0.0.1');
  await once(server, 'listening');
  expect([await waiter.exited, answers.length, waiter.log().includes('\u001b')]).toEqual([0, 0, false]);
  server.close();

  const stopped = new Migrations(testEnv).startWaiter(
    ['wait-for-migration', 'web:v2', 'shop', 'db'],
    `127.0.0.1:${port}`,
  );
  await stopped.says('cannot ask');
  expect(await stopped.stop()).toBe(1);
});
