import { networkInterfaces } from 'node:os';
import { expect, vi } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { Migrations } from '../../support/migrations.ts';

/** The injector has the probes that every service has, and two servers of its own. `::` is what the chart sets. */
async function startInjector(testEnv, wrapper = []) {
  const migrations = new Migrations(testEnv);
  await migrations.register();
  await migrations.startWatcher();
  const { processes } = testEnv.workDir;
  const start = processes.start.bind(processes);
  vi.spyOn(processes, 'start').mockImplementationOnce((name, command, options) =>
    start(name, [...wrapper, ...command], options),
  );
  testEnv.spawn('injector');
  const injector = await migrations.startInjector({ httpHost: '::' });
  await injector.ready();
  const probes = new URL(/"address":"(.+?)"/.exec(injector.log())[1]);
  const answers = (host) =>
    Promise.all(
      [probes.port, migrations.settings.waiterPort].map((port) =>
        fetch(`http://${host}:${port}/`).then(
          () => true,
          () => false,
        ),
      ),
    );
  return { migrations: Object.assign(migrations, { injector }), answers, bound: probes.hostname };
}

test('servers start and serve where IPv6 is switched off', async ({ testEnv }) => {
  const { migrations, answers, bound } = await startInjector(testEnv, ['perl', 'test/support/without-ipv6.pl']);
  expect([bound, await answers('127.0.0.1')]).toEqual(['0.0.0.0', [true, true]]);
  // This waits until the API server has called the webhook.
  await migrations.createMigrator();
});

test('servers answer over IPv4, and over IPv6 where the machine has it', async ({ testEnv }) => {
  const hasIpv6 = Object.values(networkInterfaces()).some((each) => each.some(({ address }) => address === '::1'));
  const { answers } = await startInjector(testEnv);
  expect([...(await answers('127.0.0.1')), ...(await answers('[::1]'))]).toEqual([true, true, hasIpv6, hasIpv6]);
});
