import { readFileSync } from 'node:fs';
import { Bus } from '@podtender/bus';
import { CLUSTER_SERVICES } from '@podtender/manifests';
import { freePort } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { cluster, test, withMonitoring } from '../../support/fixtures.ts';
import { eventually, podtender } from '../../support/test-env.ts';

const says = (service, text) =>
  eventually(`/readyz to say ${text}`, async () => (await service.http('/readyz')).text.includes(text));

describe.concurrent.for([...CLUSTER_SERVICES, 'diagnoser'])('%s', (name) => {
  test('waits for NATS and the API server, at start and later, and says so', async ({ testEnv }) => {
    if (name !== 'watcher') await testEnv.start('watcher', { services: name }, { direct: true });
    const cutOff = async () => {
      await testEnv.nats.stop();
      testEnv.proxy.close();
    };
    const recover = () => Promise.all([testEnv.nats.resume(), testEnv.proxy.listen(testEnv.proxy.port)]);
    await cutOff();
    const service = await testEnv.start(name, { apiCheckInterval: '300ms' });
    for (const next of [cutOff, () => {}]) {
      await says(service, 'waiting for NATS');
      await says(service, 'waiting for the API server: cannot reach');
      expect([(await service.http('/healthz')).status, (await service.http('/readyz')).status]).toEqual([200, 503]);
      expect(await service.metric('ready')).toBe(0);
      await recover();
      await service.ready();
      await next();
    }

    // A view that starts again after the outage takes readiness away for a moment.
    await eventually('the metric to say so too', async () => (await service.metric('ready')) === 1);
    expect(await service.stop()).toBe(0);
    const messages = service
      .log()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).msg);
    expect(messages).toEqual(
      expect.arrayContaining([expect.stringContaining('waiting for NATS: cannot connect'), 'stopped']),
    );
    expect(service.log()).not.toContain(new URL(testEnv.nats.url(name)).password);
  });

  test('stops cleanly while it is still waiting', async ({ testEnv }) => {
    await testEnv.nats.stop();
    const service = await testEnv.start(name);
    await says(service, 'waiting for NATS');
    expect(await service.stop()).toBe(0);
  });
});

test.for([
  [['watcher', '--page-size', 'many'], {}, '--page-size (PODTENDER_PAGE_SIZE): "many": expected a whole number'],
  [['watcher', '--resources', 'pods,Secrets'], {}, 'Secrets are refused'],
  [
    ['diagnoser', '--alertmanager-url', 'ada:hunter2@host:9093'],
    {},
    '--alertmanager-url (PODTENDER_ALERTMANAGER_URL): expected a URL',
  ],
  [['watcher', '--pagesize', '5'], {}, '--pagesize: there is no such setting'],
  [
    ['sidecar-unmounter'],
    { PODTENDER_STOP_TIMEOUT: '30' },
    '--stop-timeout (PODTENDER_STOP_TIMEOUT): "30": expected a duration',
  ],
  [['watcher', '--nats-url', 'http://user:hunter2@localhost'], {}, '--nats-url (PODTENDER_NATS_URL): expected a URL'],
  [
    ['watcher', '--kubeconfig', '/no/such/file'],
    {},
    '--kubeconfig (PODTENDER_KUBECONFIG): cannot use the kubeconfig /no/such/file',
  ],
  [['watcher'], { KUBECONFIG: '' }, '--kubeconfig (PODTENDER_KUBECONFIG): name the cluster'],
  [['all'], { NATS_URL: '' }, '--nats-url (PODTENDER_NATS_URL): name the NATS server'],
  [['all', '--concurrency', '0'], {}, '--concurrency (PODTENDER_CONCURRENCY)'],
  [['wacher'], {}, 'there is no service "wacher"'],
])('run %j stops with one line that names the setting', async ([args, env, expected]) => {
  const { code, stdout, stderr } = await podtender(['run', ...args], {
    KUBECONFIG: cluster.kubeconfig,
    NATS_URL: '127.0.0.1:1',
    ...env,
  });
  expect([code, stdout, stderr.trim().split('\n')]).toEqual([2, '', [expect.stringContaining(expected)]]);
  expect(stderr).not.toContain('hunter2');
});

describe('services in one process', () => {
  test.override({ natsSettings: withMonitoring });

  test('run all gives each the flags it knows, one connection to NATS and one probe port', async ({
    testEnv,
    natsSettings,
  }) => {
    await testEnv.addNamespace(testEnv.ownNamespace);
    const port = await freePort();
    const flags = [
      '--namespaces',
      testEnv.namespace,
      '--dry-run',
      '--own-namespace',
      testEnv.ownNamespace,
      `--http-port=${port}`,
    ];
    testEnv.spawn('all');
    const all = await testEnv.launch('all', ['all'], flags, {
      KUBECONFIG: cluster.kubeconfig,
      NATS_URL: testEnv.nats.url('admin'),
    });
    await all.ready();
    await eventually('all to be well', async () => (await testEnv.cli('status')).code === 0);

    expect(readFileSync(`/proc/${all.child.pid}/task/${all.child.pid}/children`, 'utf8')).toBe('');
    const { connections } = await (await fetch(`http://${natsSettings.http}/connz`)).json();
    expect(connections.map(({ name }) => name).filter((name) => !['test', 'reader'].includes(name))).toHaveLength(1);
    const { text } = await all.http('/metrics');
    for (const name of CLUSTER_SERVICES) expect(text).toContain(`podtender_ready{component="${name}"} 1`);
    expect(text.match(/^process_resident_memory_bytes/gm)).toHaveLength(1);

    expect(await all.stop()).toBe(0);
    expect(all.log().match(/"msg":"stopped"/g)).toHaveLength(CLUSTER_SERVICES.length);
    expect((await testEnv.cli('status')).stdout).toContain('watcher is not running');
  });

  test('the disk-server gets a process of its own, which ends when the others are killed', async ({ testEnv }) => {
    testEnv.spawn('runtimeclass-cache');
    const variables = { KUBECONFIG: cluster.kubeconfig, NATS_URL: testEnv.nats.url('runtimeclass-cache') };
    const both = await testEnv.launch(
      'both',
      ['runtimeclass-cache', 'disk-server'],
      ['--kubelet-dir', testEnv.workDir.data()],
      variables,
    );
    await eventually('the disk-server to start', () => /"service":"disk-server".*"msg":"started"/.test(both.log()));
    expect(readFileSync(`/proc/${both.child.pid}/task/${both.child.pid}/children`, 'utf8')).toMatch(/^\d+ $/);
    both.child.kill('SIGKILL');
    await eventually('it to stop', () => /"service":"disk-server".*"msg":"stopped"/.test(both.log()));
  });
});

test('NATS refuses a client with no password, and a user that publishes outside its own subjects', async ({
  testEnv,
}) => {
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  await expect(Bus.connect({ url: `nats://127.0.0.1:${testEnv.nats.port}`, name: 'anonymous' })).rejects.toThrow(
    /authorization violation/,
  );
  for (const [user, subject] of [
    ['sidecar-unmounter', 'podtender.state.pods.a.b'],
    ['sidecar-unmounter', '$JS.API.STREAM.DELETE.PODTENDER_STATE'],
    ['watcher', 'podtender.event.sidecar.stopped.a.b'],
    ['reader', 'podtender.sync.pods._'],
  ]) {
    const bus = await Bus.connect({ url: testEnv.nats.url(user), name: user });
    await expect(bus.connection.request(subject, '{}', { timeout: 10_000 })).rejects.toThrow(/Permissions Violation/);
    await bus.close();
  }
});
