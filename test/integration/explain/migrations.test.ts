import { once } from 'node:events';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { Authority, freePort, reachHost } from '@podtender/sandbox';
import { expect } from 'vitest';
import { cluster, nodeTest, test } from '../../support/fixtures.ts';
import { GATED, Migrations } from '../../support/migrations.ts';
import { app, container } from '../../support/sidecar-pods.ts';
import { istioProxy } from '../../support/stand-ins.ts';
import { eventually, podtender } from '../../support/test-env.ts';
import { answer, causes, explain, explainWithBus } from './scene.ts';

const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

/** Puts a proxy in front of the containers of every new pod in the test's namespace, as a mesh's webhook does. */
async function injectProxies(testEnv) {
  const [authority, port] = [await Authority.create(), await freePort()];
  const { key, certificate } = await authority.issue('CN=mesh', ['127.0.0.1']);
  const patch = btoa(JSON.stringify([{ op: 'add', path: '/spec/containers/0', value: istioProxy() }]));
  const server = https.createServer({ key, cert: certificate }, async (request, response) => {
    const { request: asked, ...review } = await json(request);
    const allowed = { uid: asked.uid, allowed: true, patchType: 'JSONPatch', patch };
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response: allowed }));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const forwarder = await reachHost(testEnv.workDir.processes, cluster.dir, port);
  const webhook = {
    name: 'mesh.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://127.0.0.1:${port}/`, caBundle: btoa(authority.certificate) },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': testEnv.namespace } },
  };
  await testEnv.api('POST', WEBHOOKS, { metadata: { name: `${testEnv.namespace}-mesh` }, webhooks: [webhook] });
  testEnv.afterwards(async () => {
    await testEnv.api('DELETE', `${WEBHOOKS}/${testEnv.namespace}-mesh`);
    forwarder.close();
    server.close();
  });
  const probe = { metadata: { name: 'probe' }, spec: { containers: [app()] } };
  await eventually(
    'the mesh to inject',
    async () => (await testEnv.api('POST', `${testEnv.pods}?dryRun=All`, probe)).spec.containers[1],
  );
}

async function rollOut(rig, script) {
  const annotations = { 'podtender.io/job-backoff-limit': '0', ...GATED };
  await rig.createMigrator({ annotations, spec: { command: ['sh', '-c', script] } });
  const spec = { containers: [container('web', 'sleep 600')], terminationGracePeriodSeconds: 1 };
  await rig.createWorkload('deployments', { metadata: { labels: { app: 'web' } }, spec }, { replicas: 2 });
  rig.testEnv.afterwards(() => rig.testEnv.api('DELETE', `${rig.apps}/deployments`));
}

nodeTest(
  'a migration Job that an injected proxy holds is explained, and completes once the unmounter runs',
  async ({ testEnv }) => {
    const rig = await new Migrations(testEnv).start();
    await injectProxies(testEnv);
    await rollOut(rig, 'echo migrated');
    await eventually('the proxy to be named', async () => {
      const { stdout } = await explainWithBus(testEnv, 'deploy/web');
      expect(stdout).toMatch(
        /Pods: +web-\S+ and web-\S+\nWhy: +It waits for the migration of \S+ \(Migrator db\). The Job db-migrations is running[^]*In that Job's pod db-migrations-\w+: The work is done, but sidecar istio-proxy still runs.\nNext: +podtender's sidecar-unmounter does not answer/,
      );
      return true;
    });

    await testEnv.start('sidecar-unmounter');
    await rig.reaches('MigrationsSucceeded');
    await eventually(
      'the pods to start',
      async () => (await testEnv.api('GET', `${rig.apps}/deployments/web`)).status.readyReplicas === 2,
    );
    expect((await explain(testEnv, 'deploy/web')).stdout).toContain('is not stuck: 2 of its 2 pods are ready.');
  },
);

nodeTest(
  'a failed migration is shown with its last log lines, and with a command that retries it',
  async ({ testEnv }) => {
    const rig = await new Migrations(testEnv).start();
    // One stream, since a container's log keeps no order between the two.
    await rollOut(rig, 'exec >&2; seq 30; echo "ERROR: column email already exists"; exit 7');
    await rig.reaches('MigrationsFailed');
    await testEnv.kubeEvent('db', 'MigrationsFailed');

    const { code, stdout } = await explain(testEnv, 'deployment/web', '--exit-code');
    expect(code).toBe(4);
    expect(stdout).toMatch(/whose Job failed: .*exit code 7.*\nLog: +db-migrations-\w+, container migrations\n/);
    expect(stdout.match(/^ {12}(\d+|ERROR: column email already exists)$/gm)).toHaveLength(10);
    expect(stdout).toContain('ERROR: column email already exists');
    expect(stdout).toMatch(/History: +.* ago +Started the Job db-migrations.*\n.* ago +The Job db-migrations failed/);
    expect((await answer(testEnv)).items.map(causes)).toEqual([['migration-failed'], ['migration-failed']]);

    const retry = /podtender (migrations retry .*)/.exec(stdout)[1].split(' ');
    expect(await podtender(retry, { KUBECONFIG: cluster.kubeconfig })).toMatchObject({ code: 0 });
  },
);

test("without podtender's runner, a waiter's pod is told that no Job has started, or that its Migrator is missing", async ({
  testEnv,
}) => {
  const rig = new Migrations(testEnv);
  const initContainers = [
    { name: 'migrate-wait-db', image: 'waiter:1', command: ['/waiter', 'web:v2', testEnv.namespace, 'db'] },
  ];
  await rig.createPod('p', 'web:v2', { spec: { initContainers } });
  expect((await explain(testEnv, 'p')).stdout).toMatch(
    /waits for Migrator db, but there is no such Migrator.\nNext: +Apply it/,
  );

  await rig.createMigrator({ spec: { container: 'absent' } });
  expect((await explain(testEnv, 'p')).stdout).toContain('spec.container is "absent"');
  await testEnv.api('PATCH', `${rig.migrators}/db`, { spec: { container: null } });
  expect((await explain(testEnv, 'p')).stdout).toMatch(
    /migration of web:v2 .* has not started its Job yet. Nothing runs this Migrator.\nNext: +podtender is not installed/,
  );
  await testEnv.api('DELETE', rig.migrators);
});

test('a Job that has succeeded before its Migrator says so is not called failed or unwanted', async ({ testEnv }) => {
  const rig = await new Migrations(testEnv).start();
  await rig.createMigrator();
  await rig.createPod('p', 'web:v2');
  await rig.reaches('MigrationsRunning');
  await rig.jobOf('web:v2');
  await rig.runner.stop();
  await rig.finish('web:v2');
  expect((await explain(testEnv, 'p')).stdout).toContain('(Migrator db), whose Job has just succeeded.');
});

test('with no runner, the list has a Migrator once a pod runs a release that its history lacks', async ({
  testEnv,
}) => {
  const rig = new Migrations(testEnv);
  const containerStatuses = [
    { name: 'web', image: 'web', imageID: '', restartCount: 0, ready: true, state: { running: {} } },
  ];
  const run = async (name, image) => {
    await rig.createPod(name, image);
    await testEnv.setStatus(name, { phase: 'Running', containerStatuses });
  };
  await rig.createMigrator();
  await testEnv.api('PATCH', `${rig.migrators}/db/status`, {
    status: { history: [{ release: 'web:v1', result: 'Succeeded' }] },
  });
  await run('old', 'web:v1');
  expect((await answer(testEnv)).items).toEqual([]);
  await run('new', 'web:v2');
  expect((await explain(testEnv)).stdout).toMatch(/migrator\/db .*started without the migration of web:v2/);
  await testEnv.api('DELETE', rig.migrators);
});
