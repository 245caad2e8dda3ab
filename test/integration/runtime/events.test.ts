import { sleep } from '@podtender/async';
import { expect } from 'vitest';
import { answer } from '../../support/api-proxy.ts';
import { test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';
import { startAs } from './start-as.ts';

const isEvent = ({ path }) => path.includes('/events');

async function recorderOf(testEnv) {
  let events;
  await testEnv.start('watcher', {}, { direct: true });
  await (await startAs(testEnv, 'sidecar-unmounter', (manager) => void (events = manager.events))).ready();
  const eventAbout = (name, more) => ({
    regarding: { apiVersion: 'v1', kind: 'Pod', namespace: testEnv.namespace, name, uid: name },
    ...{ topic: 'sidecar', what: 'failed', reason: 'Failed', severity: 'Warning', message: 'no', series: 'one' },
    ...more,
  });
  const stored = async () => (await testEnv.api('GET', `/api/v1/namespaces/${testEnv.namespace}/events`)).items;
  return { events, eventAbout, stored };
}

test.concurrent('under 429 the recorder keeps to Retry-After, holds up nobody, and merges what queues up', async ({
  testEnv,
}) => {
  const { events, eventAbout, stored } = await recorderOf(testEnv);
  const lift = testEnv.proxy.fault(isEvent, answer(429, undefined, { 'retry-after': '2' }), Infinity);
  await Promise.all(Array.from({ length: 50 }, (_, index) => events.record(eventAbout(`pod-${index}`))));
  for (let count = 2; count <= 20; count++) await events.record(eventAbout('pod-0', { count }));
  const calls = () => testEnv.proxy.calls.filter(isEvent);
  await eventually('two more tries', () => calls().length >= 10);
  lift();
  await eventually('every Event', async () => (await stored()).length === 50);

  // Eight were on their way when the first answer came. After that, one call asks whether the pause is over.
  const times = calls().map(({ at }) => at);
  expect([times[8] - times[0] >= 1990, times[9] - times[8] >= 1990, times.length]).toEqual([true, true, 60]);
  expect((await stored()).find(({ involvedObject }) => involvedObject.name === 'pod-0').count).toBe(20);
});

test.concurrent('an Event that is refused holds up no other', async ({ testEnv }) => {
  const { events, eventAbout, stored } = await recorderOf(testEnv);
  const homeless = eventAbout('lost');
  homeless.regarding.namespace = 'no-such-namespace';
  await events.record(homeless);
  await events.record(eventAbout('next'));
  expect((await stored()).map(({ involvedObject }) => involvedObject.name)).toEqual(['next']);
});

test.concurrent('what lasts is reported once, repeated when due, and reported as new if it returns', async ({
  testEnv,
}) => {
  const { events, eventAbout } = await recorderOf(testEnv);
  const told = async (all, repeatMs) => {
    const before = testEnv.proxy.calls.filter(isEvent).length;
    await events.recordOngoing('key', all, repeatMs);
    return testEnv.proxy.calls.filter(isEvent).length - before;
  };
  const lasting = [eventAbout('pod')];
  expect([await told(lasting), await told(lasting), await sleep(20).then(() => told(lasting, 10))]).toEqual([1, 0, 1]);
  expect([await told([]), await told(lasting)]).toEqual([0, 1]);
});
