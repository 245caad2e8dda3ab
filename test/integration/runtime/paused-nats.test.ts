import { sleep } from '@podtender/async';
import { expect } from 'vitest';
import { FULL, test, withMonitoring } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';

test.override({ natsSettings: withMonitoring });

// With a timeout of a second, a short pause meets all that a minute does with the usual one.
const [pauseMs, natsTimeout] = FULL ? [60_000, '5s'] : [8000, '1s'];

test('after NATS was paused, each service has one connection and every look-up is answered', async ({
  testEnv,
  natsSettings,
}) => {
  await Promise.all(
    Array.from({ length: 100 }, (_, index) => testEnv.createPod(`pod-${index}`, { labels: { applicationId: 'app' } })),
  );
  const services = await Promise.all([
    testEnv.start('watcher', { natsTimeout }),
    testEnv.start('recovery', { natsTimeout }),
    testEnv.start('sidecar-unmounter', { natsTimeout }),
  ]);
  await Promise.all(services.map(({ ready }) => ready()));

  testEnv.nats.process.signal('SIGSTOP');
  await sleep(pauseMs);
  const probes = await Promise.all(services.map(({ http }) => http('/readyz')));
  testEnv.nats.process.signal('SIGCONT');
  expect(probes).toEqual(Array(3).fill({ status: 503, text: expect.stringContaining('waiting for NATS') }));

  await Promise.all(services.map(({ ready }) => ready()));
  await testEnv.createPod('after', { labels: { applicationId: 'app' } });
  const client = await testEnv.client();
  const pending = async () => (await client.application(testEnv.namespace, 'app')).pods.pending;
  await eventually('the new pod to count', async () => (await pending()) === 101);
  for (let turn = 0; turn < 100; turn++) expect(await pending()).toBe(101);
  const { connections } = await (await fetch(`http://${natsSettings.http}/connz`)).json();
  expect(connections.map(({ name }) => name).sort()).toEqual([
    'reader',
    'recovery',
    'sidecar-unmounter',
    'test',
    'watcher',
  ]);
});
