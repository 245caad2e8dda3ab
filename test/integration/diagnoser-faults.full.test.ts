// The diagnoser when a sink, a permission or a cause is not as it was.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { sleep } from '@podtender/async';
import { describe, expect } from 'vitest';
import { answer } from '../support/api-proxy.ts';
import { test } from '../support/fixtures.ts';
import { incidentRecords, startReceiver } from '../support/sinks.ts';
import { eventually } from '../support/test-env.ts';

const GATED = { schedulingGates: [{ name: 'example.com/licence' }] };
const stuckPod = (testEnv, name, spec = GATED) => testEnv.createPod(name, { spec });
const story = ({ heard }) => heard.map(({ type, data }) => `${type.split('.').at(-1)} ${data.name} ${data.cause}`);
const statusSays = (testEnv, words) =>
  eventually(`status to say ${words}`, async () => words.test((await testEnv.cli('status')).stdout));

async function start(testEnv, settings = {}) {
  const hook = await startReceiver(testEnv);
  const [, diagnoser] = await Promise.all([
    testEnv.start('watcher', { services: 'diagnoser' }),
    testEnv.start('diagnoser', { webhookUrl: `http://${hook.host}/`, ...settings }),
  ]);
  await diagnoser.ready();
  return { hook, diagnoser, hears: (count) => eventually(`${count} events`, () => hook.heard.length >= count) };
}

// In turn, so that one worker does not start five diagnosers at once.
describe('the diagnoser', () => {
  test('tells a healthy sink of new incidents however many a dead one has yet to hear of', async ({ testEnv }) => {
    const { hook, hears, diagnoser } = await start(testEnv, { alertmanagerUrl: 'http://127.0.0.1:1', maxIncidents: 2 });
    for (const [index, name] of ['a', 'b', 'c', 'd'].entries()) {
      await stuckPod(testEnv, name);
      await hears(2 * index + 1);
      await testEnv.deletePod(name);
      await hears(2 * index + 2);
    }
    expect(story(hook).at(-1)).toBe('resolved d gated');
    await eventually(
      "the dead sink's backlog to be bounded",
      async () => (await incidentRecords(testEnv)).length === 2,
    );
    expect(await diagnoser.metric('incident_events_undelivered_total{sink="alertmanager",why="dropped"')).toBe(2);
  });

  test('sets aside an event that a webhook rejects, counts it, shows it, and delivers the next', async ({
    testEnv,
  }) => {
    const { hook, hears, diagnoser } = await start(testEnv);
    let rejections = 0;
    hook.answer = ({ data }) => (data.name === 'odd' ? ++rejections && 400 : 200);
    await stuckPod(testEnv, 'odd');
    await statusSays(testEnv, /sink webhook has rejected 1 of its events.*pod\/odd/);
    await stuckPod(testEnv, 'next');
    await hears(1);
    expect([story(hook), rejections, await diagnoser.metric('incident_events_undelivered_total')]).toEqual([
      ['opened next gated'],
      1,
      1,
    ]);
  });

  test('keeps an incident whose cause it may no longer read, and names the permission', async ({ testEnv }) => {
    const { hook, hears } = await start(testEnv);
    await stuckPod(testEnv, 'p', { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'absent' } }] });
    await hears(1);
    const allow = testEnv.proxy.fault(({ path }) => path.includes('/persistentvolumeclaims/'), answer(403), Infinity);
    await statusSays(testEnv, /may not read persistentvolumeclaims; give its ServiceAccount/);
    await sleep(4000);
    expect(story(hook)).toEqual(['opened p claim-missing']);
    allow();
    await testEnv.deletePod('p');
    await hears(2);
  });

  test('resolves nothing when the cause changes, but only once the workload is healthy', async ({ testEnv }) => {
    const { hook, hears } = await start(testEnv);
    await stuckPod(testEnv, 'p');
    await hears(1);
    await testEnv.api('PATCH', `${testEnv.pods}/p`, { spec: { schedulingGates: null } });
    await sleep(3000);
    const refusal = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: '1 Insufficient cpu' };
    await testEnv.setStatus('p', { conditions: [refusal] });
    await hears(2);
    await sleep(3000);
    expect(story(hook)).toEqual(['opened p gated', 'opened p unschedulable']);
    await testEnv.deletePod('p');
    await hears(4);
    expect(story(hook).slice(2).sort()).toEqual(['resolved p gated', 'resolved p unschedulable']);
  });

  test('alerts for a pod whose owner is of the kind `constructor`', async ({ testEnv }) => {
    const { hook, hears } = await start(testEnv);
    const ownerReferences = [
      { apiVersion: 'example.com/v1', kind: 'constructor', name: 'odd', uid: 'u', controller: true },
    ];
    const spec = { ...GATED, containers: [{ name: 'app', image: 'app:1' }] };
    await testEnv.api('POST', testEnv.pods, { metadata: { name: 'p', ownerReferences }, spec });
    await hears(1);
    expect(hook.heard[0].data).toMatchObject({ kind: 'constructor', name: 'odd' });
  });

  test('gives up on a sink that hangs, also when garbage is collected meanwhile', async ({ testEnv }) => {
    const { hook } = await start(testEnv);
    setFlagsFromString('--expose-gc');
    hook.answer = () => void setTimeout(() => runInNewContext('gc')(), 100);
    await stuckPod(testEnv, 'p');
    await expect(statusSays(testEnv, /sink webhook fails/)).resolves.toBe(true);
  });

  test('reads nothing about pods that stay stuck, or a Job that only runs', async ({ testEnv }) => {
    const { hears } = await start(testEnv, { scanInterval: '1m' });
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'app', image: 'app:1' }] } };
    await testEnv.api('POST', `/apis/batch/v1/namespaces/${testEnv.namespace}/jobs`, {
      metadata: { name: 'queued' },
      spec: { suspend: true, template },
    });
    await Promise.all(['a', 'b', 'c'].map((name) => stuckPod(testEnv, name)));
    await hears(3);
    const reads = () =>
      testEnv.proxy.calls.filter(
        ({ kind, path }) => kind !== 'watch' && path.includes(`/namespaces/${testEnv.namespace}/`),
      ).length;
    await sleep(1500);
    const before = reads();
    await sleep(5000);
    expect(reads()).toBe(before);
  });
});
