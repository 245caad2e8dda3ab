import { DEMO_IMAGE } from '@podtender/manifests';
import { expect } from 'vitest';
import { eventually } from '../../support/test-env.ts';
import { nodeTest as test } from './support/fixtures.ts';
import { BLOCK, forPod } from './support/machine.ts';

test('the pods of a failed volume that have a controller are replaced within their budget, unless that is turned off', async ({
  testEnv,
  makeMachine,
  disk,
}) => {
  const { namespace } = testEnv;
  const machine = await makeMachine('a').start({ attacher: { keepFailedPods: true } });
  const [labels, spec] = [
    { app: 'db' },
    { terminationGracePeriodSeconds: 0, containers: [{ name: 'app', image: DEMO_IMAGE, command: ['sleep', '600'] }] },
  ];
  const selector = { matchLabels: labels };
  const budgets = `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`;
  await testEnv.api('POST', budgets, { metadata: { name: 'db' }, spec: { selector, maxUnavailable: 0 } });
  await testEnv.api('POST', `/apis/apps/v1/namespaces/${namespace}/statefulsets`, {
    metadata: { name: 'db' },
    spec: { selector, template: { metadata: { labels }, spec } },
  });
  await testEnv.api('POST', testEnv.pods, { metadata: { name: 'bare' }, spec });
  const volume = machine.volume(disk, BLOCK);
  await volume.stage();
  const uids = {};
  for (const name of ['db-0', 'bare']) {
    await eventually(`${name} to run`, async () => (await testEnv.getPod(name)).status.phase === 'Running');
    uids[name] = (await testEnv.getPod(name)).metadata.uid;
    await volume.publish(name, forPod(testEnv, name, uids[name]));
  }
  const reasons = async () =>
    (await testEnv.kubeEvents('db-0')).map(({ reason }) => reason).filter((each) => each.startsWith('Volume'));

  await machine.killHelpers();
  await testEnv.kubeEvent('db-0', 'VolumeFailed');
  await machine.attacher.killAll();
  expect(await reasons()).toEqual(['VolumeFailed']);
  await machine.startAttacher();
  expect((await testEnv.kubeEvent('db-0', 'VolumeFailedEvictionWaiting')).message).toContain('disruption budget');
  await testEnv.api('PATCH', `${budgets}/db`, { spec: { maxUnavailable: 1 } });
  await testEnv.kubeEvent('db-0', 'VolumeFailedPodEvicted');
  await eventually('a new pod', async () => (await testEnv.getPod('db-0')).metadata.uid !== uids['db-0']);
  expect((await testEnv.getPod('bare')).metadata).not.toHaveProperty('deletionTimestamp');
});
