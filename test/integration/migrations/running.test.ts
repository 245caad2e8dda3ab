import { MIGRATORS } from '@podtender/contracts';
import { writeKubeconfig } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { cluster, test } from '../../support/fixtures.ts';
import { kubectl, succeeds } from '../../support/helm.ts';
import { GATED, Migrations, waitersOf, webPod } from '../../support/migrations.ts';
import { eventually, podtender } from '../../support/test-env.ts';

const NO_RETRIES = { 'podtender.io/job-backoff-limit': '0' };
const DO_NOT_DISRUPT = {
  'karpenter.sh/do-not-disrupt': 'true',
  'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
};
const results = ({ history }) => history.map(({ release, result }) => `${release} ${result}`);

test('three new pods share one Job and all start after it; old releases, rollbacks and scale-ups need none', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator({ migrated: 'web:v1', labels: { team: 'a' } });
  expect(await rig.reaches('Unknown')).toMatchObject({
    status: 'Unknown',
    message: 'No pod or workload matches spec.selector',
  });
  expect(waitersOf(await rig.createPod('old', 'web:v1'))).toEqual([]);
  await rig.reaches('MigrationsUpToDate', 'web:v1');

  const pods = await Promise.all(['a', 'b', 'c'].map((name) => rig.createPod(name, 'web:v2')));
  expect(pods[0].metadata.annotations['podtender.io/releases']).toBe('{"db":"web:v2"}');
  const waiters = pods.map((pod) => rig.startWaiter(waitersOf(pod)[0].args));
  await Promise.all(waiters.map((waiter) => waiter.says('to migrate web:v2: the Job db-migrations is running')));
  const job = await rig.jobOf('web:v2');
  expect(job).toMatchObject({
    metadata: {
      name: 'db-migrations',
      labels: { team: 'a' },
      ownerReferences: [{ kind: 'Migrator', controller: true }],
    },
    spec: { podReplacementPolicy: 'Failed', backoffLimit: 0 },
    pod: {
      spec: { restartPolicy: 'Never', containers: [{ name: 'migrations', image: 'web:v2', command: ['migrate'] }] },
    },
  });
  expect([waitersOf(job.pod), job.pod.metadata.labels.app, job.pod.metadata.labels.migrations]).toEqual([
    [],
    undefined,
    'db',
  ]);
  expect(await succeeds(kubectl('get', 'migrators', '-n', testEnv.namespace))).toMatch(
    /db +False +MigrationsRunning +web:v2/,
  );
  expect([waiters.map(({ running }) => running), await rig.ask('/api/ready', 'web:v2')]).toEqual([
    [true, true, true],
    { status: 200, text: 'false' },
  ]);

  await rig.migrate('web:v2');
  expect(await Promise.all(waiters.map(({ exited }) => exited))).toEqual([0, 0, 0]);
  expect(await rig.ask('/api/ready', 'web:v2')).toEqual({ status: 200, text: 'true' });
  await succeeds(kubectl('wait', '--for=condition=Ready', 'migrator/db', '-n', testEnv.namespace));

  expect(waitersOf(await rig.createPod('scaled-up', 'web:v2'))).toEqual([]);
  expect(waitersOf(await rig.createPod('recreated', 'web:v1'))).toEqual([]);
  await Promise.all(['a', 'b', 'c', 'scaled-up'].map((name) => testEnv.deletePod(name)));
  const status = await rig.reaches('MigrationsUpToDate', 'web:v1');
  expect([rig.jobsMade, status.lastSuccessfulMigration, results(status)]).toEqual([
    1,
    'web:v2',
    ['web:v2 Succeeded', 'web:v1 Adopted'],
  ]);
  expect((await testEnv.kubeEvents('db')).map(({ reason }) => reason).sort()).toEqual([
    'MigrationsStarted',
    'MigrationsSucceeded',
  ]);
  expect((await testEnv.busEvents()).map(({ type, data }) => `${type} ${data.release}`)).toEqual([
    'io.podtender.migration.started web:v2',
    'io.podtender.migration.succeeded web:v2',
  ]);
});

test("spec.image is what runs, the pod's image is what is recorded, and a later release waits its turn", async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator({
    spec: { image: 'tools:1' },
    annotations: { 'podtender.io/keep-job': '1h', 'podtender.io/job-deadline': '10m' },
  });
  await rig.createPod('v2', 'web:v2');
  const first = await rig.jobOf('web:v2');
  expect([first.pod.spec.containers[0].image, first.spec.activeDeadlineSeconds]).toEqual(['tools:1', 600]);

  const waiter = rig.startWaiter(waitersOf(await rig.createPod('v3', 'web:v3'))[0].args);
  await waiter.says('running for another release, which goes first');
  await eventually('v3 to be next', async () =>
    (await rig.reaches('MigrationsRunning', 'web:v2')).message.includes('web:v3 is next'),
  );
  expect((await rig.finish('web:v2')).metadata.uid).toBe(first.metadata.uid);
  await rig.jobOf('web:v3');
  expect([(await rig.migrator()).status.lastSuccessfulMigration, waiter.running]).toEqual(['web:v2', true]);

  const second = await rig.finish('web:v3');
  expect(results(await rig.reaches('MigrationsSucceeded', 'web:v3'))).toEqual(['web:v3 Succeeded', 'web:v2 Succeeded']);
  expect([await waiter.exited, (await rig.allJobs()).map(({ metadata }) => metadata.uid)]).toEqual([
    0,
    [second.metadata.uid],
  ]);
  await testEnv.api('PATCH', `${rig.migrators}/db`, { metadata: { annotations: { 'podtender.io/keep-job': '1s' } } });
  await rig.noJob();
});

test('the third failed try is final; its Job stays, and runs again when it is deleted or a new image comes', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  const waiter = rig.startWaiter(waitersOf(await rig.createPod('v2', 'web:v2'))[0].args);
  for (const tries of [1, 2]) {
    await rig.finish('web:v2', 6);
    await rig.says(`${tries} of its 3 tries failed`);
  }
  await testEnv.kubeEvent('db', 'MigrationTryFailed');
  await rig.finish('web:v2', 7);

  expect((await rig.reaches('MigrationsFailed', 'web:v2')).message).toMatch(
    /Job db-migrations failed for web:v2: exit code 7/,
  );
  await waiter.says('the Job db-migrations failed');
  expect((await testEnv.kubeEvent('db', 'MigrationsFailed')).type).toBe('Warning');
  await eventually('the metric', () =>
    rig.runner.http('/metrics').then(({ text }) => /unready_seconds.*MigrationsFailed/.test(text)),
  );
  expect(rig.jobsMade).toBe(3);

  await testEnv.api('PATCH', `${rig.migrators}/db`, { metadata: { annotations: NO_RETRIES } });
  await testEnv.api('DELETE', `${rig.jobs}/db-migrations?propagationPolicy=Background`);
  await rig.finish('web:v2', 8);
  await eventually('the second failure', async () =>
    (await rig.reaches('MigrationsFailed')).message.includes('exit code 8'),
  );
  await rig.createPod('v3', 'web:v3');
  await rig.migrate('web:v3');
  expect([rig.jobsMade, waiter.running, results((await rig.migrator()).status)]).toEqual([
    5,
    true,
    ['web:v3 Succeeded', 'web:v2 Failed'],
  ]);
});

test('the list of Migrators warns when podtender is not there to run them', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  const list = (env) =>
    podtender(['migrations', '-n', testEnv.namespace, '--own-namespace', testEnv.ownNamespace], {
      KUBECONFIG: cluster.kubeconfig,
      ...env,
    });
  expect(await list()).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^db /m),
    stderr: expect.stringMatching(/no migration will run.*podtender is not installed/),
  });
  expect(await list({ NATS_URL: testEnv.nats.url('reader') })).toMatchObject({ code: 0, stderr: '' });
});

test('the list of Migrators is printed although the search for podtender times out', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  const token = await testEnv.token('watcher', [MIGRATORS]);
  const endpoint = { server: `https://127.0.0.1:${testEnv.proxy.port}` };
  const neverAnswer = () => undefined;
  testEnv.proxy.fault(({ query }) => query.labelSelector?.includes('component=cli'), neverAnswer, Infinity);
  expect(
    await podtender(['migrations', '-n', testEnv.namespace, '--timeout', '3s'], {
      KUBECONFIG: writeKubeconfig(testEnv.workDir.data('slow'), endpoint, { token }),
    }),
  ).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^db /m),
    stderr: expect.stringContaining('cannot tell whether podtender is running'),
  });
});

test("retry and skip act with the user's own permissions, and are recorded", async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  const migrations = (...args) =>
    podtender(['migrations', ...args, '-n', testEnv.namespace], { KUBECONFIG: cluster.kubeconfig });
  await rig.createMigrator({ annotations: { ...NO_RETRIES, ...GATED } });
  const schedulingGates = [{ name: 'example.com/quota' }];
  const pod = await rig.createPod('v2', 'web:v2', { spec: { schedulingGates } });
  expect([pod.spec.schedulingGates, waitersOf(pod)]).toEqual([
    [...schedulingGates, { name: 'podtender.io/migration' }],
    [],
  ]);
  await rig.jobOf('web:v2');
  expect(await migrations('skip', 'db')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is running for web:v2'),
  });
  await rig.finish('web:v2', 1);
  await rig.reaches('MigrationsFailed');
  expect((await migrations()).stdout).toMatch(/db +False +MigrationsFailed +web:v2 .*exit code 1/);

  const { token } = (
    await testEnv.api('POST', `/api/v1/namespaces/${testEnv.namespace}/serviceaccounts/default/token`, { spec: {} })
  ).status;
  const powerless = writeKubeconfig(testEnv.workDir.data('powerless'), cluster.endpoint, { token });
  expect(await migrations('retry', 'db', '--kubeconfig', powerless)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('forbidden'),
  });
  expect(await migrations('retry', 'nope')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('there is no Migrator'),
  });

  expect(await succeeds(migrations('retry', 'db'))).toContain('web:v2 runs again');
  expect((await testEnv.kubeEvent('db', 'MigrationsRetried')).message).toBe('sandbox-admin asked to retry web:v2');
  await rig.finish('web:v2', 2);
  await eventually('the second failure', async () =>
    (await rig.reaches('MigrationsFailed')).message.includes('exit code 2'),
  );
  expect([rig.jobsMade, (await testEnv.getPod('v2')).spec.schedulingGates.length]).toEqual([2, 2]);

  await succeeds(migrations('skip', 'db'));
  await eventually('the gate to open', async () => (await testEnv.getPod('v2')).spec.schedulingGates.length === 1);
  expect((await testEnv.getPod('v2')).spec.schedulingGates).toEqual(schedulingGates);
  await testEnv.kubeEvent('db', 'MigrationsSkipped');
  expect(JSON.parse(await succeeds(migrations('-o', 'json'))).items).toMatchObject([
    {
      name: 'db',
      ready: true,
      history: [{ release: 'web:v2', result: 'Skipped' }],
      lastRequest: { action: 'skip', by: 'sandbox-admin' },
    },
  ]);
  expect(await migrations('retry', 'db')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('nothing to retry'),
  });
});

describe('the Job', () => {
  const native = { name: 'proxy', image: 'proxy:1', restartPolicy: 'Always' };
  const template = (spec) =>
    webPod('web:v2', {
      annotations: { 'vault.hashicorp.com/role': 'web', other: 'x' },
      spec: { initContainers: [native], ...spec },
    });

  test("follows the pod's own template for each kind of owner, and keeps native sidecars", async ({ testEnv }) => {
    const rig = await new Migrations(testEnv).start({ runner: false });
    await rig.createMigrator({ annotations: { 'podtender.io/inherit-annotations': 'vault.hashicorp.com/*' } });
    const app = { name: 'app', image: 'web:v2', volumeMounts: [{ name: 'data', mountPath: '/data' }] };
    const claim = {
      metadata: { name: 'data' },
      spec: { accessModes: ['ReadWriteOnce'], storageClassName: '', resources: { requests: { storage: '1Gi' } } },
    };
    await rig.createWorkload('statefulsets', template({ containers: [app] }), { volumeClaimTemplates: [claim] });
    await eventually('its pod', () => testEnv.getPod('web-0'));
    await rig.startRunner();
    const { spec, metadata } = (await rig.migrate('web:v2')).spec.template;
    expect(spec).toMatchObject({
      initContainers: [native],
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data-web-0' } }],
    });
    expect([spec.hostname, metadata.annotations]).toEqual([
      undefined,
      { 'vault.hashicorp.com/role': 'web', 'migrations.coderanger.net/no-wait': 'true', ...DO_NOT_DISRUPT },
    ]);
    expect(JSON.stringify(spec.affinity.podAffinity)).toContain('"statefulset.kubernetes.io/pod-name":"web-0"');
    expect((await testEnv.getPod('web-0')).spec.initContainers).toMatchObject([native, { name: 'migrate-wait-db' }]);
    await testEnv.api('DELETE', `${rig.apps}/statefulsets/web`);

    // A Rollout's pods belong to a ReplicaSet too, whose template is the nearest.
    await rig.createWorkload(
      'replicasets',
      template({ containers: [{ name: 'app', image: 'web:v3', args: ['kept'] }] }),
    );
    expect((await rig.migrate('web:v3')).spec.template.spec.containers).toMatchObject([
      { image: 'web:v3', command: ['migrate'], args: ['kept'] },
    ]);
    expect(testEnv.proxy.calls.filter(({ path }) => path.endsWith('/replicasets/web')).map(({ code }) => code)).toEqual(
      [200],
    );
  });

  test('is modelled on the pod itself when its owner is unknown, without its node or what was injected', async ({
    testEnv,
  }) => {
    const rig = await new Migrations(testEnv).start();
    await rig.createMigrator({ annotations: GATED });
    const { uid } = await testEnv
      .api('POST', `/api/v1/namespaces/${testEnv.namespace}/configmaps`, { metadata: { name: 'owner' } })
      .then(({ metadata }) => metadata);
    const sidecar = {
      name: 'istio-proxy',
      image: 'istio:1',
      volumeMounts: [{ name: 'istio-envoy', mountPath: '/envoy' }],
    };
    const pod = template({
      nodeName: 'elsewhere',
      containers: [sidecar, { name: 'app', image: 'web:v2' }],
      volumes: [{ name: 'istio-envoy', emptyDir: {} }],
    });
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid, controller: true }];
    const created = await testEnv.api('POST', testEnv.pods, {
      ...pod,
      metadata: { ...pod.metadata, name: 'bare', ownerReferences },
    });
    expect([waitersOf(created)[0].args[1], created.spec.schedulingGates]).toEqual(['web:v2', undefined]);

    const { spec } = (await rig.jobOf('web:v2')).spec.template;
    expect(spec).toMatchObject({ containers: [{ name: 'migrations', image: 'web:v2' }], initContainers: [native] });
    expect([spec.nodeName, spec.volumes]).toEqual([undefined, undefined]);
  });
});

test('an image that another webhook pins, before or after the injector, is migrated once', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  const pinned = (tag) => `web:${tag}@sha256:${'a'.repeat(64)}`;
  await rig.createPod('before', pinned('v2'));
  await rig.migrate(pinned('v2'));
  // The injector hears of the success a moment after the API server has it.
  await eventually('the injector to agree', async () => (await rig.ask('/api/ready', pinned('v2'))).text === 'true');

  await rig.runner.stop();
  const [waiter] = waitersOf(await rig.createPod('after', 'web:v3'));
  await testEnv.kube.send({
    method: 'PATCH',
    path: `${testEnv.pods}/after`,
    contentType: 'application/strategic-merge-patch+json',
    body: { spec: { containers: [{ name: 'app', image: pinned('v3') }] } },
  });
  await rig.startRunner();
  expect((await rig.migrate('web:v3')).pod.spec.containers[0].image).toBe(pinned('v3'));
  expect(await rig.startWaiter(waiter.args).exited).toBe(0);
  expect(waitersOf(await rig.createPod('later', pinned('v3')))).toEqual([]);
  await testEnv.deletePod('after');
  await rig.reaches('MigrationsSucceeded', pinned('v3'));
  expect(rig.jobsMade).toBe(2);
});

test('a Migrator that can make no Job says why, and holds up no other, whatever its name', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  const selecting = (app) => ({ selector: { matchLabels: { app } } });
  const create = (name, spec, annotations) =>
    testEnv.api('POST', rig.migrators, {
      apiVersion: 'migrations.coderanger.net/v1beta1',
      kind: 'Migrator',
      metadata: { name, annotations },
      spec,
    });
  await create('no-spec');
  await create('operator', { selector: { matchExpressions: [{ key: 'app', operator: 'Near' }] } });
  await create('deadline', selecting('odd'), { 'podtender.io/job-deadline': 'soon' });
  await create('container', { ...selecting('odd'), container: 'gone' });
  await create('template', { ...selecting('odd'), templateSelector: { matchLabels: { role: 'main' } } });
  await create('refused', { ...selecting('odd'), labels: { 'not a key': 'x' } });
  await create('taken', selecting('odd'));
  const foreign = {
    metadata: { name: 'taken-migrations', annotations: { theirs: 'yes' } },
    spec: { suspend: true, template: webPod('x:1', { labels: {}, spec: { restartPolicy: 'Never' } }) },
  };
  await testEnv.api('POST', rig.jobs, foreign);
  const long = [`${'a'.repeat(60)}.one`, `${'a'.repeat(60)}.two`, 'db.v1'];
  for (const name of long) await rig.createMigrator({ name });
  await rig.createPod('odd', 'odd:1', { labels: { app: 'odd' } });
  expect(new Set(waitersOf(await rig.createPod('web', 'web:v2')).map(({ name }) => name)).size).toBe(3);

  for (const [name, reason, cause] of [
    ['no-spec', 'Error', 'no spec.selector'],
    ['operator', 'Error', '"Near" is not an operator'],
    ['deadline', 'Error', 'podtender.io/job-deadline is "soon"'],
    ['container', 'Error', 'no template container found: spec.container is "gone"'],
    ['template', 'Error', 'no template pods found'],
    ['refused', 'CreateError', 'not a key'],
    ['taken', 'CreateError', "is not this Migrator's"],
  ]) {
    expect((await rig.reaches(reason, undefined, name)).message).toContain(cause);
  }
  await testEnv.kubeEvent('refused', 'CreateError');
  await eventually(
    'three Jobs to start',
    async () => (await rig.allJobs()).filter(({ status }) => status.active).length === 3,
  );
  expect([rig.jobsMade, (await rig.allJobs()).length]).toEqual([3, 4]);
});

test('a pod that started with no waiter is reported, and a gated one whose Migrator is gone stays', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createPod('early', 'web:v1');
  await rig.createMigrator({ annotations: GATED });
  expect((await testEnv.kubeEvent('db', 'StartedWithoutWaiter')).message).toContain(
    'The pod early started with no waiter',
  );
  await rig.migrate('web:v1');

  await rig.createPod('gated', 'web:v2');
  await testEnv.api('DELETE', `${rig.migrators}/db`);
  await testEnv.kubeEvent('gated', 'NoSuchMigrator');
  expect((await testEnv.getPod('gated')).spec.schedulingGates).toHaveLength(1);
});
