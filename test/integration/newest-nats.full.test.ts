// The chart ships a newer NATS than the sandbox's. Debian's unstable suite has that line of releases.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '@podtender/programs';
import { expect } from 'vitest';
import { nodeTest as test } from '../support/fixtures.ts';
import { runPod, startBoth, untilPhase } from '../support/sidecar-pods.ts';
import { eventually } from '../support/test-env.ts';

async function download(dir) {
  for (const folder of ['lists/partial', 'archives/partial']) mkdirSync(join(dir, folder), { recursive: true });
  const mirror = /^'(.*?)\/pool\//m.exec(await run(['apt-get', 'download', '--print-uris', 'hostname']))[1];
  writeFileSync(join(dir, 'sources.list'), `deb ${mirror} sid main\n`);
  const settings = [
    `Dir::Etc::SourceList=${dir}/sources.list`,
    `Dir::Etc::SourceParts=${dir}/none`,
    `Dir::State::Lists=${dir}/lists`,
    `Dir::Cache=${dir}`,
    'Debug::NoLocking=1',
  ];
  for (const args of [['update'], ['download', 'nats-server']])
    await run(['apt-get', ...settings.flatMap((each) => ['-o', each]), ...args], { cwd: dir });
  await run(['dpkg-deb', '--extract', readdirSync(dir).find((name) => name.endsWith('.deb')), 'root'], { cwd: dir });
  return join(dir, 'root', 'usr', 'sbin', 'nats-server');
}

test('a new NATS opens what the old one stored, and acknowledgements in the new form are allowed', async ({
  testEnv,
}) => {
  const { workDir } = testEnv;
  const [program] = await Promise.all([
    download(workDir.data('debian')),
    startBoth(testEnv),
    runPod(testEnv, 'before'),
  ]);
  await untilPhase(testEnv, 'before', 'Succeeded');
  await eventually('its events', async () => (await testEnv.busEvents()).length === 2);
  const stored = await testEnv.busEvents();

  await testEnv.nats.stop('SIGTERM');
  const config = {
    ...JSON.parse(readFileSync(workDir.data('nats.conf'), 'utf8')),
    feature_flags: { js_ack_fc_v2: true },
  };
  const server = workDir.processes.start('new-nats', [program, '--config', workDir.write('new.conf', config)]);
  expect(await server.until('its events', () => testEnv.busEvents())).toEqual(stored);
  await runPod(testEnv, 'after');
  await untilPhase(testEnv, 'after', 'Succeeded');
  const consumer = async () =>
    (await testEnv.bus.connection.request('$JS.API.CONSUMER.INFO.PODTENDER_STATE.sidecar-unmounter')).json();
  await eventually('every change to be acknowledged', async () => (await consumer()).num_ack_pending === 0);
  await eventually('all to be well', async () => (await testEnv.cli('status')).code === 0);
  expect(server.log()).toMatch(/js_ack_fc_v2/);
  expect(server.log()).not.toContain('Violation');
});
