import { sleep } from '@podtender/async';
import { connect, NotSynced } from '@podtender/client';
import { kubeObjectSchema, stateSubject } from '@podtender/contracts';
import { done, sharedChanges } from '@podtender/runtime';
import { describe, expect } from 'vitest';
import { FULL, test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';
import { startAs } from './start-as.ts';

async function viewOfPods(testEnv, options) {
  const troubles = [];
  const client = await connect({ url: testEnv.nats.url('reader'), onTrouble: (trouble) => troubles.push(trouble) });
  testEnv.afterwards(() => client.close());
  const view = client.view('pods', { namespace: testEnv.namespace, ...options });
  await view.whenFresh();
  return { view, troubles, names: () => view.list().map(({ metadata }) => metadata.name) };
}

test.concurrent('an object whose new message fails its schema is not served, and one that is deleted so is gone', async ({
  testEnv,
}) => {
  await testEnv.createPods('changed', 'deleted', 'well');
  await testEnv.start('watcher');
  const recovery = await testEnv.start('recovery');
  const { view, troubles, names } = await viewOfPods(testEnv);
  const client = await testEnv.client();
  await client.waitUntilRecovered();
  const breakState = async (name, more) => {
    const { object } = await testEnv.state(name);
    const text = JSON.stringify({ v: 1, object: { ...object, spec: { containers: 5 } }, ...more });
    return testEnv.bus.jetstream.publish(stateSubject('pods', object.metadata), text);
  };
  const { seq } = await breakState('changed');
  await breakState('deleted', { deleted: { inferred: false } });
  await eventually('both to be dropped', () => names().join() === 'well');

  expect(() => view.get('changed')).toThrow(NotSynced);
  expect([view.get('deleted'), troubles.length]).toEqual([undefined, 2]);
  await eventually('them to be counted', async () => (await recovery.metric('messages_set_aside_total')) === 2);
  const lost = async () => (await client.applications()).items.reduce((sum, { pods }) => sum + pods.lost, 0);
  await eventually('only the deleted pod to count as lost', async () => (await lost()) === 1);

  await testEnv.bus.manager.streams.deleteMessage('PODTENDER_STATE', seq);
  await eventually('an erased message to be forgotten', () => view.get('changed') === undefined);
});

test.concurrent.for([
  ['rejects', () => Promise.reject(new Error('no'))],
  ['throws', () => JSON.parse('no')],
])('an onChange that %s is reported, and the view goes on', async ([, onChange], { testEnv }) => {
  await testEnv.start('watcher');
  const { troubles, names } = await viewOfPods(testEnv, { onChange });
  await testEnv.createPods('one', 'two');
  await eventually('both pods', () => names().length === 2 && troubles.length === 2);
  expect(troubles).toEqual(Array(2).fill(expect.stringMatching(/^a view's callback failed: .*no/)));
});

describe('an object that is too large for the bus', () => {
  test.override({ natsSettings: { max_payload: 8192 } });
  const annotations = { 'podtender.io/note': 'x'.repeat(10_000) };

  test.concurrent('is unknown to views and to get, is named by status, and is still reconciled as shared work', async ({
    testEnv,
  }) => {
    await testEnv.createPods('grown', 'small');
    const watcher = await testEnv.start('watcher');
    const { view, names } = await viewOfPods(testEnv);
    const unmounter = await testEnv.start('sidecar-unmounter');
    await unmounter.ready();
    await testEnv.api('PATCH', `${testEnv.pods}/grown`, { metadata: { annotations } });
    await eventually('it to leave the view', () => names().join() === 'small');

    expect(() => view.get('grown')).toThrow('too large for the bus');
    expect(await testEnv.cli('get', 'pod', 'grown', '-n', testEnv.namespace)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('too large'),
    });
    await eventually('the unmounter to read it', () =>
      testEnv.proxy.calls.some(({ path }) => path.endsWith('/pods/grown')),
    );
    // A new leader learns of it from the stream.
    await watcher.stop();
    await testEnv.start('watcher');
    expect((await testEnv.checkpoint()).oversize).toEqual([`${testEnv.namespace}/grown`]);
    expect((await testEnv.cli('status')).stdout).toContain(`${testEnv.namespace}/grown of pods is too large`);

    await testEnv.deletePod('grown');
    await eventually('it to be gone', () => view.get('grown') === undefined);
    await testEnv.checkpoint(({ oversize }) => oversize === undefined);
  });
});

test.concurrent('shared work that takes longer than the ack wait is not handed to a second replica', async ({
  testEnv,
}) => {
  const story = [];
  const setUp = (manager) => {
    const source = {
      resource: 'pods',
      schema: kubeObjectSchema,
      keyOf: ({ name }) => name,
      wants: (_, isResync) => !isResync,
    };
    manager.control({
      name: 'slow',
      idOf: String,
      sources: [sharedChanges(manager, { ...source, resyncMs: 3_600_000, resyncOnly: '' })],
      concurrency: 1,
      timeoutMs: 120_000,
      async reconcile(_, { signal }) {
        story.push('begun');
        await sleep(FULL ? 60_000 : 13_000, signal);
        story.push('finished');
        return done;
      },
    });
  };
  await testEnv.start('watcher');
  for (const _ of [1, 2]) await (await startAs(testEnv, 'sidecar-unmounter', setUp)).ready();
  await testEnv.createPod('slow');
  await eventually('the work', () => story.includes('finished'), 90_000);
  const { delivered } = await testEnv.bus.manager.consumers.info('PODTENDER_STATE', 'sidecar-unmounter');
  expect([story, delivered.consumer_seq]).toEqual([['begun', 'finished'], 1]);
});
