import { writeFileSync } from 'node:fs';
import { sleep } from '@podtender/async';
import { expect } from 'vitest';
import { answer } from '../../support/api-proxy.ts';
import { test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';

const names = (published) => published.map(({ object }) => object.metadata.name);

async function defineWidgets(testEnv) {
  const group = `${testEnv.namespace}.example.com`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await testEnv.api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { plural: 'widgets', kind: 'Widget' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  });
  const path = `/apis/${group}/v1/namespaces/${testEnv.namespace}/widgets`;
  await eventually('the CRD to be served', () => testEnv.api('GET', path));
  return (name, spec) =>
    testEnv.api('POST', path, { apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name }, spec });
}

test('a restart resumes the watch with no list, and sees deletes as they really happened', async ({ testEnv }) => {
  await testEnv.createPods('a', 'b');
  const first = await testEnv.start('watcher');
  await testEnv.checkpoint();
  expect(await first.stop()).toBe(0);
  await testEnv.setStatus('a', { phase: 'Succeeded' });
  await testEnv.deletePod('a');
  await testEnv.start('watcher');
  await testEnv.checkpoint();

  expect((await testEnv.states()).a).toMatchObject({
    deleted: { inferred: false },
    object: { status: { phase: 'Succeeded' } },
  });
  expect(testEnv.proxy.of('list')).toHaveLength(1);
});

test('a change that leaves the trimmed object the same publishes nothing, and no secret reaches the bus', async ({
  testEnv,
}) => {
  const container = {
    name: 'app',
    image: 'app:1',
    command: ['run', 'hunter2'],
    env: [{ name: 'KEY', value: 'hunter2' }],
  };
  const published = await testEnv.record();
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  await testEnv.createPod('a', { annotations: { note: 'hunter2' }, spec: { containers: [container] } });
  await testEnv.api('PATCH', `${testEnv.pods}/a`, { metadata: { annotations: { note: 'hunter2 again' } } });
  await testEnv.createPod('last');
  await testEnv.state('last');

  expect(names(published)).toEqual(['a', 'last']);
  expect(JSON.stringify(published)).not.toMatch(/hunter2|managedFields/);
});

test('events that were read but not acknowledged before a crash reach the bus, and none comes twice', async ({
  testEnv,
}) => {
  testEnv.spawn('watcher');
  const first = await testEnv.start('watcher', { heartbeatInterval: '1h', staleAfter: '2h' });
  const published = await testEnv.record();
  await eventually('the watch', () => testEnv.proxy.openWatches.size === 1);
  await testEnv.createPod('p11');
  await testEnv.label('p11', { step: '2' });
  await testEnv.state('p11', ({ object }) => object.metadata.labels);
  expect(names(published)).toEqual(['p11', 'p11']);
  testEnv.nats.process.signal('SIGSTOP');
  await testEnv.createPods('p12', 'p13');
  await sleep(300);
  await testEnv.crash(first);
  await testEnv.nats.stop();
  await testEnv.nats.resume();
  const { p11, ...others } = await eventually('NATS to be back', () => testEnv.states());
  expect(others).toEqual({});

  await testEnv.start('watcher');
  await testEnv.checkpoint();
  const states = await testEnv.states();
  expect(Object.keys(states).sort()).toEqual(['p11', 'p12', 'p13']);
  expect(states.p11.sequence).toBe(p11.sequence);
  expect(testEnv.proxy.of('list')).toHaveLength(1);
});

test('while the bus stalls, publishes stay bounded and the checkpoint stays put', async ({ testEnv }) => {
  const watcher = await testEnv.start('watcher', { maxUnacknowledged: 5, natsTimeout: '60s' });
  await testEnv.checkpoint();
  const published = await testEnv.record('podtender.>');
  testEnv.nats.process.signal('SIGSTOP');
  const pods = await testEnv.createPods(...Array.from({ length: 40 }, (_, index) => `p${index}`));
  await eventually('the bound to be reached', async () => (await watcher.metric('feed_states_total')) >= 5);
  await sleep(1000);
  expect(await watcher.metric('feed_states_total')).toBe(5);
  testEnv.nats.process.signal('SIGCONT');

  await testEnv.checkpoint(({ objects }) => objects === 40);
  const versions = pods.map(({ metadata }) => Number(metadata.resourceVersion));
  for (const [index, { synced, resourceVersion }] of published.entries()) {
    const stored = published.slice(0, index).filter(({ object }) => object).length;
    if (synced)
      expect(versions.filter((version) => version <= Number(resourceVersion)).length).toBeLessThanOrEqual(stored);
  }
  expect(Object.keys(await testEnv.states())).toHaveLength(40);
});

test('a bookmark moves the checkpoint, with no event and no list', async ({ testEnv }) => {
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  const published = await testEnv.record();
  const elsewhere = await testEnv.createPod('x', {
    namespace: await testEnv.addNamespace(`${testEnv.namespace}-other`),
  });
  const { resourceVersion } = elsewhere.metadata;
  testEnv.proxy.endWatches({ type: 'BOOKMARK', object: { kind: 'Pod', metadata: { resourceVersion } } });

  const second = await eventually('a second watch', () => testEnv.proxy.of('watch')[1]);
  expect(second.query).toMatchObject({ resourceVersion, allowWatchBookmarks: 'true' });
  await testEnv.checkpoint((checkpoint) => Number(checkpoint.resourceVersion) >= Number(resourceVersion));
  expect([published, testEnv.proxy.of('list').length]).toEqual([[], 1]);
});

test('a silent watch is opened again from the checkpoint, and that is no failure', async ({ testEnv }) => {
  testEnv.proxy.fault('watch', ({ response }) => response.writeHead(200).flushHeaders());
  const watcher = await testEnv.start('watcher', { watchIdleTimeout: '1500ms' });
  await testEnv.checkpoint();
  await testEnv.createPod('a');
  await testEnv.state('a');

  const [first, second] = testEnv.proxy.of('watch');
  expect(second.query.resourceVersion).toBe(first.query.resourceVersion);
  expect(testEnv.proxy.of('list')).toHaveLength(1);
  expect(watcher.log()).not.toContain('retrying');
});

test('Retry-After is honoured, other failures back off, and there are never two watches', async ({ testEnv }) => {
  testEnv.proxy.fault('watch', answer(429, undefined, { 'retry-after': '2' }));
  testEnv.proxy.fault('watch', answer(503));
  testEnv.proxy.fault('watch', ({ request }) => testEnv.proxy.reset(request));
  await testEnv.start('watcher');
  await eventually('the first watch', () => testEnv.proxy.of('watch')[0]);
  await testEnv.createPod('a');
  await testEnv.state('a');

  const times = testEnv.proxy.of('watch').map(({ at }) => at);
  expect(times).toHaveLength(4);
  for (const [index, least] of [2000, 200, 400].entries())
    expect(times[index + 1] - times[index]).toBeGreaterThanOrEqual(least - 2);
  expect([testEnv.proxy.mostWatchesAtOnce, testEnv.proxy.of('list').length]).toEqual([1, 1]);
});

test('a replaced token file is read again after a 401, with no restart', async ({ testEnv }) => {
  const tokenFile = testEnv.workDir.write('token', 'expired');
  const watcher = await testEnv.start('watcher', {}, { user: { tokenFile } });
  await eventually('the 401 to show', async () => (await watcher.http('/readyz')).text.includes('401'));
  writeFileSync(tokenFile, `${await testEnv.token('watcher')}\n`);

  await testEnv.checkpoint();
  await watcher.ready();
  expect(watcher.log().match(/"msg":"started"/g)).toHaveLength(1);
});

test('a lasting 403 shows in the status and deletes nothing', async ({ testEnv }) => {
  await testEnv.createPod('a');
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  await testEnv.token('watcher', ['nodes']);
  await eventually('the right to be gone', () => {
    testEnv.proxy.endWatches();
    return testEnv.proxy.calls.some(({ code }) => code === 403);
  });

  const { reason } = await testEnv.checkpoint(({ synced }) => !synced);
  expect(reason).toMatch(/403.*give the watcher's ServiceAccount list and watch on pods/);
  expect(await testEnv.cli('status')).toMatchObject({ code: 1, stdout: expect.stringContaining('403') });
  expect((await testEnv.states()).a.deleted).toBeUndefined();
});

test('versions beyond 2^53 survive storage and the bus, and keep their order', async ({ testEnv }) => {
  const shift = 9_007_199_254_740_992n;
  testEnv.proxy.versionShift = shift;
  await testEnv.createPod('a');
  const first = await testEnv.start('watcher');
  await testEnv.checkpoint();
  let version;
  for (const step of ['1', '2', '3'])
    version = String(BigInt((await testEnv.label('a', { step })).metadata.resourceVersion) + shift);
  const state = await testEnv.state('a', ({ object }) => object.metadata.labels?.step === '3');
  expect(state.object.metadata.resourceVersion).toBe(version);
  await first.stop();
  const { resourceVersion } = JSON.parse(
    (await testEnv.bus.manager.streams.getMessage('PODTENDER_STATE', { last_by_subj: 'podtender.sync.>' })).string(),
  );
  await testEnv.start('watcher');
  await testEnv.checkpoint();

  expect(BigInt(resourceVersion)).toBeGreaterThanOrEqual(BigInt(version));
  expect(testEnv.proxy.of('watch')[1].query.resourceVersion).toBe(resourceVersion);
});

test('a resource is absent until its CRD is installed, and other feeds go on', async ({ testEnv }) => {
  const widgets = `widgets.${testEnv.namespace}.example.com`;
  await testEnv.start('watcher', { resources: `pods,${widgets}` });
  const absent = await testEnv.checkpoint(({ phase }) => phase === 'absent', widgets);
  expect(absent).toMatchObject({ synced: false, reason: expect.stringContaining('install its CRD') });
  await testEnv.checkpoint();

  const createWidget = await defineWidgets(testEnv);
  await createWidget('w', {});
  await testEnv.checkpoint(({ synced, objects }) => synced && objects === 1, widgets);
});

test('a pod that stops matching the selector leaves the feed, still showing its old label', async ({ testEnv }) => {
  await testEnv.createPod('a', { labels: { tier: 'web' } });
  await testEnv.start('watcher', {
    resourcesFile: testEnv.workDir.write('r.yaml', 'resource: pods\nlabelSelector: tier=web\n'),
  });
  expect(await testEnv.checkpoint()).toMatchObject({ labelSelector: 'tier=web' });
  await testEnv.label('a', { tier: 'db' });
  expect((await testEnv.state('a', ({ deleted }) => deleted)).object.metadata.labels).toEqual({ tier: 'web' });

  await testEnv.label('a', { tier: 'web' });
  expect((await testEnv.state('a', ({ deleted }) => !deleted)).replaced).toBeUndefined();
});

test('an unknown field survives a line split inside a character, in one shape from list and watch', async ({
  testEnv,
}) => {
  const widgets = `widgets.${testEnv.namespace}.example.com`;
  const spec = { novel: { text: 'żółć 🦀', list: [1, null] } };
  const createWidget = await defineWidgets(testEnv);
  await createWidget('listed', spec);
  testEnv.proxy.chunksOf = (line) => {
    const bytes = Buffer.from(`${line}\n`);
    const inside = bytes.indexOf('🦀') + 2;
    return [bytes.subarray(0, inside), bytes.subarray(inside)];
  };
  const resourcesFile = testEnv.workDir.write('r.yaml', `- resource: ${widgets}\n  fields: [spec]\n`);
  await testEnv.start('watcher', { resourcesFile }, { watched: ['pods', widgets] });
  await testEnv.checkpoint(undefined, widgets);
  const published = await testEnv.record();
  await createWidget('watched', spec);
  await testEnv.state('watched', undefined, widgets);

  const { listed, watched } = await testEnv.states(widgets);
  expect([published.length, watched.object.spec]).toEqual([1, spec]);
  expect({ ...watched.object, metadata: {} }).toEqual({ ...listed.object, metadata: {} });
  expect(Object.keys(watched.object.metadata)).toEqual(Object.keys(listed.object.metadata));
});
