import { backlogOf } from '@podtender/bus';
import { exampleManifest } from '@podtender/manifests';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { nodeTest as test } from '../../support/fixtures.ts';
import {
  app,
  bindfs,
  stopLeases,
  container,
  execsIn,
  finishAnother,
  runPod,
  sidecar,
  startBoth,
  statusOf,
  untilHung,
  untilPhase,
  untilPod,
} from '../../support/sidecar-pods.ts';
import { eventually } from '../../support/test-env.ts';

test.concurrent('the example Job hangs on its bindfs sidecar, and completes once the unmounter runs', async ({
  testEnv,
}) => {
  const jobs = `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs`;
  await testEnv.api('POST', jobs, parse(exampleManifest('fuse-job', true)));
  const { name } = await eventually('its pod', async () => (await testEnv.api('GET', testEnv.pods)).items[0]?.metadata);
  await untilHung(testEnv, name);
  await startBoth(testEnv);

  await eventually(
    'the Job to complete',
    async () => (await testEnv.api('GET', `${jobs}/fuse-job`)).status.completionTime,
  );
  expect(await testEnv.kube.send({ path: `${testEnv.pods}/${name}/log?container=app` })).toBe('read through FUSE\n');
  await eventually('the claim to be released', async () => (await stopLeases(testEnv)).length === 0);
  expect(execsIn(testEnv, name).map(({ command }) => command)).toEqual([['umount', '/dataset/fuse']]);
  expect((await testEnv.kubeEvents(name)).map(({ type, reason }) => `${type} ${reason}`).sort()).toEqual([
    'Normal SidecarStopped',
    'Normal StoppingSidecar',
  ]);
  expect(await testEnv.busEvents()).toMatchObject([
    { specversion: '1.0', type: 'io.podtender.sidecar.stopping', subject: `${testEnv.namespace}/${name}` },
    { type: 'io.podtender.sidecar.stopped', data: { container: 'fluid-fuse-0', exitCode: 0 } },
  ]);
});

test.concurrent('only the preStop command runs, and once, with two replicas and repeated events', async ({
  testEnv,
}) => {
  const sweepInterval = '200ms';
  await Promise.all([startBoth(testEnv, { sweepInterval }), testEnv.start('sidecar-unmounter', { sweepInterval })]);
  const stop = 'sleep 3; touch /tmp/stop # hunter2';
  await runPod(testEnv, 'p', [
    sidecar('fluid-fuse-0', stop, { env: [{ name: 'FLUID_FUSE_MOUNTPOINT', value: '/mnt' }] }),
    app(),
  ]);
  await untilHung(testEnv, 'p');
  for (let repeat = 0; repeat < 20; repeat++) await testEnv.label('p', { repeat: String(repeat) });

  await untilPhase(testEnv, 'p', 'Succeeded');
  await testEnv.kubeEvent('p', 'SidecarStopped');
  await eventually('the claim to be released', async () => (await stopLeases(testEnv)).length === 0);
  expect(execsIn(testEnv, 'p').map(({ command }) => command)).toEqual([['sh', '-c', stop]]);
  expect(await testEnv.busEvents()).toHaveLength(2);
  expect(JSON.stringify([await testEnv.busEvents(), await testEnv.kubeEvents('p'), testEnv.logs()])).not.toContain(
    'hunter2',
  );
});

test.concurrent('the mount point comes from a volume of a known type; an unknown type gets a warning and no exec', async ({
  testEnv,
}) => {
  await startBoth(testEnv);
  for (const type of ['juicefs', 'thin']) {
    const name = `${type}-fuse-mount-0`;
    const fuse = bindfs(`/mnt/x/${type}-fuse`, { volumeMounts: [{ name, mountPath: '/mnt/x' }] });
    await runPod(testEnv, type, [fuse, app('sleep 1')], { volumes: [{ name, emptyDir: {} }] });
  }
  await untilPhase(testEnv, 'juicefs', 'Succeeded');
  expect(execsIn(testEnv, 'juicefs').map(({ command }) => command)).toEqual([
    ['sh', '-c', expect.stringContaining('juicefs_staging')],
    ['umount', '/mnt/x/juicefs-fuse'],
  ]);
  expect(await testEnv.kubeEvent('thin', 'SidecarStuck')).toMatchObject({
    type: 'Warning',
    message: expect.stringMatching(/thin-fuse-mount-0.*give it a preStop/),
  });
  expect(execsIn(testEnv, 'thin')).toEqual([]);
});

test.concurrent('after a failed application the sidecar is stopped, and the pod ends Failed', async ({ testEnv }) => {
  await startBoth(testEnv);
  await runPod(testEnv, 'p', [sidecar(), app('exit 1')]);
  const pod = await untilPhase(testEnv, 'p', 'Failed');
  expect(statusOf(pod, 'fluid-fuse-0').state.terminated.exitCode).toBe(0);
});

test.concurrent.for([
  ["the pod's OnFailure", { restartPolicy: 'OnFailure' }, {}],
  [
    "the container's own rule",
    {},
    {
      restartPolicy: 'Never',
      restartPolicyRules: [{ action: 'Restart', exitCodes: { operator: 'In', values: [42] } }],
    },
  ],
])('an application that %s restarts keeps its sidecar until it exits 0', async ([, spec, own], { testEnv }) => {
  await startBoth(testEnv);
  const flaky = app('[ -e /state/tried ] && exec sleep 2; touch /state/tried; exit 42', {
    ...own,
    volumeMounts: [{ name: 'state', mountPath: '/state' }],
  });
  await runPod(testEnv, 'p', [sidecar(), flaky], { ...spec, volumes: [{ name: 'state', emptyDir: {} }] });

  const { restartCount, state } = statusOf(await untilPhase(testEnv, 'p', 'Succeeded'), 'app');
  expect([restartCount, execsIn(testEnv, 'p').length]).toEqual([1, 1]);
  expect(execsIn(testEnv, 'p')[0].at).toBeGreaterThanOrEqual(Date.parse(state.terminated.finishedAt));
});

test.concurrent('while any application runs, even one named like a sidecar, nothing is stopped', async ({
  testEnv,
}) => {
  await startBoth(testEnv);
  await runPod(testEnv, 'two-apps', [sidecar(), app(), container('other', 'sleep 600')]);
  await runPod(testEnv, 'lookalike', [sidecar(), app(), container('my-fluid-fuse-test', 'sleep 600')]);
  await Promise.all([untilHung(testEnv, 'two-apps'), untilHung(testEnv, 'lookalike')]);
  await finishAnother(testEnv);
  expect(testEnv.proxy.of('exec')).toEqual(execsIn(testEnv, 'witness'));
});

test.concurrent('when one sidecar has ended, the other is still stopped', async ({ testEnv }) => {
  await runPod(testEnv, 'p', [container('fluid-fuse-0', 'true'), sidecar('fluid-fuse-1'), app()]);
  await untilPod(testEnv, 'p', 'the first to end', (pod) => statusOf(pod, 'fluid-fuse-0')?.state.terminated);
  await startBoth(testEnv);
  await untilPhase(testEnv, 'p', 'Succeeded');
  expect(execsIn(testEnv, 'p').map(({ query }) => query.container)).toEqual(['fluid-fuse-1']);
});

test.concurrent('an application that ended while podtender was down is dealt with, with no new event', async ({
  testEnv,
}) => {
  await runPod(testEnv, 'p');
  await untilHung(testEnv, 'p');
  await testEnv.start('watcher');
  await testEnv.checkpoint();
  await testEnv.start('sidecar-unmounter', { sweepInterval: '1h' });
  await untilPhase(testEnv, 'p', 'Succeeded');
  expect(execsIn(testEnv, 'p')).toHaveLength(1);
});

test.concurrent('pods that always restart, are unprivileged, have native sidecars, are being deleted or opt out are left alone', async ({
  testEnv,
}) => {
  await runPod(testEnv, 'always', undefined, { restartPolicy: 'Always' });
  await runPod(testEnv, 'unprivileged', undefined, { labels: { 'unprivileged.sidecar.fluid.io/inject': 'true' } });
  await runPod(testEnv, 'opted-out', undefined, { labels: { 'keep-me': '' } });
  await runPod(testEnv, 'native', [app()], {
    initContainers: [sidecar('fluid-fuse-0', 'touch /tmp/stop', { restartPolicy: 'Always' })],
  });
  await runPod(testEnv, 'deleted', [sidecar('fluid-fuse-0', 'true'), app()], { terminationGracePeriodSeconds: 60 });
  await Promise.all(['unprivileged', 'opted-out', 'deleted'].map((name) => untilHung(testEnv, name)));
  await testEnv.api('DELETE', `${testEnv.pods}/deleted`);
  await Promise.all([
    testEnv.start('watcher'),
    testEnv.start('sidecar-unmounter', {}, { env: { KEY_DISABLE_APP_CONTROLLER: 'keep-me' } }),
  ]);

  await finishAnother(testEnv);
  await untilPhase(testEnv, 'native', 'Succeeded');
  expect(testEnv.proxy.of('exec')).toEqual(execsIn(testEnv, 'witness'));
});

test.concurrent('a dry run says once what it would stop, and writes nothing to the cluster', async ({ testEnv }) => {
  const unmounter = await startBoth(testEnv, { dryRun: true });
  await runPod(testEnv, 'p');
  await untilHung(testEnv, 'p');
  await eventually('five looks at the pod', async () => {
    await testEnv.label('p', { touched: String(Date.now()) });
    return (await unmounter.metric('work_steps_total')) >= 5;
  });
  expect(await backlogOf(testEnv.bus, 'sidecar-unmounter')).toBeUndefined();

  expect(await testEnv.busEvents()).toMatchObject([{ type: 'io.podtender.sidecar.would-stop' }]);
  expect(unmounter.log().match(/Dry run: would stop sidecar fluid-fuse-0/g)).toHaveLength(1);
  expect([testEnv.proxy.of('exec'), await testEnv.kubeEvents('p'), await stopLeases(testEnv)]).toEqual([[], [], []]);
});
