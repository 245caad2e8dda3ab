import { randomUUID } from 'node:crypto';
import { describe, expect } from 'vitest';
import { answer, status } from '../../support/api-proxy.ts';
import { test } from '../../support/fixtures.ts';
import { GATED, KEEP_NO_JOB, Migrations, REQUIRED, waitersOf, webPod } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';
import { gatesOf } from './runner-kills.ts';

test('the Job of a paused leader, which lands after its release was migrated, never runs', async ({ testEnv }) => {
  testEnv.spawn('migration-runner');
  const rig = await new Migrations(testEnv).start();
  const paused = rig.runner;
  await rig.createMigrator({ annotations: KEEP_NO_JOB });
  const held = new Promise((resolve) =>
    testEnv.proxy.fault(({ method, path }) => method === 'POST' && path === rig.jobs, resolve),
  );
  await rig.createPod('v2', 'web:v2');
  const { pass, call } = await held;
  paused.signal('SIGSTOP');
  const successor = await rig.startRunner();
  await rig.migrate('web:v2');
  await rig.noJob();

  await successor.stop();
  pass();
  await eventually('the late Job to land', () => call.code === 201);
  expect((await rig.allJobs())[0].spec.suspend).toBe(true);
  paused.signal('SIGCONT');
  await rig.noJob();
  // A start that meets the Job controller's first write is refused with 409, and made again.
  const starts = testEnv.proxy.calls.filter(({ method, path }) => method === 'PATCH' && path.startsWith(rig.jobs));
  expect(starts.filter(({ code }) => code !== 409)).toHaveLength(1);
});

test('a rollout that begins and ends while NATS is down goes through', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start({ runner: { outagePollInterval: '500ms' } });
  await rig.createMigrator({ annotations: GATED });
  await testEnv.nats.stop();
  await rig.createPod('v2', 'web:v2');
  await rig.jobOf('web:v2');
  expect(await gatesOf(testEnv, 'v2')).toBe(1);
  await rig.migrate('web:v2');
  await eventually('the gate to open', async () => (await gatesOf(testEnv, 'v2')) === 0);
  expect(rig.jobsMade).toBe(1);
});

test('a new Job waits for the pod of one that was deleted while it ran', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  await rig.createPod('v2', 'web:v2');
  const { pod } = await rig.jobOf('web:v2');
  await testEnv.api('DELETE', `${rig.jobs}/db-migrations?propagationPolicy=Orphan`);
  expect((await rig.reaches('StaleJob')).message).toContain(pod.metadata.name);
  expect(rig.jobsMade).toBe(1);
  await rig.endPod(pod, 137);
  await rig.migrate('web:v2');
});

test('a runner that starts while NATS is down still runs a migration, and opens its gate', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator({ annotations: GATED });
  await rig.runner.stop();
  await testEnv.nats.stop();
  await rig.startRunner({ outagePollInterval: '500ms' });
  await rig.createPod('v2', 'web:v2');
  await rig.migrate('web:v2');
  await eventually('the gate to open', async () => (await gatesOf(testEnv, 'v2')) === 0);
  await testEnv.kubeEvent('db', 'MigrationsSucceeded');

  await testEnv.nats.resume();
  await eventually('its events to reach the bus', async () =>
    (await testEnv.busEvents()).some(({ type }) => type.endsWith('migration.succeeded')),
  );
});

/** A selector of the application's pods that also names `count` tenants which they must not belong to. */
function hugeSelector(count, length) {
  const values = Array.from({ length: count }, (_, index) => `t${index}`.padEnd(length, 'x'));
  return { matchLabels: { app: 'web' }, matchExpressions: [{ key: 'tenant', operator: 'NotIn', values }] };
}

test('a selector of 40,000 values gets the condition Error and holds its pods, and other namespaces go on', async ({
  testEnv,
}) => {
  const other = await testEnv.addNamespace(`${testEnv.namespace}-other`);
  const rig = await new Migrations(testEnv).register([testEnv.namespace, other]);
  [, rig.injector] = await Promise.all([rig.startWatcher(), rig.startInjector(), rig.startRunner()]);
  await rig.createMigrator({ spec: { selector: hugeSelector(40_000, 6) } });

  expect((await rig.reaches('Error')).message).toContain('it has 40001 values, and may have 1000');
  expect(waitersOf(await rig.dryRun(webPod('web:v2')))).toHaveLength(1);
  expect(waitersOf(await rig.dryRun(webPod('web:v2'), other))).toEqual([]);
  await expect(rig.dryRun(webPod('web:v2', { annotations: REQUIRED }), other)).rejects.toThrow('no migrators found');
});

test('a Migrator that is too large for the bus still holds its pods, and status names it', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator({ spec: { selector: hugeSelector(18_000, 60) } });
  const named = `${testEnv.namespace}/db of migrators.migrations.coderanger.net is too large for the bus`;
  await eventually('status to name it', async () => (await testEnv.cli('status')).stdout.includes(named));
  expect((await testEnv.cli('status')).code).toBe(1);
  expect(waitersOf(await rig.createPod('v2', 'web:v2'))).toHaveLength(1);
  expect((await rig.ask('/api/ready', 'web:v2')).text).toBe('false');

  await testEnv.api('PATCH', `${rig.migrators}/db`, { spec: { selector: { matchExpressions: null } } });
  await rig.migrate('web:v2');
  await eventually('all to be well', async () => (await testEnv.cli('status')).code === 0);
});

describe('with small messages', () => {
  test.override({ natsSettings: { max_payload: 16_384 } });

  test('a valid Migrator that is too large for the bus is run for each new release', async ({ testEnv }) => {
    const rig = await new Migrations(testEnv).start();
    await rig.createMigrator({ annotations: { 'podtender.io/note': 'x'.repeat(20_000) } });
    expect((await testEnv.state('db', undefined, 'migrators.migrations.coderanger.net')).oversize).toBeDefined();
    await rig.reaches('Unknown');
    await rig.createPod('v2', 'web:v2');
    await rig.migrate('web:v2');
    expect((await rig.ask('/api/ready', 'web:v2')).text).toBe('true');
  });
});

test('a refusal of the Job that quotes a new uid each time is saved and told once', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  const isCreate = ({ method, path }) => method === 'POST' && path === rig.jobs;
  testEnv.proxy.fault(isCreate, (exchange) => answer(422, status(422, `must be '${randomUUID()}'`))(exchange), 3);
  await rig.createPod('v2', 'web:v2');
  await rig.migrate('web:v2');
  expect((await testEnv.kubeEvents('db')).filter(({ reason }) => reason === 'CreateError')).toHaveLength(1);
});
