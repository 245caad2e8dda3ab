import { expect } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { GATED, Migrations, webPod } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';

/** A workload whose pods of web:v1 serve, and whose controller has been refused on its way to web:v2. */
async function heldRollout(testEnv, plural, spec) {
  const rig = await new Migrations(testEnv).start();
  const path = `${rig.apps}/${plural}/web`;
  const pods = async () => (await testEnv.api('GET', `${testEnv.pods}?labelSelector=app=web`)).items;
  const has = (...images) =>
    eventually(`the pods ${images.join()}`, async () => {
      const found = await pods();
      await Promise.all(
        found
          .filter((pod) => pod.status.phase === 'Pending' && !pod.spec.schedulingGates?.length)
          .map((pod) => rig.serve(pod)),
      );
      return (
        found
          .map((pod) => pod.spec.containers[0].image)
          .sort()
          .join() === images.join() && found
      );
    });
  const rollOut = (image) => testEnv.api('PATCH', path, { spec: { template: webPod(image) } });
  const refusals = () => rig.injector.metric('rollout_steps_refused_total');
  testEnv.afterwards(() => testEnv.api('DELETE', `${rig.apps}/${plural}`));
  await rig.createMigrator({ annotations: GATED });
  await rig.createWorkload(plural, webPod('web:v1'), { replicas: 3, ...spec });
  await rig.migrate('web:v1');
  await eventually('all to serve', async () =>
    (await has('web:v1', 'web:v1', 'web:v1')).every(({ status }) => status.phase === 'Running'),
  );
  await rollOut('web:v2');
  await eventually('a refusal', async () => (await refusals()) > 0);
  return { rig, has, rollOut, scale: (replicas) => testEnv.api('PATCH', path, { spec: { replicas } }) };
}

const RECREATE = { strategy: { type: 'Recreate' } };

test('under Recreate, a person, an eviction and a scale-down all remove old pods, and the rest go once it is migrated', async ({
  testEnv,
}) => {
  const { rig, has, scale } = await heldRollout(testEnv, 'deployments', RECREATE);
  const [first, second] = (await has('web:v1', 'web:v1', 'web:v1')).map(({ metadata }) => metadata.name);
  await testEnv.deletePod(first);
  await testEnv.api('POST', `${testEnv.pods}/${second}/eviction`, {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name: second },
  });
  await has('web:v1', 'web:v1', 'web:v1');
  await scale(1);
  await has('web:v1');
  expect((await rig.cli('explain', 'deploy/web')).stdout).toContain('waits for the migration of web:v2');
  await rig.migrate('web:v2');
  await has('web:v2');
});

test('a StatefulSet scales down while its old pods are kept, and goes on when its Migrator is deleted', async ({
  testEnv,
}) => {
  const { rig, has, scale } = await heldRollout(testEnv, 'statefulsets');
  await scale(1);
  const [kept] = await has('web:v1');
  await testEnv.api('DELETE', `${rig.migrators}/db`);
  expect([kept, ...(await has('web:v2'))].map(({ metadata }) => metadata.name)).toEqual(['web-0', 'web-0']);
});

test('without an injector, old pods are not kept', async ({ testEnv }) => {
  const { rig, has, rollOut } = await heldRollout(testEnv, 'deployments', RECREATE);
  await rig.injector.stop();
  await rollOut('web:v3');
  await has();
  expect((await rig.reaches('MigrationsRunning', 'web:v3')).status).toBe('False');
});

test('a status of an earlier format keeps its history and fence, runs no Job, and outlasts the Migrator', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start({ runner: false });
  const time = '2026-01-01T00:00:00Z';
  const post = { state: 'Succeeded', jobUID: 'p', time };
  const history = [
    { release: 'web:v2', result: 'Succeeded', jobUID: 'j2', time, post },
    { release: 'web:v1', result: 'Succeeded', jobUID: 'j1', time, fencedBy: 'web:v2' },
  ];
  const spec = { post: { command: ['contract'], delay: '0' } };
  testEnv.afterwards(() => testEnv.api('DELETE', `${rig.apps}/deployments`));
  await rig.createWorkload('deployments', webPod('web:v2'));
  const pod = await eventually('a pod', async () => (await testEnv.api('GET', testEnv.pods)).items[0]);
  await rig.serve(pod);
  await rig.createMigrator({ spec });
  await testEnv.api('PATCH', `${rig.migrators}/db/status`, {
    status: { lastSuccessfulMigration: 'web:v2', release: 'web:v2', history },
  });
  await rig.startRunner();
  expect((await rig.reaches('MigrationsSucceeded', 'web:v2')).history).toMatchObject(history);

  await eventually('the backup', () => testEnv.api('GET', `${rig.apps}/controllerrevisions/db-migration-history`));
  await testEnv.api('DELETE', `${rig.migrators}/db`);
  await rig.createMigrator({ spec });
  expect((await rig.postReaches('PostMigrationsSucceeded')).history).toMatchObject(history);
  expect([rig.jobsMade, (await testEnv.getPod(pod.metadata.name)).metadata.deletionTimestamp]).toEqual([0, undefined]);
});
