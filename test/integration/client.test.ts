import { publishEvent } from '@podtender/bus';
import { connect, NotSynced } from '@podtender/client';
import { expect } from 'vitest';
import * as z from 'zod';
import { test } from '../support/fixtures.ts';
import { eventually } from '../support/test-env.ts';

async function clientOf(testEnv, user, onTestFinished) {
  const troubles = [];
  const client = await connect({ url: testEnv.nats.url(user), onTrouble: (message) => troubles.push(message) });
  onTestFinished(() => client.close());
  return Object.assign(client, { troubles });
}

const tell = (testEnv, name) =>
  publishEvent(testEnv.bus, {
    id: name,
    service: 'test',
    topic: 'sidecar',
    what: 'stopped',
    time: new Date(),
    data: { name, severity: 'Normal', message: '' },
  });

async function take(events, count) {
  const names = [];
  for await (const { data } of events) if (names.push(data.name) === count) break;
  return names;
}

test('a view follows what passes its filter, and outlives a callback that throws', async ({
  testEnv,
  onTestFinished,
}) => {
  const client = await clientOf(testEnv, 'reader', onTestFinished);
  const changes = [];
  const onChange = ({ before, after }) => {
    changes.push([before?.metadata.name, after?.metadata.name]);
    throw new Error('a bug of the subscriber');
  };
  const pods = client.view('pods', {
    namespace: testEnv.namespace,
    filter: (pod) => pod.metadata.labels?.app === 'web',
    onChange,
  });
  expect(() => pods.get('a')).toThrow(NotSynced);
  await expect(pods.whenFresh(200)).rejects.toThrow(/pods are not synced/);

  await Promise.all([testEnv.createPod('a', { labels: { app: 'web' } }), testEnv.createPod('b')]);
  await testEnv.start('watcher');
  await pods.whenFresh();
  expect([pods.get('a').spec.containers[0].image, pods.get('b'), pods.list().length]).toEqual(['app:1', undefined, 1]);
  expect(() => pods.get('a', 'other')).toThrow('holds only the namespace');
  await testEnv.label('a', { app: 'db' });
  await eventually('it to leave', () => pods.list().length === 0);
  expect(changes).toEqual([
    [undefined, 'a'],
    ['a', undefined],
  ]);
  expect(client.troubles).toContain("a view's callback failed: a bug of the subscriber");
});

test("a view of any resource checks its objects with the user's schema", async ({ testEnv, onTestFinished }) => {
  const path = `/api/v1/namespaces/${testEnv.namespace}/configmaps`;
  await testEnv.api('POST', path, { metadata: { name: 'good' }, data: { size: '3' } });
  await testEnv.api('POST', path, { metadata: { name: 'bad' } });
  const resourcesFile = testEnv.workDir.write('r.yaml', 'resource: configmaps\nfields: [data.size]');
  await testEnv.start('watcher', { resources: 'configmaps', resourcesFile });
  const client = await clientOf(testEnv, 'reader', onTestFinished);
  const schema = z.object({
    metadata: z.object({ name: z.string(), uid: z.string() }),
    data: z.object({ size: z.coerce.number() }),
  });
  const view = client.view('configmaps', { schema });
  await view.whenFresh();

  expect(view.list().map(({ data }) => data.size)).toEqual([3]);
  expect(client.troubles.join()).toMatch(/skipped the message on \S+\.bad: object\.data/);
});

test('a durable keeps its place between readers, and an event that was not finished comes again', async ({
  testEnv,
  onTestFinished,
}) => {
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  for (const name of ['one', 'two']) await tell(testEnv, name);
  const first = await clientOf(testEnv, 'admin', onTestFinished);
  expect(await take(first.events({ durable: 'team' }), 2)).toEqual(['one', 'two']);
  await first.close();
  await tell(testEnv, 'three');

  const second = await clientOf(testEnv, 'admin', onTestFinished);
  expect((await take(second.events({ durable: 'team' }), 2)).sort()).toEqual(['three', 'two']);
  expect(await take(second.events(), 3)).toEqual(['one', 'two', 'three']);
});

test('closing the client ends its event loops', async ({ testEnv, onTestFinished }) => {
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  const client = await clientOf(testEnv, 'reader', onTestFinished);
  const loop = take(client.events(), 1);
  await eventually(
    'its consumer',
    async () => (await testEnv.bus.manager.streams.info('PODTENDER_EVENTS')).state.consumer_count === 1,
  );
  await client.close();
  expect(await loop).toEqual([]);
});
