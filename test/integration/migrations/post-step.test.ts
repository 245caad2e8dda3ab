import { expect } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { GATED, Migrations, waitersOf, webPod } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';

const POST = { command: ['contract'], delay: '0' };

test('the step waits for workloads and approval, fails, is retried, and fences a rollback until it is allowed', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  const cronJobs = rig.jobs.replace(/jobs$/, 'cronjobs');
  const explained = async () => (await rig.cli('explain', 'deploy/web')).stdout;
  const webPods = async () => (await testEnv.api('GET', `${testEnv.pods}?labelSelector=app=web`)).items;
  const podOf = (image) =>
    eventually(`a pod of ${image}`, async () =>
      (await webPods()).find(({ spec }) => spec.containers[0].image === image),
    );
  const rollOut = (image) => testEnv.api('PATCH', `${rig.apps}/deployments/web`, { spec: { template: webPod(image) } });
  await rig.createMigrator({ migrated: 'web:v1', spec: { job: { backoffLimit: 0 } } });
  await rig.createWorkload('deployments', webPod('web:v1'));
  await rig.serve(await podOf('web:v1'));
  const jobTemplate = { spec: { template: webPod('web:v1', { spec: { restartPolicy: 'Never' } }) } };
  await testEnv.api('POST', cronJobs, { metadata: { name: 'report' }, spec: { schedule: '@yearly', jobTemplate } });
  await rig.createWorkload('statefulsets', webPod('web:v1'), { replicas: 0 });

  await rollOut('web:v2');
  await rig.jobOf('web:v2');
  // After a slow set-up this includes a Job for web:v1, whose templates are newer than its seeded status.
  const jobsSoFar = rig.jobsMade;
  await rig.patchSpec({ post: { ...POST, approval: 'Manual' } });
  await rig.migrate('web:v2');
  await rig.postReaches('WaitingForOldPods', 'deployment/web (web:v1)');
  await rig.serve(await podOf('web:v2'));
  await rig.postReaches('WaitingForWorkloads', 'statefulset/web (web:v1), cronjob/report (web:v1)');
  expect(await explained()).toContain('cronjob/report');
  await testEnv.api('DELETE', `${cronJobs}/report`);
  await testEnv.api('DELETE', `${rig.apps}/statefulsets/web`);
  await rig.postReaches('WaitingForApproval');
  expect(await explained()).toContain(`podtender migrations approve -n ${testEnv.namespace} db`);
  await succeeds(rig.cli('migrations', 'approve', 'db'));

  const first = await rig.jobOf('web:v2', '-post');
  expect([first.metadata.name, first.pod.spec.containers]).toMatchObject([
    'db-post',
    [{ image: 'web:v2', command: POST.command }],
  ]);
  await rig.endPod(first.pod, 4);
  await rig.postReaches('PostMigrationsFailed', 'exit code 4');
  expect(await explained()).toContain(`podtender migrations retry -n ${testEnv.namespace} db --post`);
  expect([waitersOf(await rig.dryRun(webPod('web:v2'))), (await rig.reaches('MigrationsSucceeded')).status]).toEqual([
    [],
    'True',
  ]);
  const metrics = (await rig.runner.http('/metrics')).text;
  expect(metrics).toMatch(/post_pending_seconds.*PostMigrationsFailed.*migrator_fenced_releases\S* 1/s);
  await succeeds(rig.cli('migrations', 'retry', 'db', '--post'));
  await rig.endPod((await rig.jobOf('web:v2', '-post')).pod, 0);
  expect((await rig.postReaches('PostMigrationsSucceeded')).history).toMatchObject([
    { release: 'web:v2', post: { state: 'Succeeded' } },
    { release: 'web:v1', fencedBy: 'web:v2' },
  ]);

  await rollOut('web:v1');
  const waiter = rig.startWaiter(waitersOf(await podOf('web:v1'))[0].args);
  const allow = `podtender migrations allow -n ${testEnv.namespace} db --release web:v1`;
  await waiter.says(allow);
  expect(await explained()).toContain(allow);
  await testEnv.kubeEvent('db', 'FencedPodHeld');
  await succeeds(rig.cli('migrations', 'allow', 'db', '--release', 'web:v1'));
  expect([await waiter.exited, rig.jobsMade - jobsSoFar]).toEqual([0, 2]);
  const told = (await testEnv.busEvents()).map(({ type }) => type.replace('io.podtender.migration.', ''));
  expect(told).toEqual(
    expect.arrayContaining(['approved', 'fenced', 'post-started', 'post-failed', 'retried', 'post-succeeded', 'held']),
  );
});

test('a fence holds although the bus has not heard of it, gives way to an old pod, and is lifted by a no-op', async ({
  testEnv,
}) => {
  testEnv.spawn('watcher');
  const rig = await new Migrations(testEnv).start({ runner: { admissionWait: '3s' } });
  const isGated = (pod) => Boolean(pod.spec.schedulingGates?.length);
  await rig.createMigrator({ migrated: 'web:v1', annotations: GATED, spec: { post: POST } });
  await rig.release('new', 'web:v2');
  await eventually('the fence', async () => (await rig.migrator()).status.history[1].fencedBy);
  expect(isGated(await rig.createPod('old', 'web:v1'))).toBe(true);
  await eventually('the old pod to be let go', async () => !isGated(await testEnv.getPod('old')));
  await rig.postReaches('WaitingForOldPods');
  expect(rig.jobsMade).toBe(1);

  await testEnv.deletePod('old');
  await rig.endPod((await rig.jobOf('web:v2', '-post')).pod, 0, 'no-op');
  await rig.postReaches('PostMigrationsSucceeded', 'had nothing to do');
  expect(isGated(await rig.dryRun(webPod('web:v1')))).toBe(false);

  await Promise.all([rig.runner.stop(), rig.watcher.stop('SIGKILL')]);
  const history = [{ release: 'web:v1', result: 'Adopted', fencedBy: 'web:v2' }];
  await testEnv.api('PATCH', `${rig.migrators}/db/status`, { status: { history } });
  expect(isGated(await rig.dryRun(webPod('web:v1')))).toBe(true);
});
