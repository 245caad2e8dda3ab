import { sleep } from '@podtender/async';
import { Bus, Conflict, ensureStateStream, readCheckpoints, StateStore, View } from '@podtender/bus';
import { podSchema, STATE_STREAM, stateSubject } from '@podtender/contracts';
import { describe, expect } from 'vitest';
import { answer } from '../../support/api-proxy.ts';
import { test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';

const stored = async (testEnv, resource) => Object.keys(await testEnv.states(resource)).sort();
const holds = (testEnv, names, resource) =>
  eventually(`the bus to hold ${names}`, async () => String(await stored(testEnv, resource)) === String(names));

function openView(testEnv, namespace) {
  const view = new View(testEnv.bus, {
    resource: 'pods',
    namespace,
    schema: podSchema,
    select: (pod) => pod.metadata.name,
  });
  void view.run(testEnv.signal);
  return view;
}

describe('repair', () => {
  test.for([
    ['a wiped store', (testEnv) => testEnv.nats.wipe()],
    ['a deleted stream', (testEnv) => testEnv.bus.manager.streams.delete('PODTENDER_STATE')],
    ['a purged stream', (testEnv) => testEnv.bus.manager.streams.purge('PODTENDER_STATE')],
  ])('%s is refilled', async ([, damage], { testEnv }) => {
    await testEnv.createPods('a', 'b');
    await testEnv.start('watcher');
    await testEnv.checkpoint();
    await damage(testEnv);
    await testEnv.checkpoint();
    expect(await stored(testEnv)).toEqual(['a', 'b']);
  });

  test('a stream of events that is deleted comes back, and one that NATS refuses holds up no feed', async ({
    testEnv,
  }) => {
    const first = await testEnv.start('watcher');
    await first.ready();
    await testEnv.bus.manager.streams.delete('PODTENDER_EVENTS');
    await eventually('the stream to be back', () => testEnv.bus.manager.streams.info('PODTENDER_EVENTS'));
    await first.stop();

    await testEnv.bus.manager.streams.delete('PODTENDER_EVENTS');
    await testEnv.bus.manager.streams.add({ name: 'IN_THE_WAY', subjects: ['podtender.event.>'] });
    const second = await testEnv.start('watcher');
    await testEnv.createPod('a');
    await testEnv.state('a');
    expect((await second.http('/readyz')).text).toContain('waiting for the stream of events');
  });

  test('the audit finds a lost, a forged and a malformed message, and republishes only those', async ({ testEnv }) => {
    await testEnv.createPods('lost', 'garbled', 'untouched');
    const watcher = await testEnv.start('watcher', { auditInterval: '500ms' });
    await testEnv.checkpoint();
    const before = await testEnv.states();
    const subject = (name) => stateSubject('pods', { namespace: testEnv.namespace, name });

    await new StateStore(testEnv.bus).remove(before.lost.sequence);
    await testEnv.state('lost');
    const object = { metadata: { name: 'forged', namespace: testEnv.namespace, uid: 'u' } };
    await testEnv.bus.jetstream.publish(subject('forged'), JSON.stringify({ v: 1, object }));
    await testEnv.state('forged', ({ deleted }) => deleted);
    await testEnv.bus.jetstream.publish(subject('garbled'), '{"v":1,');
    await testEnv.bus.jetstream.publish(subject('nonsense'), 'no JSON');

    await holds(testEnv, ['forged', 'garbled', 'lost', 'untouched']);
    const after = await testEnv.states();
    expect([after.garbled.object, after.untouched]).toEqual([before.garbled.object, before.untouched]);
    expect(await watcher.metric('feed_repairs_total')).toBeGreaterThanOrEqual(3);
  });

  test('a message lost while no watcher ran is found at the next start', async ({ testEnv }) => {
    await testEnv.createPods('a', 'b');
    const first = await testEnv.start('watcher');
    await testEnv.checkpoint();
    await first.stop();
    await new StateStore(testEnv.bus).remove((await testEnv.states()).a.sequence);
    await testEnv.start('watcher');
    await testEnv.checkpoint();
    expect(await stored(testEnv)).toEqual(['a', 'b']);
  });

  test('audits and the removal of tombstones raise no false alarm under changes', async ({ testEnv }) => {
    const watcher = await testEnv.start('watcher', { auditInterval: '50ms', tombstoneTtl: '100ms' });
    await testEnv.checkpoint();
    const churn = async (name) => {
      for (let round = 0; round < 25; round++) {
        await testEnv.createPod(name);
        await testEnv.label(name, { round: String(round) });
        await testEnv.deletePod(name);
        await sleep((round * 37) % 200);
      }
    };
    await Promise.all(['a', 'b', 'c'].map(churn));
    await holds(testEnv, []);
    expect(watcher.log()).not.toContain('"level":"warn"');
  });
});

test('reading a message while its stream is being created does not bring NATS down', async ({ testEnv }) => {
  const reader = await Bus.connect({ url: testEnv.nats.url('admin'), name: 'reader' });
  let reading = true;
  const read = async () => {
    while (reading) await new StateStore(reader).get('podtender.sync.pods._').catch(() => sleep(0));
  };
  const readers = Promise.all([read(), read(), read()]);
  try {
    for (let round = 0; round < 300; round++) {
      await ensureStateStream(testEnv.bus, 1);
      await testEnv.bus.manager.streams.delete('PODTENDER_STATE');
    }
  } finally {
    reading = false;
    await readers;
    await reader.close();
  }
  expect(testEnv.nats.process.running).toBe(true);
});

test('a tombstone carries the last state, and is removed after its time', async ({ testEnv }) => {
  await testEnv.createPod('kept');
  await testEnv.createPod('gone', { labels: { app: 'web' } });
  await testEnv.start('watcher', { tombstoneTtl: '2s' });
  await testEnv.checkpoint();
  const published = await testEnv.record();
  const deletedAt = Date.now();
  await testEnv.deletePod('gone');

  await holds(testEnv, ['kept']);
  expect(Date.now() - deletedAt).toBeGreaterThanOrEqual(2000);
  expect(published.at(-1)).toMatchObject({
    deleted: { inferred: false },
    object: { metadata: { labels: { app: 'web' } } },
  });
});

describe('a small max_payload', () => {
  test.override({ natsSettings: { max_payload: 8192 } });

  test('an object too large for the bus is marked as such, and stops no other', async ({ testEnv }) => {
    await testEnv.createPod('huge', { annotations: { 'podtender.io/note': 'x'.repeat(10_000) } });
    await testEnv.createPod('small');
    const watcher = await testEnv.start('watcher');
    await testEnv.checkpoint();

    const { huge, small } = await testEnv.states();
    expect([huge.oversize.bytes > 10_000, huge.object.spec, small.oversize]).toEqual([true, undefined, undefined]);
    expect(watcher.log()).toMatch(/"name":"huge".*too large for the bus/);
  });
});

test('what is no longer watched is cleared from the bus', async ({ testEnv }) => {
  const other = await testEnv.addNamespace(`${testEnv.namespace}-b`);
  await Promise.all([testEnv.createPod('stays'), testEnv.createPod('leaves', { namespace: other })]);
  const quick = { staleAfter: '1s' };
  const first = await testEnv.start('watcher', {
    ...quick,
    namespaces: `${testEnv.namespace},${other}`,
    resources: 'pods,namespaces',
  });
  await holds(testEnv, ['leaves', 'stays']);
  await testEnv.checkpoint(undefined, 'namespaces', '');
  await first.stop();
  await testEnv.start('watcher', quick);

  await eventually(
    'one feed to be left',
    async () => (await readCheckpoints(testEnv.bus, testEnv.signal)).length === 1,
  );
  expect([await stored(testEnv), await stored(testEnv, 'namespaces')]).toEqual([['stays'], []]);
});

describe('replicas', () => {
  test('a standby holds no watch, and takes over from a clean stop with no list', async ({ testEnv }) => {
    const first = await testEnv.start('watcher', { leaseDuration: '10m' });
    const { writer } = await testEnv.checkpoint();
    await (await testEnv.start('watcher')).ready();
    expect(testEnv.proxy.of('watch')).toHaveLength(1);
    await first.stop();
    await testEnv.createPod('a');

    await testEnv.checkpoint((checkpoint) => checkpoint.writer !== writer && checkpoint.objects === 1);
    expect([testEnv.proxy.mostWatchesAtOnce, testEnv.proxy.of('list').length]).toEqual([1, 1]);
  });

  test('a standby for the whole cluster has read the stream already, and knows of removed tombstones', async ({
    testEnv,
  }) => {
    const settings = { resources: 'limitranges', namespaces: '', tombstoneTtl: '1s', auditInterval: '1s' };
    const path = `/api/v1/namespaces/${testEnv.namespace}/limitranges`;
    const create = (name) => testEnv.api('POST', path, { metadata: { name } });
    testEnv.afterwards(() => testEnv.api('DELETE', path));
    const first = await testEnv.start('watcher', { ...settings, leaseDuration: '10m' });
    await Promise.all(['kept', 'brief'].map(create));
    await holds(testEnv, ['brief', 'kept'], 'limitranges');
    const standby = await testEnv.start('watcher', { ...settings, auditInterval: '1m' });
    const readers = async () =>
      (await testEnv.bus.manager.consumers.list(STATE_STREAM).next()).map(({ config }) => config);
    await eventually('the standby to follow', async () => (await readers()).some(({ headers_only }) => !headers_only));
    await testEnv.api('DELETE', `${path}/brief`);
    await holds(testEnv, ['kept'], 'limitranges');

    const made = await testEnv.record(`$JS.API.CONSUMER.CREATE.${STATE_STREAM}.*.podtender.state.>`);
    await first.stop();
    await create('later');
    await eventually('two audits', () => standby.log().includes('is watching') && made.length > 3);
    expect(made.filter(({ config }) => !config.headers_only)).toEqual([]);
    await holds(testEnv, ['kept', 'later'], 'limitranges');
    expect([testEnv.proxy.of('list').length, standby.log().includes('differs')]).toEqual([1, false]);
  });

  test('a leader that was paused and deposed does not overwrite newer state', async ({ testEnv }) => {
    testEnv.spawn('watcher');
    await testEnv.createPod('a');
    const deposed = await testEnv.start('watcher', { leaseDuration: '3s' });
    const { writer } = await testEnv.checkpoint();
    deposed.signal('SIGSTOP');
    await testEnv.label('a', { version: 'old' });
    await testEnv.createPod('brief');
    await sleep(200);
    testEnv.proxy.endWatches();
    await testEnv.label('a', { version: 'new' });
    await testEnv.deletePod('brief');
    await testEnv.start('watcher');
    await testEnv.checkpoint((checkpoint) => checkpoint.synced && checkpoint.writer !== writer);
    const before = await testEnv.states();
    deposed.signal('SIGCONT');

    await eventually('it to notice', () => deposed.log().includes('no longer leading'));
    expect(before.a.object.metadata.labels).toEqual({ version: 'new' });
    expect(await testEnv.states()).toEqual(before);
  });

  test('a write that names an older sequence is refused by the stream itself', async ({ testEnv }) => {
    await testEnv.createPod('a');
    await testEnv.start('watcher');
    const old = await testEnv.state('a');
    await testEnv.label('a', { version: 'new' });
    await testEnv.state('a', ({ sequence }) => sequence > old.sequence);
    const subject = stateSubject('pods', old.object.metadata);
    await expect(new StateStore(testEnv.bus).put(subject, JSON.stringify(old), old.sequence)).rejects.toThrow(Conflict);
  });
});

describe('a view', () => {
  test('says that it does not know until the marker, and again when the watcher is silent', async ({ testEnv }) => {
    testEnv.spawn('watcher');
    await testEnv.createPod('a');
    const view = openView(testEnv);
    const a = { namespace: testEnv.namespace, name: 'a' };
    const clearFault = testEnv.proxy.fault('list', answer(500), Infinity);
    const watcher = await testEnv.start('watcher', { staleAfter: '3s' });
    await eventually('the reason to show', () => view.whyStale().includes('500'));
    expect(() => view.get(a)).toThrow(/pods are not synced/);

    clearFault();
    await view.whenFresh(30_000);
    expect([view.get(a), view.get({ ...a, name: 'other' })]).toEqual(['a', undefined]);
    expect(() => view.get({ ...a, namespace: 'elsewhere' })).toThrow('does not watch the namespace elsewhere');
    await watcher.stop('SIGKILL');
    await eventually('the silence to show', () => view.whyStale()?.includes('silent') ?? false);
    expect(() => view.list()).toThrow(/silent/);
  });

  test('drops an object that vanished with no tombstone', async ({ testEnv }) => {
    await testEnv.createPods('a', 'b');
    const first = await testEnv.start('watcher');
    const view = openView(testEnv, testEnv.namespace);
    await view.whenFresh(30_000);
    await first.stop();
    await new StateStore(testEnv.bus).remove((await testEnv.states()).b.sequence);
    await testEnv.deletePod('b');
    await testEnv.start('watcher');

    await eventually('b to go', () => view.list().length === 1);
    expect(view.list()).toEqual(['a']);
  });
});

test('a full stream is counted and explained, and the feed catches up once there is room', async ({ testEnv }) => {
  const watcher = await testEnv.start('watcher');
  await testEnv.checkpoint();
  const { streams } = testEnv.bus.manager;
  const { config, state } = await streams.info('PODTENDER_STATE');
  await streams.update(config.name, { ...config, max_bytes: state.bytes, discard: 'new' });
  await testEnv.createPod('late');
  await eventually('the metric', async () => (await watcher.metric('feed_stream_full_total')) > 0);
  expect(watcher.log()).toContain('give NATS a larger volume');
  await streams.update(config.name, config);
  await testEnv.state('late');
  await watcher.ready();
});

test('feeds that start together create the stream once, and again after it is gone', async ({ testEnv }) => {
  let creations = 0;
  testEnv.bus.connection.subscribe(`$JS.API.STREAM.CREATE.${STATE_STREAM}`, { callback: () => creations++ });
  const startFeeds = () => Promise.all([1, 2, 3].map(() => ensureStateStream(testEnv.bus, 1)));
  await startFeeds();
  await testEnv.bus.manager.streams.delete(STATE_STREAM);
  await startFeeds();
  expect(creations).toBe(2);
});
