import { expect } from 'vitest';
import { answer, status } from '../../support/api-proxy.ts';
import { test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';

const summary = ({ object, deleted }) =>
  `${object.metadata.name}${deleted ? ` deleted, inferred: ${deleted.inferred}` : ''}`;

/** Stores a, b and c, stops the watcher, and changes b, deletes c and adds d behind its back. */
async function changeDuringGap(testEnv) {
  await testEnv.createPods('a', 'b', 'c');
  const first = await testEnv.start('watcher');
  const before = await testEnv.checkpoint();
  await first.stop();
  await testEnv.label('b', { changed: 'yes' });
  await testEnv.deletePod('c');
  await testEnv.createPod('d');
  return { before, published: await testEnv.record() };
}

test('a first start pages through one list, publishes one marker, and watches from the list version', async ({
  testEnv,
}) => {
  const path = `/api/v1/namespaces/${testEnv.namespace}/configmaps`;
  await eventually("the namespace's own ConfigMap", () => testEnv.api('GET', `${path}/kube-root-ca.crt`));
  for (let batch = 0; batch < 1199; batch += 109) {
    await Promise.all(
      Array.from({ length: 109 }, (_, index) => testEnv.api('POST', path, { metadata: { name: `c${batch + index}` } })),
    );
  }
  const published = await testEnv.record('podtender.>');
  await testEnv.start('watcher', { resources: 'configmaps', heartbeatInterval: '1h', staleAfter: '2h' });
  await eventually('the marker', () => published.some(({ synced }) => synced));

  const lists = testEnv.proxy.of('list');
  expect(lists.map(({ query }) => [query.limit, query.resourceVersion])).toEqual(Array(3).fill(['500', undefined]));
  expect(published.filter(({ object }) => object)).toHaveLength(1200);
  expect(published.filter(({ synced }) => synced)).toEqual([published.at(-1)]);
  const { resourceVersion } = JSON.parse(lists[0].body).metadata;
  expect(published.at(-1)).toMatchObject({ resourceVersion, objects: 1200 });
  expect(testEnv.proxy.of('watch').map(({ query }) => query.resourceVersion)).toEqual([resourceVersion]);
});

test('after HTTP 410 it publishes exactly the difference, and then the marker', async ({ testEnv }) => {
  const { published } = await changeDuringGap(testEnv);
  testEnv.proxy.fault('watch', answer(410));
  await testEnv.start('watcher');
  const marker = await testEnv.checkpoint();

  expect(published.map(summary)).toEqual(['b', 'd', 'c deleted, inferred: true']);
  const { c } = await testEnv.states();
  expect(c.object.spec.containers).toMatchObject([{ name: 'app', image: 'app:1' }]);
  expect(marker).toMatchObject({ sequence: c.sequence, objects: 3 });
});

test('an ERROR event with code 410 on an open socket closes it and relists', async ({ testEnv }) => {
  const { published } = await changeDuringGap(testEnv);
  let closed = false;
  testEnv.proxy.fault('watch', ({ response }) => {
    response.on('close', () => (closed = true));
    response
      .writeHead(200)
      .write(`${JSON.stringify({ type: 'ERROR', object: status(410, 'too old resource version') })}\n`);
  });
  await testEnv.start('watcher');
  await testEnv.checkpoint();

  expect(closed).toBe(true);
  expect(published.map(summary)).toEqual(['b', 'd', 'c deleted, inferred: true']);
});

test('a list that fails on its second page deletes nothing and leaves the checkpoint', async ({ testEnv }) => {
  const { before, published } = await changeDuringGap(testEnv);
  testEnv.proxy.fault('watch', answer(410));
  const clearFault = testEnv.proxy.fault(({ query }) => query.continue, answer(500), Infinity);
  await testEnv.start('watcher', { pageSize: 2 });
  await eventually('three failed lists', () => testEnv.proxy.calls.filter(({ query }) => query.continue).length >= 3);

  const during = await testEnv.checkpoint(() => true);
  expect(during).toMatchObject({
    synced: false,
    resourceVersion: before.resourceVersion,
    reason: expect.stringContaining('500'),
  });
  expect(published.map(summary)).toEqual(['b']);
  clearFault();
  await testEnv.checkpoint();
  expect(published.map(summary)).toEqual(['b', 'd', 'c deleted, inferred: true']);
});

test('an expired continue token is not followed; the list starts again with nothing seen', async ({ testEnv }) => {
  await testEnv.createPods('a', 'b', 'c');
  testEnv.proxy.fault(
    ({ query }) => query.continue,
    async (exchange) => {
      await testEnv.deletePod('a');
      answer(410, status(410, 'continue token expired', { metadata: { continue: 'replacement' } }))(exchange);
    },
  );
  await testEnv.start('watcher', { pageSize: 2 });
  await testEnv.checkpoint();

  expect(testEnv.proxy.of('list').map(({ query }) => Boolean(query.continue))).toEqual([false, true, false]);
  expect((await testEnv.states()).a.deleted).toEqual({ inferred: true });
});

test('a name reused during a gap is a delete and an add, and says what it replaced', async ({ testEnv }) => {
  const old = await testEnv.createPod('web-0');
  await testEnv.setStatus('web-0', { phase: 'Running' });
  const first = await testEnv.start('watcher');
  await testEnv.checkpoint();
  await first.stop();
  await testEnv.deletePod('web-0');
  const fresh = await testEnv.createPod('web-0');
  const published = await testEnv.record();
  testEnv.proxy.fault('watch', answer(410));
  await testEnv.start('watcher');
  await testEnv.checkpoint();

  const replaced = { uid: old.metadata.uid, phase: 'Running', inferred: true };
  expect(published.map(({ object, deleted, replaced }) => [object.metadata.uid, deleted, replaced])).toEqual([
    [old.metadata.uid, { inferred: true }, undefined],
    [fresh.metadata.uid, undefined, replaced],
  ]);
  await testEnv.label('web-0', { later: 'change' });
  expect((await testEnv.state('web-0', ({ object }) => object.metadata.labels)).replaced).toEqual(replaced);
});

test('storage that went back in time raises the epoch, and the lower versions are published', async ({ testEnv }) => {
  const { metadata } = await testEnv.createPod('a');
  testEnv.proxy.versionShift = 1_000_000n;
  await testEnv.start('watcher');
  const before = await testEnv.checkpoint();
  testEnv.proxy.versionShift = 0n;
  testEnv.proxy.endWatches();

  const after = await testEnv.checkpoint(({ synced, epoch }) => synced && epoch !== before.epoch);
  expect(after.epoch).toBeGreaterThan(before.epoch);
  expect((await testEnv.states()).a.object.metadata.resourceVersion).toBe(metadata.resourceVersion);
  expect(
    testEnv.proxy.of('watch').filter(({ query }) => query.resourceVersion === before.resourceVersion),
  ).toHaveLength(1);
});

test('after storage went back, a name that had a later version is published when it is used again', async ({
  testEnv,
}) => {
  const names = ['deleted', 'erased'];
  await testEnv.createPods(...names);
  testEnv.proxy.versionShift = 1_000_000n;
  const first = await testEnv.start('watcher');
  await testEnv.checkpoint();
  await testEnv.deletePod('deleted');
  await testEnv.state('deleted', ({ deleted }) => deleted);
  await first.stop();
  await testEnv.deletePod('erased');
  testEnv.proxy.versionShift = 0n;
  await testEnv.start('watcher');
  await testEnv.state('erased', ({ deleted }) => deleted?.inferred);
  await testEnv.checkpoint();

  for (const name of names) {
    const { uid } = (await testEnv.createPod(name)).metadata;
    expect((await testEnv.state(name, ({ deleted }) => !deleted)).object.metadata.uid).toBe(uid);
  }
});

test('only a 504 that says ResourceVersionTooLarge forces a list', async ({ testEnv }) => {
  testEnv.proxy.fault('watch', answer(504));
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  expect([testEnv.proxy.of('list').length, testEnv.proxy.of('watch').length]).toEqual([1, 2]);

  testEnv.proxy.fault(
    'watch',
    answer(504, status(504, 'Timeout', { details: { causes: [{ reason: 'ResourceVersionTooLarge' }] } })),
  );
  testEnv.proxy.endWatches();
  await eventually('a second list', () => testEnv.proxy.of('list').length === 2);
  expect(testEnv.proxy.of('list')[1].query.resourceVersion).toBeUndefined();
});

test('a new allow-list forces a list, which publishes only the objects that it changes', async ({ testEnv }) => {
  await testEnv.createPod('plain');
  await testEnv.createPod('noted', { annotations: { 'example.com/team': 'data' } });
  const first = await testEnv.start('watcher');
  await testEnv.checkpoint();
  await first.stop();
  const published = await testEnv.record();
  const resourcesFile = testEnv.workDir.write('resources.yaml', '- resource: pods\n  annotations: [example.com/*]\n');
  await testEnv.start('watcher', { resourcesFile });
  await testEnv.checkpoint();

  expect(published.map(({ object }) => object.metadata.annotations)).toEqual([{ 'example.com/team': 'data' }]);
});

test('the slow timer lists again, publishes nothing new, and stays synced', async ({ testEnv }) => {
  await testEnv.createPod('a');
  await testEnv.start('watcher', { relistInterval: '1s' });
  await testEnv.checkpoint();
  const published = await testEnv.record('podtender.>');
  const listsBefore = testEnv.proxy.of('list').length;
  await eventually('two more lists', () => testEnv.proxy.of('list').length >= listsBefore + 2);

  expect(new Set(published.map(({ synced }) => synced))).toEqual(new Set([true]));
});
