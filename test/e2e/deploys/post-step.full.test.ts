import { readFileSync } from 'node:fs';
import { Programs } from '@podtender/programs';
import { apply } from '@podtender/sandbox';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { nodeTest as test } from '../../support/fixtures.ts';
import { scratchFile, succeeds } from '../../support/helm.ts';
import { eventually, execute } from '../../support/test-env.ts';
import { LONG, ONE_TRY, openShop } from './shop.ts';

const CONTRACTED = ['migrated 1', 'post 1', 'migrated 2', 'post 2'];

async function openWithPost(testEnv, values) {
  const shop = await (await openShop(testEnv, { post: 'true', replicas: 1, ...values })).deploy();
  await shop.condition('PostMigrationsReady', 'True');
  return shop;
}

/** What Argo CD's own Lua interpreter makes of the Migrator, with our health check. It reads only these two files. */
async function healthOf(shop) {
  const programs = new Programs();
  await programs.ensure(['argocd']);
  const settings = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'argocd-cm' },
    ...parse(readFileSync('deploy/argocd-cm.yaml', 'utf8')),
  };
  const args = [
    'admin',
    'settings',
    'resource-overrides',
    'health',
    scratchFile(await shop.migrator()),
    '--argocd-cm-path',
    scratchFile(settings),
  ];
  const output = await succeeds(execute(programs.path('argocd'), args, { env: { HOME: shop.folder } }));
  return /STATUS: (\w+)/.exec(output)?.[1] ?? output;
}

const waitsFor = (shop, reason, words) => shop.condition('PostMigrationsReady', reason, words);
const hasRun = (shop, build) => waitsFor(shop, 'True', `#${build} has run`);

test(
  'history and fence outlast the Migrator, a fence shows in READY, and a new install migrates',
  LONG,
  async ({ testEnv }) => {
    const shop = await (await openWithPost(testEnv)).deploy({ build: '2' });
    await hasRun(shop, '2');
    const before = await shop.serving();
    expect(await healthOf(shop)).toBe('Healthy');
    await shop.rollBack();
    await shop.condition('Stalled', 'ReleaseFenced');
    const manifest = await succeeds(shop.helm('get', 'manifest', 'shop'));
    await shop.kubectl(
      'replace',
      '--force',
      '-f',
      scratchFile(manifest.split('---').find((each) => each.includes('kind: Migrator'))),
    );
    await shop.condition('Stalled', 'ReleaseFenced', '#1 are held');
    expect(await succeeds(shop.cli('migrations'))).toMatch(/db +False +ReleaseFenced/);
    expect([shop.journal, await shop.serving(), await healthOf(shop)]).toEqual([CONTRACTED, before, 'Degraded']);

    await succeeds(shop.helm('uninstall', 'shop', '--wait'));
    await shop.kubectl('delete', 'migrator', 'db', '--ignore-not-found');
    await shop.deploy({ build: '2' });
    expect(shop.journal.slice(4, 5)).toEqual(['migrated 2']);
  },
);

test('the post step waits while a worker crashes, so the rollback is free', LONG, async ({ testEnv }) => {
  const shop = await openWithPost(testEnv, { worker: 'test $BUILD != 2 && sleep 9999' });
  await succeeds(shop.upgrade({ build: '2' }));
  await shop.serves('2', 1);
  await shop.until(
    'two crashes',
    async () => (await shop.pods('role=worker'))[0].status.containerStatuses[0].restartCount > 1,
  );
  await waitsFor(shop, 'WaitingForRollout', 'deployment/worker');
  await shop.rollBack('--wait');
  await shop.serves('1', 1);
  expect(shop.journal).toEqual(CONTRACTED.slice(0, 3));
});

test('a failed post step shows in READY, in `kubectl get` and to Argo CD', LONG, async ({ testEnv }) => {
  const shop = await openShop(testEnv, { post: 'false', replicas: 1, migrator: ONE_TRY });
  await succeeds(shop.upgrade({}));
  await shop.condition('Stalled', 'PostMigrationsFailed');
  expect(await healthOf(shop)).toBe('Degraded');
  expect([await succeeds(shop.cli('migrations')), await shop.kubectl('get', 'migrators')]).toEqual([
    expect.stringMatching(/db +False +PostMigrationsFailed/),
    expect.stringMatching(/db +False .*PostMigrationsFailed/),
  ]);
});

/** Only the controller's object is made. The test writes its status. */
async function controller(testEnv, apiVersion, kind, status) {
  const [group, version] = apiVersion.split('/');
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const spec = {
    group,
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [{ name: version, served: true, storage: true, schema }],
  };
  await apply(testEnv.kube, {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec,
  });
  const path = `/apis/${apiVersion}/namespaces/${testEnv.namespace}/${plural}`;
  const { metadata } = await eventually(kind, () =>
    testEnv.api('POST', path, { apiVersion, kind, metadata: { name: 'web' }, status }),
  );
  return {
    ownerReferences: [{ apiVersion, kind, name: 'web', uid: metadata.uid, controller: true }],
    says: (next) => testEnv.api('PATCH', `${path}/web`, { status: next }),
  };
}

test(
  "the post step waits for an old copy under other labels, and for what other controllers' statuses say",
  LONG,
  async ({ testEnv }) => {
    const shop = await openWithPost(testEnv);
    const { template } = (await testEnv.api('GET', `${shop.apps}/deployments/web`)).spec;
    const copy = (plural, name, labels, replicas, { ownerReferences }) => {
      const annotations = { 'podtender.io/release-id': '1' };
      const spec = {
        replicas,
        selector: { matchLabels: labels },
        template: { ...template, metadata: { labels, annotations } },
      };
      return testEnv.api('POST', `${shop.apps}/${plural}`, { metadata: { name, ownerReferences }, spec });
    };
    const traffic = (revisionName) => ({
      conditions: [{ type: 'Ready', status: 'True' }],
      latestReadyRevisionName: 'b',
      traffic: [{ revisionName }],
    });
    const rollout = await controller(testEnv, 'argoproj.io/v1alpha1', 'Rollout', { phase: 'Paused' });
    const knative = await controller(testEnv, 'serving.knative.dev/v1', 'Service', traffic('a'));
    const unknown = await controller(testEnv, 'example.podtender.io/v1', 'Fleet', { phase: 'Healthy' });
    await copy('deployments', 'web-primary', { app: 'shop-primary' }, 1, {});
    await copy('replicasets', 'stable', { app: 'shop', role: 'stable' }, 0, rollout);
    await copy('deployments', 'revision-a', { app: 'shop', role: 'revision-a' }, 0, knative);
    await copy('replicasets', 'fleet', { app: 'shop', role: 'fleet' }, 0, unknown);

    await shop.deploy({ build: '2' });
    await waitsFor(shop, 'WaitingForOldPods', 'deployment/web-primary');
    await shop.kubectl('scale', 'deployment/web-primary', '--replicas=0');
    await waitsFor(shop, 'WaitingForWorkloads', 'deployment/web-primary');
    await shop.kubectl('delete', 'deployment/web-primary');
    await waitsFor(shop, 'WaitingForRollout', 'rollout/web (its phase is Paused)');
    await rollout.says({ phase: 'Healthy' });
    await waitsFor(shop, 'WaitingForRollout', 'available: service/web (it still routes to a)');
    await knative.says(traffic('b'));
    await waitsFor(shop, 'WaitingForApproval', 'cannot tell whether fleet/web has finished');
    expect(shop.journal).toEqual(CONTRACTED.slice(0, 3));
    await succeeds(shop.cli('migrations', 'approve', 'db'));
    await hasRun(shop, '2');
  },
);
