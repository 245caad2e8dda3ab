// bindfs stands in for JuiceFS: it has that mount type, and the counters in `.stats` that the test writes.
import { expect } from 'vitest';
import { nodeTest as test } from '../../support/fixtures.ts';
import { kubectl, succeeds } from '../../support/helm.ts';
import { app, container, runPod, startBoth, statusOf, untilPhase } from '../../support/sidecar-pods.ts';
import { eventually } from '../../support/test-env.ts';

function runMount(testEnv, name, { stats, options }) {
  const script = `mkdir /source /jfs; ${stats}; cp "$(command -v bindfs)" /tmp/juicefs
    exec /tmp/juicefs -f -o subtype=juicefs,fsname=${options} /source /jfs`;
  const mount = container('jfs-mount', script, {
    securityContext: { privileged: true },
    lifecycle: { preStop: { exec: { command: ['umount', '/jfs'] } } },
  });
  return runPod(testEnv, name, [mount, app('sleep 5')], { labels: { 'done.sidecar.juicefs.com/inject': 'true' } });
}

test('a JuiceFS mount is stopped only once its staged blocks are uploaded, and not if that cannot be told', async ({
  testEnv,
}) => {
  const staged = (count) =>
    `printf 'juicefs_staging_blocks ${count}\\njuicefs_staging_writing_blocks 0\\n' >/source/.stats`;
  await Promise.all([
    startBoth(testEnv),
    runMount(testEnv, 'pending', { stats: staged(10), options: 'x' }),
    runMount(testEnv, 'unreadable', { stats: 'true', options: "x' writeback'" }),
    runMount(testEnv, 'uncached', { stats: 'true', options: 'x' }),
  ]);
  await untilPhase(testEnv, 'uncached', 'Succeeded');
  const warnings = (pod, words) =>
    eventually(
      words,
      async () => (await testEnv.kubeEvents(pod)).some(({ message }) => message.includes(words)),
      120_000,
    );
  await warnings('unreadable', 'cache cannot be read');
  await warnings('pending', 'has uploads pending');
  for (const pod of ['pending', 'unreadable'])
    expect(statusOf(await testEnv.getPod(pod), 'jfs-mount').state).toHaveProperty('running');

  await succeeds(kubectl('exec', '-n', testEnv.namespace, 'pending', '-c', 'jfs-mount', '--', 'sh', '-c', staged(0)));
  await untilPhase(testEnv, 'pending', 'Succeeded');
});
