import { sleep } from '@podtender/async';
import { expect } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { eventually } from '../../support/test-env.ts';

const leasesOf = ({ ownNamespace }) => `/apis/coordination.k8s.io/v1/namespaces/${ownNamespace}/leases`;
const writerOf = async (testEnv, resource) => (await testEnv.checkpoint(undefined, resource)).writer;

test.concurrent('one Lease is renewed for all resources, and a killed leader is replaced for all of them', async ({
  testEnv,
}) => {
  testEnv.spawn('watcher');
  const settings = { resources: 'pods,jobs.batch,deployments.apps', leaseDuration: '5s' };
  const first = await testEnv.start('watcher', settings);
  const writer = await writerOf(testEnv, 'jobs.batch');
  await Promise.all([first.ready(), testEnv.start('watcher', settings)]);
  const renewals = () => testEnv.proxy.of('lease').filter(({ method }) => method === 'PUT');
  await eventually('some renewals', () => renewals().length >= 3);
  expect(new Set(renewals().map(({ path }) => path)).size).toBe(1);
  await first.stop('SIGKILL');
  for (const resource of settings.resources.split(',')) expect(await writerOf(testEnv, resource)).not.toBe(writer);
});

test.concurrent("a resource's Lease keeps it from a replica with other settings, until its holder is killed", async ({
  testEnv,
}) => {
  testEnv.spawn('watcher');
  const watched = { watched: ['pods', 'jobs.batch'] };
  const first = await testEnv.start('watcher', { resources: 'pods', leaseDuration: '5s' }, watched);
  const writer = await writerOf(testEnv, 'pods');
  await testEnv.start('watcher', { resources: 'pods,jobs.batch', leaseDuration: '5s' }, watched);
  expect(
    [await writerOf(testEnv, 'jobs.batch'), await writerOf(testEnv, 'pods')].map((each) => each === writer),
  ).toEqual([false, true]);
  await first.stop('SIGKILL');
  expect(await writerOf(testEnv, 'pods')).not.toBe(writer);
});

test.concurrent("it leaves a resource to a holder that renews that resource's own Lease, as 0.1 does", async ({
  testEnv,
}) => {
  const first = await testEnv.start('watcher');
  await first.ready();
  await testEnv.checkpoint();
  await first.stop();
  // Such a holder keeps the annotations that it finds.
  const renew = () =>
    testEnv.api('PATCH', `${leasesOf(testEnv)}/podtender-watcher-pods`, {
      spec: {
        holderIdentity: 'other',
        leaseDurationSeconds: 5,
        renewTime: new Date().toISOString().replace('Z', '000Z'),
      },
    });
  await renew();
  const second = await testEnv.start('watcher');
  for (let turn = 0; turn < 12; turn++) await Promise.all([renew(), sleep(500)]);
  expect(second.log()).not.toContain('"role":"pods"');
  await eventually('the takeover', () => second.log().includes('"role":"pods"'));
});

test.concurrent("a resource's long Lease goes with its holder's pod, so that 0.1 need not wait for it after a rollback", async ({
  testEnv,
}) => {
  testEnv.spawn('watcher');
  await testEnv.addNamespace(testEnv.ownNamespace);
  const pods = `/api/v1/namespaces/${testEnv.ownNamespace}/pods`;
  const spec = {
    schedulingGates: [{ name: 'example.com/never' }],
    containers: [{ name: 'watcher', image: 'podtender' }],
  };
  const { metadata } = await eventually('the pod', () =>
    testEnv.api('POST', pods, { metadata: { name: 'watcher' }, spec }),
  );
  const watcher = await testEnv.start('watcher', { podName: metadata.name, podUid: metadata.uid });
  await testEnv.checkpoint();
  await watcher.stop('SIGKILL');
  const isThere = async () =>
    (await testEnv.api('GET', leasesOf(testEnv))).items.some(
      (lease) => lease.metadata.name === 'podtender-watcher-pods',
    );
  expect(await isThere()).toBe(true);
  await testEnv.api('DELETE', `${pods}/watcher`);
  await eventually('the Lease to go', async () => !(await isThere()));
});
