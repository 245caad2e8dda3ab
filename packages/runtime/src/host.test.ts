import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sleep, untilAborted } from '@podtender/async';
import { expect, onTestFinished, test, vi } from 'vitest';
import { done, stalled, waiting } from './controller.ts';
import { startHost } from './host.ts';
import { defineLocalService } from './local-service.ts';
import { defineSettings, integer, processSettings } from './settings.ts';

const settings = defineSettings({ ...processSettings, size: integer(1, '') });
const eventually = (assertion) => vi.waitFor(assertion, { timeout: 10_000 });

async function hostOf(setUps, { argv = [], env = {} } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-host-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const services = Object.entries(setUps).map(([name, setUp]) =>
    defineLocalService({ name, settings, access: {}, setUp }),
  );
  const host = await startHost(services, { argv, env, logFile: join(dir, 'log') });
  onTestFinished(() => host.stop('the end of the test', 0));
  const get = async (path) => {
    const response = await fetch(host.address + path);
    return `${response.status} ${await response.text()}`;
  };
  return { ...host, get, log: () => readFileSync(join(dir, 'log'), 'utf8') };
}

test('a service that fails is cleaned up, reported as not ready and restarted, and the others go on', async () => {
  const story = [];
  let broken = true;
  const host = await hostOf({
    steady: (manager) => void (story.push('steady starts'), manager.metrics.counter('things_total', 'Things.')),
    shaky(manager) {
      manager.metrics.counter('things_total', 'Things.').inc();
      manager.onStop(async () => void story.push('shaky is cleaned up'));
      manager.run(async () => broken && Promise.reject(new Error('it broke')));
    },
  });
  await eventually(async () =>
    expect(await host.get('/readyz')).toBe('503 shaky is waiting for its restart: it broke\n'),
  );
  expect([await host.get('/readyz/steady'), await host.get('/healthz')]).toEqual(['200 ok\n', '200 ok\n']);
  broken = false;
  await eventually(async () => expect(await host.get('/readyz')).toBe('200 ok\n'));

  expect(new Set(story.slice(1))).toEqual(new Set(['shaky is cleaned up']));
  const metrics = await host.get('/metrics');
  expect(metrics).toMatch(/podtender_service_restarts_total\{component="shaky"\} [1-9]/);
  expect(metrics).toContain(
    'podtender_things_total{component="steady"} 0\npodtender_things_total{component="shaky"} 1',
  );
  expect(metrics.match(/# TYPE podtender_things_total/g)).toHaveLength(1);
});

test("a flag beats a service's own variable, which beats the common one", async () => {
  const sizesWith = async (options) => {
    const sizes = [];
    const note = (manager) => void sizes.push(manager.settings.size);
    await hostOf({ one: note, 'the-other': note }, options);
    return sizes;
  };
  const env = { PODTENDER_SIZE: '2', PODTENDER_THE_OTHER__SIZE: '3' };
  expect([await sizesWith({ env }), await sizesWith({ env, argv: ['--size', '4'] })]).toEqual([
    [2, 3],
    [4, 4],
  ]);
});

const controlling = (reconcile, options) => (manager) =>
  void manager.control({
    name: 'things',
    idOf: String,
    concurrency: 1,
    timeoutMs: 60_000,
    resync: { keys: () => ['a'], everyMs: 60_000 },
    reconcile,
    ...options,
  });

test('a reconcile that takes too long is told to stop, and may write no more', async () => {
  const guards = [];
  const host = await hostOf({
    slow: controlling((_, guard) => untilAborted(guard.signal).then(() => (guards.push(guard), done)), {
      timeoutMs: 5,
    }),
  });
  await eventually(() => expect(guards).toHaveLength(1));
  expect(guards[0].assertActive).toThrow('it took longer than 5ms');
  expect(await host.get('/metrics')).toContain('podtender_work_steps_total{controller="things",result="done"} 1');
});

test('a key that waits comes again with its reason logged once, and one that has stalled does not come again', async () => {
  const outcomes = [waiting('for a lease', 1), waiting('for a lease', 1), stalled('it is invalid'), done];
  const host = await hostOf({ patient: controlling(async () => outcomes.shift()) });
  await eventually(() => expect(host.log()).toContain('stalled: it is invalid'));
  await sleep(50);
  expect([outcomes, host.log().match(/waiting: for a lease/g)]).toEqual([[done], ['waiting: for a lease']]);
});

test('work in progress finishes before the stop hooks run, and is cancelled when the time to drain is up', async () => {
  const story = [];
  const setUp = (name, ms) => (manager) => {
    manager.onStop(async () => void story.push(`${name} stops`));
    controlling(async (_, { signal }) => {
      story.push(`${name} begins`);
      await sleep(ms, signal);
      story.push(`${name} ${signal.aborted ? 'is cancelled' : 'finishes'}`);
      return done;
    })(manager);
  };
  const host = await hostOf(
    { quick: setUp('quick', 200), slow: setUp('slow', 60_000) },
    { argv: ['--drain-timeout=1s'] },
  );
  await eventually(() => expect(story).toHaveLength(2));
  await host.stop('SIGTERM');
  expect(story.slice(2)).toEqual(['quick finishes', 'quick stops', 'slow is cancelled', 'slow stops']);
});
