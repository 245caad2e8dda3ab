import { readFileSync, writeFileSync } from 'node:fs';
import { sleep } from '@podtender/async';
import { allPages, StateStore } from '@podtender/bus';
import { APPLICATIONS } from '@podtender/contracts';
import { expect } from 'vitest';
import { answer } from '../support/api-proxy.ts';
import { test } from '../support/fixtures.ts';
import { eventually } from '../support/test-env.ts';

const spec = {
  restartPolicy: 'Never',
  containers: [{ name: 'app', image: 'app:1', resources: { requests: { cpu: '100m' } } }],
};

async function addPod(testEnv, name, id, phase = 'Running', labels = {}) {
  await testEnv.createPod(name, { labels: { applicationId: id, ...labels }, spec });
  await testEnv.setStatus(name, { phase });
}

/** The watcher and two replicas of recovery. */
async function startAll(testEnv, settings) {
  const watcher = await testEnv.start('watcher');
  const replicas = [
    await testEnv.start('recovery', { leaseDuration: '6s', ...settings }),
    await testEnv.start('recovery', { leaseDuration: '6s', ...settings }),
  ];
  const client = await testEnv.client();
  await Promise.all([client.waitUntilRecovered(60_000), ...replicas.map(({ ready }) => ready())]);
  return {
    watcher,
    replicas,
    client,
    stop: (signal) => Promise.all([watcher, ...replicas].map((service) => service.stop(signal))),
  };
}

const changesIn = ({ applications }) =>
  Object.fromEntries(applications.map(({ id, lost, found, finished }) => [id, { lost, found, finished }]));
const news = (some) => ({ lost: [], found: [], finished: [], ...some });
const states = async (client) =>
  Object.fromEntries((await client.applications()).items.map(({ id, state }) => [id, state]));
const lastReport = async (client) => (await client.recoveryReports())[0];
const reportAfter = (client, earlier) =>
  eventually('a new report', async () => {
    const report = await lastReport(client);
    return report.id === earlier.id ? undefined : report;
  });

async function beforeOutage(testEnv) {
  const pods = { p1: 'half', p2: 'half', q1: 'gone', q2: 'gone', 'db-0': 'db', worker: 'batch', steady: 'steady' };
  await Promise.all([
    ...Object.entries(pods).map(([name, id]) => addPod(testEnv, name, id)),
    addPod(testEnv, 'done', 'done', 'Succeeded'),
  ]);
}

async function duringOutage(testEnv) {
  await Promise.all(['p2', 'q1', 'q2', 'db-0', 'done'].map((name) => testEnv.deletePod(name)));
  await Promise.all([
    addPod(testEnv, 'db-0', 'db'),
    addPod(testEnv, 'new', 'new'),
    testEnv.setStatus('worker', { phase: 'Succeeded' }),
    testEnv.label('steady', { touched: 'yes' }),
  ]);
}

const OUTAGE = {
  half: news({ lost: ['p2'] }),
  gone: news({ lost: ['q1', 'q2'] }),
  db: news({ lost: ['db-0'], found: ['db-0'] }),
  batch: news({ finished: ['worker'] }),
  new: news({ found: ['new'] }),
};
const AFTER_OUTAGE = {
  half: 'Running',
  gone: 'Gone',
  db: 'Running',
  batch: 'Succeeded',
  new: 'Running',
  steady: 'Running',
  done: 'Succeeded',
};
const sortedChanges = (report) =>
  JSON.parse(JSON.stringify(changesIn(report), (_, value) => (Array.isArray(value) ? value.toSorted() : value)));

/** Has NATS refuse recovery's writes to some subjects, or with none, accept them again. */
function denyPublishing(testEnv, ...subjects) {
  const file = testEnv.workDir.data('nats.conf');
  const config = JSON.parse(readFileSync(file, 'utf8'));
  config.authorization.users.find(({ user }) => user === 'recovery').permissions.publish.deny = subjects;
  writeFileSync(file, JSON.stringify(config, null, 2));
  const reloads = () => testEnv.nats.process.log().split('Reloaded server configuration').length;
  const before = reloads();
  testEnv.nats.process.signal('SIGHUP');
  return eventually('NATS to reload', () => reloads() > before);
}

test('after everything was stopped and the watch expired, the report has exactly what changed', async ({ testEnv }) => {
  testEnv.spawn('watcher', 'recovery');
  await beforeOutage(testEnv);
  const first = await startAll(testEnv);
  expect(await lastReport(first.client)).toMatchObject({ compared: false, applications: [] });
  await first.stop('SIGKILL');
  const stoppedAt = Date.now();
  await testEnv.crash(first.watcher);
  await testEnv.nats.stop('SIGTERM');
  await duringOutage(testEnv);
  await sleep(1000);
  testEnv.proxy.fault('watch', answer(410));
  await testEnv.nats.resume();
  const { client } = await startAll(testEnv);

  const report = await lastReport(client);
  expect(sortedChanges(report)).toEqual(OUTAGE);
  expect(report.totals).toEqual({ applications: 7, lost: 4, found: 2, finished: 1 });
  expect([Date.parse(report.from) <= stoppedAt, report.gapSeconds >= 1]).toEqual([true, true]);
  expect(await states(client)).toEqual(AFTER_OUTAGE);
  expect((await client.application(testEnv.namespace, 'db')).pods).toEqual({
    pending: 0,
    running: 1,
    succeeded: 0,
    failed: 0,
    lost: 1,
  });
  expect((await testEnv.cli('apps', 'report')).stdout).toMatch(/4 pods lost, 2 found, 1 finished[^]*half +p2 +- +-/);
  expect((await testEnv.cli('apps', 'half', '-n', testEnv.namespace)).stdout).toMatch(
    /half +- +Running +1 running, 1 lost +cpu=100m[^]*p2 +Lost/,
  );
  expect(testEnv.proxy.calls.filter(({ kind }) => kind === 'list' || kind === 'watch')).toHaveLength(2 + 3);
});

test('a gap of the watcher alone is reported too, and what came just before it is not', async ({ testEnv }) => {
  testEnv.spawn('watcher', 'recovery');
  const { watcher, client } = await startAll(testEnv);
  const earlier = await lastReport(client);
  await beforeOutage(testEnv);
  await eventually(
    'the pods to be published',
    async () =>
      (await client.applications()).items.reduce((sum, { pods }) => sum + pods.running + pods.succeeded, 0) === 8,
  );
  await testEnv.crash(watcher);
  await duringOutage(testEnv);
  testEnv.proxy.fault('watch', answer(410));
  await testEnv.start('watcher');

  await reportAfter(client, earlier);
  const reports = await client.recoveryReports(10);
  expect(sortedChanges({ applications: reports.flatMap(({ applications }) => applications) })).toEqual(OUTAGE);
});

test('a pod deleted while only recovery was down is not lost, and a standby takes over with a report', async ({
  testEnv,
}) => {
  testEnv.spawn('watcher', 'recovery');
  await beforeOutage(testEnv);
  const { replicas, client } = await startAll(testEnv);
  const earlier = await lastReport(client);
  replicas[0].signal('SIGSTOP');
  await testEnv.setStatus('q1', { phase: 'Failed' });
  await Promise.all([testEnv.deletePod('p2'), testEnv.deletePod('q1')]);
  await replicas[0].stop('SIGKILL');

  expect(changesIn(await reportAfter(client, earlier))).toEqual({ gone: news({ finished: ['q1'] }) });
  await client.waitUntilRecovered();
  expect((await client.application(testEnv.namespace, 'half')).pods).toMatchObject({ running: 1, lost: 0 });
});

test('after the bus is wiped the live applications come back the same, and none is reported lost', async ({
  testEnv,
}) => {
  await beforeOutage(testEnv);
  const { client } = await startAll(testEnv);
  const before = await client.applications();
  await testEnv.nats.wipe();
  await client.waitUntilRecovered(60_000);

  // The replicas find the new stream one after the other, so one synced answer says nothing of the next.
  const after = await eventually('a synced answer', async () => {
    const page = await client.applications();
    return page.synced ? page : undefined;
  });
  expect(after).toEqual(before);
  expect((await client.recoveryReports(10)).map(({ totals }) => totals.lost)).toEqual(expect.arrayContaining([0]));
  expect((await client.recoveryReports(10)).flatMap(({ applications }) => applications)).toEqual([]);
});

test('a wait names the unsettled application; after a crash half way, the report is that of a clean run', async ({
  testEnv,
}) => {
  testEnv.spawn('watcher', 'recovery');
  await beforeOutage(testEnv);
  const first = await startAll(testEnv);
  const earlier = await lastReport(first.client);
  await first.stop();
  await duringOutage(testEnv);
  testEnv.proxy.fault('watch', answer(410));
  const clearFault = testEnv.proxy.fault('list', answer(500), Infinity);
  await denyPublishing(testEnv, `podtender.state.applications~podtender~io.${testEnv.namespace}.gone`);
  await testEnv.start('watcher');
  const doomed = await testEnv.start('recovery');
  await eventually('it to wait for the marker', async () =>
    (await testEnv.cli('apps', 'wait', '--timeout', '1s')).stderr.includes('waiting for pods'),
  );
  expect(await first.client.applications({ state: 'Gone' })).toMatchObject({ items: [], synced: false });

  clearFault();
  await eventually('the others to settle', async () => (await states(first.client)).new);
  const waited = await testEnv.cli('apps', 'wait', '--timeout', '3s');
  expect([waited.code, waited.stderr]).toEqual([
    3,
    expect.stringMatching(new RegExp(`outstanding: ${testEnv.namespace}/gone\n$`)),
  ]);
  expect(await lastReport(first.client)).toEqual(earlier);

  await doomed.stop('SIGKILL');
  await testEnv.api(
    'DELETE',
    `/apis/coordination.k8s.io/v1/namespaces/${testEnv.ownNamespace}/leases/podtender-recovery`,
  );
  await denyPublishing(testEnv);
  await testEnv.start('recovery');
  expect(await testEnv.cli('apps', 'wait')).toMatchObject({ code: 0, stdout: 'Recovered: 7 applications.\n' });
  expect(sortedChanges(await lastReport(first.client))).toEqual(OUTAGE);
  expect(await states(first.client)).toEqual(AFTER_OUTAGE);
});

test('applications and their pods are listed oldest first, by page, queue and state', async ({ testEnv }) => {
  for (const [name, id] of [
    ['z', 'app02'],
    ['y', 'app01'],
    ['x', 'app01'],
    ['w', 'app02'],
  ]) {
    await addPod(testEnv, name, id, id === 'app01' ? 'Succeeded' : 'Running', { queue: `root.${name}` });
    await sleep(1000);
  }
  const { client } = await startAll(testEnv);
  const ids = async (query) =>
    (await allPages((paging) => client.applications({ ...query, ...paging, limit: 1 }))).items.map(({ id }) => id);
  expect([
    await ids(),
    await ids({ queue: 'root.y' }),
    await ids({ state: 'Running' }),
    await ids({ namespace: 'other' }),
  ]).toEqual([['app02', 'app01'], ['app01'], ['app02'], []]);
  const pods = await allPages((paging) => client.applicationPods(testEnv.namespace, 'app02', { ...paging, limit: 1 }));
  expect(pods.items.map(({ name }) => name)).toEqual(['z', 'w']);

  const { creationTimestamp } = (await testEnv.getPod('z')).metadata;
  const { items, synced } = JSON.parse((await testEnv.cli('apps', '-A', '-o', 'json')).stdout);
  expect([synced, items[0]]).toEqual([
    true,
    {
      namespace: testEnv.namespace,
      id: 'app02',
      queue: 'root.z',
      createdAt: creationTimestamp,
      originator: 'z',
      state: 'Running',
      pods: { pending: 0, running: 2, succeeded: 0, failed: 0, lost: 0 },
      requests: { cpu: '200m' },
    },
  ]);
  expect(await testEnv.cli('apps', 'nobody', '-n', testEnv.namespace)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not found'),
  });
  expect((await testEnv.cli('get', 'apps', '-n', testEnv.namespace)).stdout).toMatch(/app01 +Succeeded/);
});

test('a subscriber sees each change of state, and a finished application go after its time', async ({ testEnv }) => {
  await addPod(testEnv, 'step-1', 'flow', 'Succeeded');
  const { client } = await startAll(testEnv, { keepFinished: '2s', tombstoneTtl: '1s' });
  const seen = [];
  await client
    .view(APPLICATIONS, { onChange: ({ after }) => seen.at(-1) === after?.state || seen.push(after?.state) })
    .whenFresh();
  await testEnv.label('step-1', { delivered: 'again' });
  await testEnv.createPod('step-2', { labels: { applicationId: 'flow' }, spec });
  await eventually('it to be live again', () => seen.includes('Pending'));
  await testEnv.setStatus('step-2', { phase: 'Failed' });
  await Promise.all([testEnv.deletePod('step-1'), testEnv.deletePod('step-2')]);

  await eventually('the tombstone to go', async () => Object.keys(await testEnv.states(APPLICATIONS)).length === 0);
  expect(seen.slice(0, 3).concat(seen.at(-1))).toEqual(['Succeeded', 'Pending', 'Failed', undefined]);
  const events = (await testEnv.busEvents()).filter(({ type }) => type.includes('.application.'));
  expect(events.map(({ type }) => type.split('.').at(-1)).toSpliced(2, events.length - 3)).toEqual([
    'changed',
    'changed',
    'removed',
  ]);
  expect(events[0].data).toMatchObject({ previousState: 'Succeeded', application: { id: 'flow', state: 'Pending' } });
  expect(await testEnv.states('application-pods.podtender.io')).toEqual({});
});

test("any value is safe as an id, the user's rules apply, and a malformed request is told its field", async ({
  testEnv,
}) => {
  const ids = ['a.b *>\r\n\u001b[2J/é', 'x'.repeat(100_000)];
  await Promise.all(
    ids.map((id, index) => testEnv.createPod(`odd-${index}`, { annotations: { 'yunikorn.apache.org/app-id': id } })),
  );
  await testEnv.createPod('ruled', { labels: { run: '7' } });
  const { client } = await startAll(testEnv, {
    rulesFile: testEnv.workDir.write('rules.yaml', 'name: pipeline\nlabel: run\n'),
  });

  for (const [index, id] of ids.entries())
    expect((await client.application(testEnv.namespace, id)).originator).toBe(`odd-${index}`);
  expect((await client.application(testEnv.namespace, '7')).id).toBe('pipeline:7');
  expect((await testEnv.cli('apps', '-A')).stdout).not.toContain('\u001b');
  await expect(client.applications({ limit: 'many' })).rejects.toMatchObject({
    code: 400,
    message: expect.stringMatching(/^limit:/),
  });
  await expect(client.application(testEnv.namespace, 'line\r\nbreak')).rejects.toMatchObject({ code: 404 });
  const reply = await testEnv.bus.connection.request('podtender.rpc.recovery.pods', '{"namespace":', {
    timeout: 10_000,
  });
  expect([reply.headers.get('Nats-Service-Error-Code'), reply.json()]).toEqual([
    '400',
    { error: { code: 400, message: 'the request is not JSON' } },
  ]);
});

test('an application that the stream loses is published again', async ({ testEnv }) => {
  await addPod(testEnv, 'a', 'app');
  await startAll(testEnv, { auditInterval: '300ms' });
  const { app } = await testEnv.states(APPLICATIONS);
  await new StateStore(testEnv.bus).remove(app.sequence);
  expect((await testEnv.state('app', undefined, APPLICATIONS)).object).toEqual(app.object);
});
