import { createHash } from 'node:crypto';
import { sleep } from '@podtender/async';
import { stateSubject } from '@podtender/contracts';
import { expect } from 'vitest';
import { status } from '../../support/api-proxy.ts';
import { nodeTest as test } from '../../support/fixtures.ts';
import {
  app,
  stopLeases,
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

const execIn = (container) => (call) => call.kind === 'exec' && call.query.container === container;
const warnings = async (testEnv, name) => (await testEnv.kubeEvents(name)).filter(({ type }) => type === 'Warning');
const released = (testEnv) =>
  eventually('the stop leases to be released', async () => (await stopLeases(testEnv)).length === 0);

function refuse({ socket }) {
  const body = JSON.stringify(status(500, 'error dialing backend'));
  socket.end(`HTTP/1.1 500 Internal Server Error\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
}

function acceptAndClose({ request, socket }) {
  const accept = createHash('sha1')
    .update(`${request.headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`)
    .digest('base64');
  const headers = [
    'Upgrade: websocket',
    'Connection: Upgrade',
    `Sec-WebSocket-Accept: ${accept}`,
    'Sec-WebSocket-Protocol: v4.channel.k8s.io',
  ];
  socket.end(`HTTP/1.1 101 Switching Protocols\r\n${headers.join('\r\n')}\r\n\r\n`);
}

test.concurrent('a failed exec does not keep the second sidecar running, and is retried with a warning', async ({
  testEnv,
}) => {
  const clearFault = testEnv.proxy.fault(execIn('fluid-fuse-0'), refuse, Infinity);
  await startBoth(testEnv, { stuckAfter: 20 });
  await runPod(testEnv, 'p', [sidecar(), sidecar('fluid-fuse-1'), app()]);
  await untilPod(testEnv, 'p', 'the second to stop', (pod) => statusOf(pod, 'fluid-fuse-1')?.state.terminated);

  expect(await testEnv.kubeEvent('p', 'SidecarStopFailed')).toMatchObject({
    type: 'Warning',
    message: expect.stringContaining('500: error dialing backend'),
  });
  clearFault();
  await untilPhase(testEnv, 'p', 'Succeeded');
});

test.concurrent('a busy mount is retried with growing pauses, then reported stuck and retried slowly', async ({
  testEnv,
}) => {
  await startBoth(testEnv, { retryDelay: '1s', stuckAfter: 3, slowRetryDelay: '1h' });
  await runPod(testEnv, 'p', [sidecar('fluid-fuse-0', 'echo "hunter2: target is busy" >&2; exit 32'), app()]);
  const { message } = await testEnv.kubeEvent('p', 'SidecarStuck');

  expect(message).toMatch(/exited with 32 \(target is busy\).*every 1h/);
  expect(message).not.toContain('hunter2');
  const times = execsIn(testEnv, 'p').map(({ at }) => at);
  expect([times.length, times[1] - times[0] >= 1000, times[2] - times[1] >= 2000]).toEqual([3, true, true]);
  expect((await testEnv.kubeEvent('p', 'SidecarStopFailed')).count).toBe(2);
});

test.concurrent.for([
  ['exit 137', '(sleep 4; touch /tmp/stop) >/dev/null 2>&1 & exit 137'],
  ['"not mounted"', '(sleep 4; touch /tmp/stop) >/dev/null 2>&1 & echo "umount: /mnt: not mounted." >&2; exit 32'],
])('%s is no error; the stop counts when the container has terminated', async ([, stop], { testEnv }) => {
  await startBoth(testEnv);
  await runPod(testEnv, 'p', [sidecar('fluid-fuse-0', stop), app()]);
  await testEnv.kubeEvent('p', 'SidecarStopped');
  expect(statusOf(await testEnv.getPod('p'), 'fluid-fuse-0').state.terminated).toBeDefined();
  expect([execsIn(testEnv, 'p').length, await warnings(testEnv, 'p')]).toEqual([1, []]);
});

test.concurrent('a command that exits 0 and stops nothing is run again, and then the sidecar is reported stuck', async ({
  testEnv,
}) => {
  await startBoth(testEnv, { confirmTimeout: '500ms', stuckAfter: 2, slowRetryDelay: '1h' });
  await runPod(testEnv, 'p', [sidecar('fluid-fuse-0', 'true'), app()]);
  expect((await testEnv.kubeEvent('p', 'SidecarStuck')).message).toContain(
    'still runs after 2 runs of its preStop command',
  );
  await finishAnother(testEnv);

  expect(execsIn(testEnv, 'p').map(({ command }) => command.join(' '))).toEqual(Array(3).fill('sh -c true'));
  expect((await testEnv.kubeEvents('p')).map(({ reason }) => reason)).not.toContain('SidecarStopped');
});

test.concurrent('a stop that hangs holds up no other pod, keeps its claim, and is left to run', async ({ testEnv }) => {
  const settings = { concurrency: 1, claimDuration: '8s', sweepInterval: '500ms' };
  await Promise.all([startBoth(testEnv, settings), testEnv.start('sidecar-unmounter', settings)]);
  await Promise.all(
    ['slow-1', 'slow-2'].map((name) => runPod(testEnv, name, [sidecar('fluid-fuse-0', 'sleep 600'), app()])),
  );
  await eventually('both to hang', () => testEnv.proxy.of('exec').length === 2);
  await Promise.all([finishAnother(testEnv), sleep(11_000)]);

  expect([execsIn(testEnv, 'slow-1').length, execsIn(testEnv, 'slow-2').length]).toEqual([1, 1]);
});

test.concurrent('past its deadline a stop is reported, and not repeated once the sidecar has ended', async ({
  testEnv,
}) => {
  await startBoth(testEnv, { stopTimeout: '3s', retryDelay: '1m' });
  await runPod(testEnv, 'p', [sidecar('fluid-fuse-0', 'sleep 8; touch /tmp/stop'), app()]);
  expect((await testEnv.kubeEvent('p', 'SidecarStopFailed')).message).toContain('may still be flushing data');
  await untilPhase(testEnv, 'p', 'Succeeded');
  await released(testEnv);
  expect(execsIn(testEnv, 'p')).toHaveLength(1);
});

test.concurrent('a socket that closes with no status is retried while the sidecar runs', async ({ testEnv }) => {
  testEnv.proxy.fault('exec', acceptAndClose);
  await startBoth(testEnv);
  await runPod(testEnv, 'p');
  await untilPhase(testEnv, 'p', 'Succeeded');
  expect(execsIn(testEnv, 'p')).toHaveLength(2);
  expect((await testEnv.kubeEvent('p', 'SidecarStopFailed')).message).toContain('gave no result');
});

test.concurrent('a container that has ended, or a pod that is gone, by the time of the exec is no failure', async ({
  testEnv,
}) => {
  const passed = [];
  const after =
    (act) =>
    async ({ pass, call }) => {
      await act();
      pass();
      passed.push(call);
    };
  testEnv.proxy.fault(
    ({ path }) => path.endsWith('/ended/exec'),
    after(() => untilPhase(testEnv, 'ended', 'Succeeded')),
  );
  testEnv.proxy.fault(
    ({ path }) => path.endsWith('/gone/exec'),
    after(() => testEnv.deletePod('gone')),
  );
  await startBoth(testEnv);
  await runPod(testEnv, 'ended', [{ ...sidecar(), command: ['sleep', '8'] }, app()]);
  await runPod(testEnv, 'gone');
  await eventually('both execs to be passed on', () => passed.length === 2);
  await released(testEnv);
  await finishAnother(testEnv);

  expect([execsIn(testEnv, 'ended').length, execsIn(testEnv, 'gone').length]).toEqual([1, 1]);
  expect([await warnings(testEnv, 'ended'), await warnings(testEnv, 'gone')]).toEqual([[], []]);
});

test.concurrent('a pod that is replaced after the event, even after the claim, gets no exec', async ({ testEnv }) => {
  await runPod(testEnv, 'p');
  await untilHung(testEnv, 'p');
  let replaced = false;
  testEnv.proxy.fault(
    ({ kind, method, path }) => kind === 'lease' && method === 'POST' && path.includes(testEnv.ownNamespace),
    async ({ pass }) => {
      await testEnv.deletePod('p');
      await runPod(testEnv, 'p', [sidecar(), app('sleep 600')]);
      await untilPhase(testEnv, 'p', 'Running');
      pass();
      replaced = true;
    },
  );
  await Promise.all([testEnv.start('watcher', {}, { direct: true }), testEnv.start('sidecar-unmounter')]);
  await eventually('the replacement', () => replaced);
  await finishAnother(testEnv);
  await released(testEnv);
  expect(execsIn(testEnv, 'p')).toEqual([]);
});

test.concurrent('a forged or malformed state message causes no exec and stops nothing', async ({ testEnv }) => {
  const unmounter = await startBoth(testEnv);
  await runPod(testEnv, 'busy', [sidecar(), app('sleep 600')]);
  const { object } = await testEnv.state('busy', (state) => state.object.status.phase === 'Running');
  statusOf(object, 'app').state = { terminated: { exitCode: 0 } };
  const forge = (name, text) =>
    testEnv.bus.jetstream.publish(stateSubject('pods', { namespace: 'forged', name }), text);
  await forge('a', JSON.stringify({ v: 1, object }));
  await forge(
    'b',
    JSON.stringify({ v: 1, object: { ...object, metadata: { ...object.metadata, name: '../../secrets' } } }),
  );
  await forge('c', '{"v":');
  await finishAnother(testEnv);

  expect(testEnv.proxy.calls.some(({ path }) => path.endsWith('/pods/busy'))).toBe(true);
  expect(testEnv.proxy.calls.filter(({ path }) => path.includes('secrets'))).toEqual([]);
  expect([execsIn(testEnv, 'busy'), await unmounter.metric('messages_set_aside_total')]).toEqual([[], 1]);
});

test.concurrent('when a replica dies between its claim and its exec, another stops the sidecar', async ({
  testEnv,
}) => {
  testEnv.spawn('sidecar-unmounter');
  testEnv.proxy.fault('exec', () => {});
  const first = await startBoth(testEnv, { claimDuration: '2s' });
  await runPod(testEnv, 'p');
  await eventually('the exec that never arrives', () => execsIn(testEnv, 'p').length === 1);
  await first.stop('SIGKILL');
  await testEnv.start('sidecar-unmounter');
  await untilPhase(testEnv, 'p', 'Succeeded');
  expect(execsIn(testEnv, 'p')).toHaveLength(2);
});

test.concurrent('when a replica dies after its exec, another reports the stop and releases the claim', async ({
  testEnv,
}) => {
  testEnv.spawn('sidecar-unmounter');
  const first = await startBoth(testEnv);
  await runPod(testEnv, 'p', [sidecar('fluid-fuse-0', 'sleep 4; touch /tmp/stop'), app()]);
  await testEnv.kubeEvent('p', 'StoppingSidecar');
  await sleep(1500);
  await first.stop('SIGKILL');
  await untilPhase(testEnv, 'p', 'Succeeded');
  await testEnv.nats.wipe();
  await testEnv.start('sidecar-unmounter');

  await testEnv.kubeEvent('p', 'SidecarStopped');
  await released(testEnv);
  expect(execsIn(testEnv, 'p')).toHaveLength(1);
});

test.concurrent('SIGTERM lets a stop in flight finish', async ({ testEnv }) => {
  const unmounter = await startBoth(testEnv);
  await runPod(testEnv, 'p', [sidecar('fluid-fuse-0', 'sleep 3; touch /tmp/stop'), app()]);
  await testEnv.kubeEvent('p', 'StoppingSidecar');
  expect(await unmounter.stop()).toBe(0);

  expect(Date.now() - execsIn(testEnv, 'p')[0].at).toBeGreaterThanOrEqual(3000);
  expect(unmounter.log()).toContain('"msg":"stopped"');
});

test.concurrent('after the bus is wiped, pods are finished again', async ({ testEnv }) => {
  await startBoth(testEnv, { sweepInterval: '1h' });
  await testEnv.nats.wipe();
  await finishAnother(testEnv);
  expect(execsIn(testEnv, 'witness')).toHaveLength(1);
});

test.concurrent('a sidecar that fails when stopped, and so is restarted, is reported stuck', async ({ testEnv }) => {
  await startBoth(testEnv);
  const failing = { ...sidecar(), command: ['sh', '-c', 'until [ -e /tmp/stop ]; do sleep 0.2; done; exit 1'] };
  await runPod(testEnv, 'p', [failing, app()], { restartPolicy: 'OnFailure' });
  expect((await testEnv.kubeEvent('p', 'SidecarStuck')).message).toContain('the kubelet starts it again');
  expect((await testEnv.kubeEvents('p')).map(({ reason }) => reason)).not.toContain('SidecarStopped');
});
