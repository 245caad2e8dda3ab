import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { copyProgram, importImage } from '@podtender/sandbox';
import { expect } from 'vitest';
import { cluster, nodeTest as test } from '../../support/fixtures.ts';
import { scratchFile } from '../../support/helm.ts';
import {
  app,
  container,
  execsIn,
  finishAnother,
  FLUID_LABELS,
  runPod,
  sidecar,
  startBoth,
  statusOf,
  untilPhase,
  untilPod,
} from '../../support/sidecar-pods.ts';
import { httpSidecar, istioProxy, logOf, signalled } from '../../support/stand-ins.ts';
import { eventually, podtender } from '../../support/test-env.ts';

const forwardsTo = (testEnv, name) =>
  testEnv.proxy.calls.filter(({ path }) => path.endsWith(`/pods/${name}/portforward`));
const withRules = (testEnv, rules, more) => startBoth(testEnv, { sidecarRulesFile: scratchFile(rules), ...more });
const stuckMessage = async (testEnv, name) => (await testEnv.kubeEvent(name, 'SidecarStuck')).message;
const workDone = (testEnv, name) =>
  untilPod(testEnv, name, 'its work', (pod) => statusOf(pod, 'app')?.state.terminated);
const naming = (sidecars) => ({ annotations: { 'podtender.io/sidecars': sidecars } });

/** Loads an image that holds BusyBox under these names alone. */
async function imageWith(testEnv, name, ...programs) {
  const rootfs = join(testEnv.workDir.dir, 'images', programs.join('-'));
  mkdirSync(join(rootfs, 'tmp'), { recursive: true });
  for (const program of programs) await copyProgram(testEnv.workDir.programs.path('busybox'), rootfs, `bin/${program}`);
  await importImage(cluster.dir, { name, rootfs });
  return name;
}

test('a Job with two FUSE sidecars and a mesh proxy completes: the mounts first, the proxy last', async ({
  testEnv,
}) => {
  const volumeMounts = [{ name: 'notes', mountPath: '/notes' }];
  const fuse = (number, flushSeconds) =>
    container(
      `fluid-fuse-${number}`,
      `mkdir /source /mnt; (until mount | grep -q /mnt; do sleep 0.1; done; touch /notes/up-${number}) &
       bindfs -f /source /mnt; sleep ${flushSeconds}; echo flushed ${number} >>/notes/order`,
      { volumeMounts, securityContext: { privileged: true }, env: [{ name: 'FLUID_FUSE_MOUNTPOINT', value: '/mnt' }] },
    );
  const containers = [
    istioProxy({ volumeMounts, atExit: 'sort /notes/order' }),
    fuse(0, 3),
    fuse(1, 0),
    app('until [ -e /notes/up-0 -a -e /notes/up-1 ]; do sleep 0.2; done', { volumeMounts }),
  ];
  const jobs = `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs`;
  const spec = { restartPolicy: 'Never', containers, volumes: [{ name: 'notes', emptyDir: {} }] };
  await startBoth(testEnv);
  await testEnv.api('POST', jobs, {
    metadata: { name: 'etl' },
    spec: { backoffLimit: 0, template: { metadata: { labels: FLUID_LABELS }, spec } },
  });

  await eventually('the Job to complete', async () => (await testEnv.api('GET', `${jobs}/etl`)).status.completionTime);
  const [{ metadata }] = (await testEnv.api('GET', testEnv.pods)).items;
  expect(await logOf(testEnv, metadata.name, 'istio-proxy')).toBe('POST /quitquitquit\nflushed 0\nflushed 1\n');
  expect(execsIn(testEnv, metadata.name).map(({ command }) => command.join(' '))).toEqual([
    'umount /mnt',
    'umount /mnt',
  ]);
  expect((await testEnv.kubeEvents(metadata.name)).filter(({ type }) => type === 'Warning')).toEqual([]);
});

test('each built-in rule stops a stand-in by its own protocol, on the port that its spec gives', async ({
  testEnv,
}) => {
  const image = await imageWith(testEnv, 'sandbox.local/cloud-sql-connectors/cloud-sql-proxy:2.20.0', 'sh', 'nc');
  const port = (name, containerPort) => ({ ports: [{ name, containerPort }] });
  const called = {
    'POST /quitquitquit': [
      istioProxy(),
      httpSidecar('db', 9091, 'POST /quitquitquit', { image, answer: '' }),
      httpSidecar('cloud-sql-proxy', 9092, 'POST /quitquitquit', { args: ['--quitquitquit', '--admin-port=9092'] }),
    ],
    'POST /shutdown': [httpSidecar('linkerd-proxy', 4192, 'POST /shutdown', port('linkerd-admin', 4192))],
    'POST /agent/v1/quit': [httpSidecar('vault-agent', 8200, 'POST /agent/v1/quit')],
    'POST /v1.0/shutdown': [
      httpSidecar('daprd', 3500, 'POST /v1.0/shutdown', { answer: '204 No Content', ...port('dapr-http', 3500) }),
    ],
  };
  await startBoth(testEnv);
  await runPod(testEnv, 'p', [...Object.values(called).flat(), sidecar('jfs-mount-data'), app('sleep 1')], {
    labels: { 'done.sidecar.juicefs.com/inject': 'true' },
  });
  await untilPhase(testEnv, 'p', 'Succeeded');

  for (const [request, containers] of Object.entries(called))
    for (const { name } of containers) expect([name, await logOf(testEnv, 'p', name)]).toEqual([name, `${request}\n`]);
  // The wait for its uploads, and its preStop command.
  expect(execsIn(testEnv, 'p').map(({ query }) => query.container)).toEqual(['jfs-mount-data', 'jfs-mount-data']);
  const stops = await eventually('every stop to be told', async () => {
    const events = (await testEnv.busEvents()).filter(({ type }) => type.endsWith('.stopping'));
    return events.length === 7 && events.map(({ data }) => data.rule);
  });
  expect([stops.slice(0, 2), stops.slice(2, 5).sort(), stops.slice(5).sort()]).toEqual([
    ['juicefs', 'dapr'],
    ['cloud-sql-proxy', 'cloud-sql-proxy', 'vault-agent'],
    ['istio', 'linkerd'],
  ]);
  expect((await testEnv.kubeEvents('p')).filter(({ type }) => type === 'Warning')).toEqual([]);
});

test.concurrent.for([
  ["its loopback is the node's", { hostNetwork: true }, 0],
  ['nothing listens on its port', {}, 1],
])("Istio's own command takes over when %s", async ([, spec, calls], { testEnv }) => {
  const agent = '#!/bin/sh\n[ "$*" = "request POST quitquitquit" ] && touch /tmp/stop';
  const script = `echo '${agent}' >/bin/pilot-agent; chmod +x /bin/pilot-agent; until [ -e /tmp/stop ]; do sleep 0.2; done`;
  await startBoth(testEnv, { retryDelay: '1m' });
  await runPod(testEnv, 'p', [container('istio-proxy', script), app('sleep 1')], spec);
  await untilPhase(testEnv, 'p', 'Succeeded');
  expect([forwardsTo(testEnv, 'p').length, execsIn(testEnv, 'p').length]).toEqual([calls, 1]);
});

test('gcsfuse is neither entered nor waited for: the proxy is stopped, and the rest is left to its driver', async ({
  testEnv,
}) => {
  await startBoth(testEnv);
  await runPod(
    testEnv,
    'p',
    [sidecar('gke-gcsfuse-sidecar'), istioProxy(), app()],
    naming('gke-gcsfuse-sidecar=named'),
  );
  await testEnv.kubeEvent('p', 'SidecarStopped');
  await finishAnother(testEnv);

  const pod = await testEnv.getPod('p');
  expect(statusOf(pod, 'istio-proxy').state.terminated.exitCode).toBe(0);
  expect([Object.keys(statusOf(pod, 'gke-gcsfuse-sidecar').state), execsIn(testEnv, 'p')]).toEqual([['running'], []]);
});

test('a stop that cannot work names its cause and the setting, is retried slowly, and leads to no signal', async ({
  testEnv,
}) => {
  const image = await imageWith(testEnv, 'sandbox.local/no-shell:1', 'sleep');
  await startBoth(testEnv, { slowRetryDelay: '1h', stuckAfter: 2 });
  await Promise.all([
    runPod(testEnv, 'linkerd', [httpSidecar('linkerd-proxy', 4191, 'none'), app('sleep 1')]),
    runPod(testEnv, 'dapr', [
      httpSidecar('daprd', 3500, 'POST /v1.0/shutdown', { answer: '401 Unauthorized' }),
      app('sleep 1'),
    ]),
    runPod(testEnv, 'sql', [signalled('cloud-sql-proxy'), app()]),
    runPod(testEnv, 'no-sh', [{ ...sidecar('logs'), image, command: ['sleep', '600'] }, app()], naming('logs')),
    runPod(testEnv, 'bare', [signalled('logs'), app()], naming('logs')),
  ]);

  expect(await stuckMessage(testEnv, 'linkerd')).toMatch(/answered with 404.*proxy-admin-shutdown: enabled.*every 1h/);
  expect(await stuckMessage(testEnv, 'dapr')).toMatch(/answered with 401.*api-token-secret/);
  expect(await stuckMessage(testEnv, 'sql')).toMatch(/nothing listens for POST :9091.*--quitquitquit.*every 1h/);
  expect(await stuckMessage(testEnv, 'no-sh')).toMatch(/the image has no sh.*every 1h/);
  expect(await stuckMessage(testEnv, 'bare')).toMatch(/no preStop exec command.*sidecarUnmounter.rules/);
  expect([forwardsTo(testEnv, 'linkerd').length, forwardsTo(testEnv, 'sql').length]).toEqual([1, 2]);
  expect(testEnv.proxy.of('exec').map(({ command }) => command.at(-1))).toEqual(['touch /tmp/stop']);
});

test("the operator's rule wins over a built-in one, and a pod's annotations never supply a command", async ({
  testEnv,
}) => {
  const quit = { http: { method: 'put', port: 8000, path: '/bye?token=hunter2', headers: { 'X-Reason': 'done' } } };
  await withRules(testEnv, [
    { name: 'our-mesh', match: { containers: 'istio-proxy', annotations: 'example.com/mesh=ours' }, stop: [quit] },
    { name: 'by-file', stop: [{ exec: ['touch', '/tmp/stop'] }] },
  ]);
  const proxy = httpSidecar('istio-proxy', 8000, 'PUT /bye?token=hunter2', { atExit: 'grep X-Reason /tmp/headers' });
  await runPod(testEnv, 'p', [proxy, sidecar('logs', 'false'), app('sleep 1')], {
    annotations: {
      'example.com/mesh': 'ours',
      'podtender.io/sidecars': 'logs=touch /tmp/annotated',
      'workflows.argoproj.io/kill-cmd-logs': '["touch", "/tmp/annotated"]',
      'workflows.argoproj.io/kill-cmd-istio-proxy': '["touch", "/tmp/annotated"]',
    },
  });
  expect(await stuckMessage(testEnv, 'p')).toContain('a rule that does not exist; there are our-mesh, by-file, fluid');
  await testEnv.api('PATCH', `${testEnv.pods}/p`, { metadata: naming('logs=by-file') });
  await untilPhase(testEnv, 'p', 'Succeeded');

  expect(execsIn(testEnv, 'p').map(({ command }) => command)).toEqual([
    ['sh', '-c', 'false'],
    ['touch', '/tmp/stop'],
  ]);
  expect(forwardsTo(testEnv, 'p').map(({ query }) => query.ports)).toEqual(['8000']);
  expect(await logOf(testEnv, 'p', 'istio-proxy')).toContain('X-Reason: done');
  expect(JSON.stringify([await testEnv.busEvents(), await testEnv.kubeEvents('p'), testEnv.logs()])).not.toMatch(
    /hunter2|annotated/,
  );
});

test('with signals opted in, a stop that hangs escalates on time, and PID 1 of a shared namespace gets none', async ({
  testEnv,
}) => {
  await withRules(testEnv, [{ name: 'named', stop: ['preStop', { signal: 'SIGTERM', after: '3s' }] }]);
  const hanging = signalled('logs', { lifecycle: { preStop: { exec: { command: ['sleep', '600'] } } } });
  await Promise.all([
    runPod(testEnv, 'hanging', [hanging, app()], naming('logs')),
    runPod(testEnv, 'peer', [signalled('logs'), app('sleep 1')], { annotations: { 'nrmitchi.com/sidecars': 'logs' } }),
    runPod(testEnv, 'shared', [signalled('logs'), app()], { ...naming('logs'), shareProcessNamespace: true }),
    runPod(testEnv, 'host', [signalled('logs'), app()], { ...naming('logs'), hostPID: true }),
  ]);
  await Promise.all([untilPhase(testEnv, 'hanging', 'Succeeded'), untilPhase(testEnv, 'peer', 'Succeeded')]);

  const [preStop, signal, ...further] = execsIn(testEnv, 'hanging');
  expect([preStop.command, signal.command, further]).toEqual([['sleep', '600'], ['sh', '-c', 'kill -s TERM 1'], []]);
  expect(signal.at - preStop.at).toBeGreaterThan(2000);
  expect((await testEnv.kubeEvent('hanging', 'SidecarStopFailed')).message).toContain('Trying SIGTERM through sh now');
  expect(await logOf(testEnv, 'peer', 'logs')).toBe('got TERM\n');
  expect(await stuckMessage(testEnv, 'shared')).toContain('shareProcessNamespace, so PID 1 is not the sidecar');
  expect(await stuckMessage(testEnv, 'host')).toContain('hostPID, so PID 1 is not the sidecar');
  expect([execsIn(testEnv, 'shared'), execsIn(testEnv, 'host')]).toEqual([[], []]);
});

test('a pod that opts out, and a sidecar whose rule is off, are left alone until that changes', async ({ testEnv }) => {
  await withRules(testEnv, [{ name: 'istio', enabled: false }]);
  await runPod(testEnv, 'skips', undefined, { annotations: { 'podtender.io/skip': 'true' } });
  await runPod(testEnv, 'meshed', [sidecar(), istioProxy(), app()]);
  await Promise.all([workDone(testEnv, 'skips'), workDone(testEnv, 'meshed')]);
  await finishAnother(testEnv);
  expect([testEnv.proxy.of('exec'), forwardsTo(testEnv, 'meshed')]).toEqual([execsIn(testEnv, 'witness'), []]);

  await testEnv.api('PATCH', `${testEnv.pods}/skips`, { metadata: { annotations: null } });
  await untilPhase(testEnv, 'skips', 'Succeeded');
});

test('a wrong rule stops the service with its name and the cause', async () => {
  const file = scratchFile([{ name: 'nginx', match: { containers: 'nginx' }, stop: [{ exec: 'nginx -s quit' }] }]);
  const env = { KUBECONFIG: cluster.kubeconfig, NATS_URL: '127.0.0.1:1' };
  expect(await podtender(['run', 'sidecar-unmounter', '--sidecar-rules-file', file], env)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^[^\n]*rule nginx: stop.0.exec: expected a list of words[^\n]*\n$/),
  });
});

test('a preStop hook runs once before the stop, and one that hangs has only the grace period', async ({ testEnv }) => {
  const hooked = (script, more) =>
    httpSidecar('vault-agent', 8200, 'POST /agent/v1/quit', {
      lifecycle: { preStop: { exec: { command: ['sh', '-c', script] } } },
      ...more,
    });
  const late = hooked('echo revoked >>/tmp/revoked', { atExit: 'cat /tmp/revoked' });
  // It listens only after the first call has failed.
  late.command[2] = `until [ -e /tmp/revoked ]; do sleep 0.2; done; sleep 2; ${late.command[2]}`;
  await Promise.all([
    startBoth(testEnv),
    runPod(testEnv, 'revokes', [late, app()], { terminationGracePeriodSeconds: 30 }),
    runPod(testEnv, 'hangs', [hooked('sleep 600'), app()]),
  ]);
  await Promise.all(['revokes', 'hangs'].map((name) => untilPhase(testEnv, name, 'Succeeded')));
  expect(await logOf(testEnv, 'revokes', 'vault-agent')).toBe('POST /agent/v1/quit\nrevoked\n');
});
