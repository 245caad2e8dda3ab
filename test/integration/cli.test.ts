import { mkdirSync, symlinkSync } from 'node:fs';
import { publishEvent } from '@podtender/bus';
import { describe, expect } from 'vitest';
import { cluster, test } from '../support/fixtures.ts';
import { cleanEnvironment, eventually, execute, podtender, PODTENDER } from '../support/test-env.ts';

const table = ({ stdout }) =>
  stdout
    .trim()
    .split('\n')
    .map((line) => line.split(/ {2,}/));
const names = ({ stdout }) => JSON.parse(stdout).items.map(({ metadata }) => metadata.name);

function inBackground(testEnv, ...args) {
  const env = { ...cleanEnvironment(), ...testEnv.userEnvironment };
  const started = testEnv.workDir.processes.start('cli', [process.execPath, PODTENDER, ...args], { env });
  return Object.assign(started, {
    shows: (pattern) => eventually(`${pattern} in its output`, () => pattern.test(started.log())),
  });
}

describe('get', () => {
  test('takes resource names, namespaces and selectors as kubectl does', async ({ testEnv }) => {
    const other = await testEnv.addNamespace(`${testEnv.namespace}-b`);
    await testEnv.createPod('web.1', { labels: { app: 'web' } });
    await testEnv.createPod('db', { labels: { app: 'db' } });
    await testEnv.createPod('far', { namespace: other, labels: { app: 'web' } });
    await testEnv.start('watcher', {
      namespaces: `${testEnv.namespace},${other}`,
      resources: 'pods,namespaces,deployments.apps',
    });
    await eventually(
      'all to be well',
      async () =>
        JSON.parse((await testEnv.cli('status', '-o', 'json')).stdout).feeds.filter(({ fresh }) => fresh).length === 5,
    );
    const here = ['-n', testEnv.namespace];

    expect(table(await testEnv.cli('get', 'po', ...here)).map((row) => row.slice(0, 4))).toEqual([
      ['NAME', 'READY', 'STATUS', 'RESTARTS'],
      ['db', '0/1', 'Pending', '0'],
      ['web.1', '0/1', 'Pending', '0'],
    ]);
    expect(names(await testEnv.cli('get', 'Pod', '-A', '-l', 'app in (web),!absent', '-o', 'json'))).toEqual([
      'web.1',
      'far',
    ]);
    expect(JSON.parse((await testEnv.cli('get', 'pod/web.1', ...here, '-ojson')).stdout)).toMatchObject({
      kind: 'Pod',
      metadata: { name: 'web.1' },
    });
    expect((await testEnv.cli('get', 'ns', other, '-o', 'name')).stdout).toBe(`namespace/${other}\n`);
    expect(JSON.parse((await testEnv.cli('get', 'deploy', ...here, '-o', 'json')).stdout)).toEqual({
      items: [],
      synced: true,
    });
    expect(await testEnv.cli('get', 'pods', 'nobody', ...here)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('not found'),
    });
    expect(await testEnv.cli('get', 'services')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('is not watched'),
    });
    expect(await testEnv.cli('get', 'pods', '-l', 'a b')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--selector'),
    });
    expect(await testEnv.cli('get', 'pods')).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('does not watch the namespace default'),
    });
  });

  test('says "not synced", and never "not found", when the watcher is silent', async ({ testEnv }) => {
    testEnv.spawn('watcher');
    await testEnv.createPod('a');
    const watcher = await testEnv.start('watcher', { staleAfter: '1s' });
    await testEnv.checkpoint();
    await watcher.stop('SIGKILL');
    await eventually('the feed to go stale', async () => (await testEnv.cli('status')).stdout.includes('silent'));

    expect(JSON.parse((await testEnv.cli('get', 'pods', '-A', '-o', 'json')).stdout)).toMatchObject({
      items: [{}],
      synced: false,
    });
    const { code, stderr } = await testEnv.cli('get', 'pod', 'nobody', '-n', testEnv.namespace);
    expect([code, stderr.includes('not synced'), stderr.includes('not found')]).toEqual([3, true, false]);
  });

  test('-w shows each change once, across a wiped bus', async ({ testEnv }) => {
    await testEnv.createPods('first', 'steady');
    await testEnv.start('watcher');
    await testEnv.checkpoint();
    const watch = inBackground(testEnv, 'get', 'pods', '-n', testEnv.namespace, '-w');
    await watch.shows(/ADDED +steady/);
    await testEnv.setStatus('first', { phase: 'Running' });
    await watch.shows(/MODIFIED +first +0\/1 +Running/);
    await testEnv.nats.stop();
    await testEnv.deletePod('first');
    await testEnv.nats.wipe();
    await watch.shows(/DELETED +first/);

    expect(await watch.stop('SIGINT')).toBe(0);
    expect(watch.log().match(/steady/g)).toHaveLength(1);
  });
});

test('events shows what is stored, follows what is new, and makes control characters harmless', async ({ testEnv }) => {
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  const tell = (name, message) => {
    const data = { namespace: 'batch', name, severity: 'Normal', message };
    return eventually('the event to be stored', () =>
      publishEvent(testEnv.bus, {
        id: name,
        service: 'test',
        topic: 'sidecar',
        what: 'stopped',
        time: new Date(),
        data,
      }).then(() => true),
    );
  };
  await tell('one', 'plain \u001b[2J\u009btext');
  expect(table(await testEnv.cli('events'))[1].slice(1)).toEqual([
    'Normal',
    'sidecar.stopped',
    'batch/one',
    'plain \\u001b[2J\\u009btext',
  ]);
  expect((await testEnv.cli('events', '-o', 'yaml')).stdout).toContain('[2J\\u009btext');
  expect(JSON.parse((await testEnv.cli('events', '-n', 'other', '-o', 'json')).stdout).items).toEqual([]);

  const follower = inBackground(testEnv, 'events', '-f');
  await follower.shows(/batch\/one/);
  await testEnv.nats.stop('SIGTERM');
  await testEnv.nats.resume();
  await tell('two', 'after a restart');
  await follower.shows(/batch\/two/);
  await testEnv.nats.wipe();
  await tell('three', 'after a wipe');
  await follower.shows(/batch\/three/);
  expect(follower.log().match(/batch\/\w+/g)).toEqual(['batch/one', 'batch/two', 'batch/three']);
});

test('status exits 0 only when every expected service and every feed is healthy', async ({ testEnv }) => {
  expect(await testEnv.cli('status')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('watcher is not running'),
  });
  await testEnv.start('watcher', { services: 'watcher,sidecar-unmounter' });
  await testEnv.checkpoint();
  expect(await testEnv.cli('status')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('sidecar-unmounter is not running'),
  });

  const replicas = await Promise.all([testEnv.start('sidecar-unmounter'), testEnv.start('sidecar-unmounter')]);
  await Promise.all(replicas.map((replica) => replica.ready()));
  await eventually('both replicas to show', async () => {
    const well = await testEnv.cli('status');
    return well.code === 0 && /sidecar-unmounter +2\/2 .* 0 waiting[^]*pods .* fresh[^]*All is well/.test(well.stdout);
  });

  await Promise.all(replicas.map((replica) => replica.stop()));
  await testEnv.createPods('a', 'b');
  await testEnv.checkpoint(({ objects }) => objects === 2);
  const { services, healthy } = JSON.parse((await testEnv.cli('status', '-o', 'json')).stdout);
  expect([healthy, services.find(({ name }) => name === 'sidecar-unmounter').workWaiting]).toEqual([false, 2]);
});

test('a command that cannot reach NATS says where it looked, without the password', async () => {
  const { code, stderr } = await podtender(['status', '--nats-url', 'nats://reader:hunter2@127.0.0.1:1']);
  expect([code, stderr]).toEqual([1, 'podtender: cannot connect to NATS at 127.0.0.1:1: connection refused\n']);
});

test('every command has examples in its help', async () => {
  const { stdout } = await podtender(['--help']);
  const commands = [
    ...stdout
      .split('Commands:')[1]
      .split('\n\n')[0]
      .matchAll(/^ {2}([a-z-]+)/gm),
  ].map(([, name]) => name);
  expect(commands).toContain('explain');
  for (const command of commands.filter((name) => name !== 'help')) {
    expect((await podtender([command, '--help'])).stdout, command).toMatch(
      new RegExp(`Examples:\n.*podtender ${command}`),
    );
  }
});

test("bash completes commands, flags, values and the cluster's names", async ({ testEnv }) => {
  await testEnv.createPods('web-0', 'db-0');
  // These fill the first page of the list.
  for (let batch = 0; batch < 10; batch++)
    await testEnv.createPods(...Array.from({ length: 50 }, (_, index) => `a-${batch}-${index}`));
  const bin = testEnv.workDir.data('bin');
  mkdirSync(bin, { recursive: true });
  symlinkSync(PODTENDER, `${bin}/podtender`);
  const expected = {
    'podtender ex': 'explain example',
    'podtender apps report --la': '--last',
    'podtender get pods --output=j': 'json',
    [`podtender explain -n ${testEnv.namespace.slice(0, -1)}`]: testEnv.namespace,
    [`podtender -n ${testEnv.namespace} explain pod/w`]: 'pod/web-0',
    [`podtender explain --namespace=${testEnv.namespace} d`]: 'deployment/ daemonset/ db-0',
    'podtender explain --context absent job/': '',
  };
  const script = `source <(podtender completion bash)
    for COMP_LINE; do COMP_POINT=\${#COMP_LINE}; _podtender; echo "\${COMPREPLY[*]}"; done`;
  const env = { KUBECONFIG: cluster.kubeconfig, PATH: `${bin}:${process.env.PATH}` };
  const { stdout, stderr } = await execute('bash', ['-c', script, 'bash', ...Object.keys(expected)], { env });
  expect([stdout, stderr]).toEqual([`${Object.values(expected).join('\n')}\n`, '']);
});
