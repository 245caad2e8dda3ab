import { expect } from 'vitest';
import { CONTAINER_FIELDS, POD_FIELDS } from '../../../packages/migrations/src/job/fields.ts';
import { test } from '../../support/fixtures.ts';
import { succeeds } from '../../support/helm.ts';
import { GATED, Migrations, waitersOf, webPod } from '../../support/migrations.ts';
import { eventually } from '../../support/test-env.ts';

const commandOf = ({ pod }) => pod.spec.containers[0].command.join();
const explained = async (rig, target) => (await rig.cli('explain', target)).stdout;

function createDeployment(rig, name, template) {
  const { labels } = template.metadata;
  const body = { metadata: { name }, spec: { selector: { matchLabels: labels }, template } };
  return rig.testEnv.api('POST', `${rig.apps}/deployments`, body);
}

test('a spec that comes late runs before the pods start; one that comes too late is told, and rerun', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start({ runner: { settleTime: '1500ms' } });
  await rig.createMigrator({ spec: { command: ['first'] } });
  const pod = await rig.createPod('web', 'web:v2');
  await rig.says('once the rollout has settled');
  await rig.patchSpec({ command: ['second'] });
  const job = await rig.jobOf('web:v2');
  await rig.serve(job.pod);
  await rig.patchSpec({ command: ['third'] });
  await rig.endPod(job.pod, 0);
  const again = await rig.jobOf('web:v2');
  expect([commandOf(job), commandOf(again), (await rig.ask('/api/ready', 'web:v2')).text]).toEqual([
    'second',
    'third',
    'false',
  ]);
  await rig.migrate('web:v2');
  await rig.serve(pod);

  await rig.patchSpec({ command: ['fourth'] });
  expect(await testEnv.kubeEvent('db', 'SpecChangedAfterMigration')).toMatchObject({
    type: 'Warning',
    message: expect.stringContaining('podtender migrations rerun db'),
  });
  expect(await succeeds(rig.cli('migrations', 'rerun', 'db'))).toContain('web:v2 runs again');
  expect([commandOf(await rig.jobOf('web:v2')), waitersOf(await rig.createPod('more', 'web:v2'))]).toEqual([
    'fourth',
    [],
  ]);
  await rig.migrate('web:v2');
  expect([await rig.says('migrated'), rig.jobsMade, (await testEnv.getPod('web')).metadata.uid]).toEqual([
    'web:v2 is migrated',
    3,
    pod.metadata.uid,
  ]);
});

test('a failed Job is Stalled, names its model and what it left out, and is still told after the rollback', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start({ runner: false });
  await rig.createMigrator({ migrated: 'web:v1', spec: { job: { backoffLimit: 0 } } });
  const podOf = (image) =>
    webPod(image, {
      spec: {
        containers: [
          { name: 'app', image },
          { name: 'sql-proxy', image: 'proxy:1' },
        ],
      },
    });
  const webPods = async () => (await testEnv.api('GET', `${testEnv.pods}?labelSelector=app=web`)).items;
  const rollOut = (image) => testEnv.api('PATCH', `${rig.apps}/deployments/web`, { spec: { template: podOf(image) } });
  await createDeployment(rig, 'web', podOf('web:v1'));
  await rig.serve(await eventually('a pod', async () => (await webPods())[0]));
  await rollOut('web:v2');
  const reader = webPod('web:v2', { spec: { restartPolicy: 'Never' } });
  await testEnv.api('POST', rig.jobs, { metadata: { name: 'report-29000000' }, spec: { template: reader } });
  await eventually('the new pods', async () => (await webPods()).length === 3);
  await rig.startRunner();

  expect((await rig.finish('web:v2', 1)).metadata.annotations['podtender.io/modelled-on']).toBe('deployment/web');
  expect((await testEnv.kubeEvent('db', 'MigrationsStarted')).message).toContain('modelled on deployment/web');
  expect((await rig.reaches('MigrationsFailed')).conditions).toContainEqual(
    expect.objectContaining({ type: 'Stalled', status: 'True' }),
  );
  expect(await explained(rig, 'deploy/web')).toMatch(/without the application's sql-proxy, which spec.job.sidecars/);

  await rig.patchSpec({ job: { sidecars: ['sql-proxy'] } });
  expect((await rig.finish('web:v2', 2)).pod.spec.initContainers).toMatchObject([
    { name: 'sql-proxy', restartPolicy: 'Always' },
  ]);
  await rig.says('exit code 2');
  await testEnv.api('DELETE', `${rig.jobs}/report-29000000?propagationPolicy=Background`);
  await rollOut('web:v1');
  expect((await rig.reaches('MigrationsUpToDate')).conditions.map(({ type }) => type)).not.toContain('Stalled');
  const told = /web:v2 was rolled back after its migration .*failed.*exit code 2/;
  expect(await succeeds(rig.cli('migrations'))).toMatch(told);
  // Until the controller has removed the held pod, that pod is what `explain` speaks of.
  await eventually('the held pod to go', async () => (await webPods()).length === 1);
  expect(await explained(rig, 'deploy/web')).toMatch(told);
});

test('a workload in another image is named with its remedies, and releaseLabel frees it and holds no running release', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator({ annotations: GATED, spec: { templateSelector: { matchLabels: { role: 'web' } } } });
  const as = (role, version) => ({ labels: { app: 'web', role, version } });
  await rig.release('web', 'web:v1', as('web', '1'));
  await createDeployment(rig, 'worker', webPod('worker:v1', as('worker', '1')));
  const remedies = /deployment\/worker.*no-wait.*narrow spec.selector.*spec.releaseLabel/;
  expect(await rig.says('deployment/worker')).toMatch(remedies);
  expect(await explained(rig, 'deploy/worker')).toMatch(remedies);

  const isHeld = (pod) => Boolean(pod.spec.schedulingGates?.length);
  const noneHeld = () =>
    eventually('the gates to open', async () => !(await testEnv.api('GET', testEnv.pods)).items.some(isHeld));
  await rig.patchSpec({ releaseLabel: 'version' });
  expect(isHeld(await rig.createPod('web-2', 'web:v1', as('web', '1')))).toBe(false);
  // The worker's template is a new revision of that release.
  expect((await rig.migrate('1')).pod.spec.containers[0].image).toBe('web:v1');
  await noneHeld();
  await eventually('a refusal', () =>
    rig.dryRun(webPod('web:v1')).then(
      () => false,
      ({ message }) => message.includes('the pod has no label version'),
    ),
  );

  expect(isHeld(await rig.createPod('new-worker', 'worker:v1', as('worker', '2')))).toBe(true);
  await rig.createPod('new-web', 'web:v2', as('web', '2'));
  expect((await rig.finish('2')).pod.spec.containers[0].image).toBe('web:v2');
  await noneHeld();
  expect(rig.jobsMade).toBe(3);
});

test("a quota, or whatever else refuses the Job's pod, is named, and the Job starts once it is fixed", async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  const quotas = `/api/v1/namespaces/${testEnv.namespace}/resourcequotas`;
  await rig.createMigrator({ spec: { job: { serviceAccountName: 'nobody' } } });
  await rig.createPod('web', 'web:v2');
  await testEnv.api('POST', quotas, { metadata: { name: 'budget' }, spec: { hard: { pods: '1' } } });
  const probe = () => rig.dryRun(webPod('web:v2')).catch(({ message }) => message);
  await eventually('the quota to be enforced', async () => /exceeded quota/.test(JSON.stringify(await probe())));
  await rig.says('serviceaccount "nobody" not found');
  await rig.patchSpec({ job: null });
  await rig.says('exceeded quota: budget, requested: pods=1, used: pods=1, limited: pods=1');
  const told = await explained(rig, 'web');
  expect([/has been stuck.*exceeded quota: budget/s.test(told), told.includes('Wait')]).toEqual([true, false]);
  await testEnv.api('PATCH', `${quotas}/budget`, { spec: { hard: { pods: '2' } } });
  await rig.migrate('web:v2');
});

test('a wrong field is refused by the schema, or named in the condition', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  for (const [spec, field] of [
    [{ post: {} }, 'spec.post'],
    [{ post: { args: ['x'], delay: 'soon' } }, 'spec.post.delay'],
    [{ post: { args: ['x'], approval: 'manual' } }, 'spec.post.approval'],
    [{ releaseLabel: 'no key' }, 'spec.releaseLabel'],
    [{ job: { backoffLimit: -1 } }, 'spec.job.backoffLimit'],
  ]) {
    await expect(rig.patchSpec(spec)).rejects.toThrow(field);
  }
  await rig.patchSpec({ job: { deadline: 'soon' } });
  await rig.createPod('web', 'web:v2');
  for (const [job, words] of [
    [{}, 'spec.job.deadline is "soon"'],
    [{ deadline: null, sidecars: ['proxy'] }, 'spec.job.sidecars names "proxy", but pod/web has app'],
    [{ sidecars: null, tolerations: [{ efect: 'NoSchedule' }] }, 'efect'],
    [{ tolerations: null, skipInitContainers: ['wait'] }, 'spec.job.skipInitContainers names wait'],
  ]) {
    await rig.patchSpec({ job });
    expect(await rig.says(words)).toContain(words);
  }
});

test("the table of the Job's fields decides every field that the API server knows", async ({ testEnv }) => {
  const { schemas } = (await testEnv.api('GET', '/openapi/v3/apis/batch/v1')).components;
  const undecided = (kind, table) =>
    Object.keys(schemas[`io.k8s.api.core.v1.${kind}`].properties).filter((field) => !table[field]);
  expect([undecided('PodSpec', POD_FIELDS), undecided('Container', CONTAINER_FIELDS)]).toEqual([[], []]);
});
