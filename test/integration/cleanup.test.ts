import { expect } from 'vitest';
import { cluster, test } from '../support/fixtures.ts';
import { succeeds } from '../support/helm.ts';
import { GATED, Migrations, REQUIRED, waitersOf, webPod } from '../support/migrations.ts';
import { eventually, podtender } from '../support/test-env.ts';

test('cleanup lists what a removed release has left, and when asked releases it and keeps the data', async ({
  testEnv,
}) => {
  const rig = await new Migrations(testEnv).start({ runner: false });
  await rig.createMigrator();
  await rig.createMigrator({
    name: 'gates',
    annotations: GATED,
    spec: { selector: { matchLabels: { app: 'gated' } } },
  });
  await rig.createPod('bare', 'web:v2', { labels: { app: 'web', owner: 'none' } });
  await rig.createPod('gated', 'web:v2', {
    labels: { app: 'gated' },
    spec: { schedulingGates: [{ name: 'example.com/other' }] },
  });
  const labels = { app: 'web', owner: 'set' };
  await rig.createWorkload('replicasets', webPod('web:v2', { labels, annotations: REQUIRED }), {
    selector: { matchLabels: labels },
  });
  const owned = () =>
    eventually('its pod', async () => (await testEnv.api('GET', `${testEnv.pods}?labelSelector=owner=set`)).items[0]);
  const held = await owned();
  const volume = `/api/v1/persistentvolumes/${testEnv.namespace}`;
  await testEnv.api('POST', '/api/v1/persistentvolumes', {
    metadata: { name: testEnv.namespace, finalizers: ['external-provisioner.volume.kubernetes.io/finalizer'] },
    spec: {
      capacity: { storage: '1Gi' },
      accessModes: ['ReadWriteOnce'],
      persistentVolumeReclaimPolicy: 'Delete',
      claimRef: { namespace: testEnv.namespace, name: 'data' },
      csi: { driver: 'blobdisk.podtender.io', volumeHandle: 'https://a.blob.core.windows.net/vhds/data.vhd' },
    },
  });
  const component = { 'app.kubernetes.io/name': 'podtender', 'app.kubernetes.io/component': 'injector' };
  await testEnv.createPod('injector', { namespace: testEnv.ownNamespace, labels: component });
  const cleanup = (...args) =>
    podtender(['cleanup', '-n', testEnv.namespace, '--own-namespace', testEnv.ownNamespace, ...args], {
      KUBECONFIG: cluster.kubeconfig,
    });
  const outcomes = async (...args) =>
    JSON.parse(await succeeds(cleanup('-o', 'json', ...args))).items.map(({ kind, outcome }) => `${kind} ${outcome}`);
  expect(await cleanup('--release')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('podtender still runs'),
  });

  await rig.injector.stop();
  await testEnv.api('DELETE', `/api/v1/namespaces/${testEnv.ownNamespace}/pods/injector`);
  const found = (outcome) => [
    ...Array(2).fill(`MutatingWebhookConfiguration ${outcome}`),
    ...Array(2).fill('Migrator left'),
    'Pod left',
    `Pod ${outcome}`,
    `Pod ${outcome}`,
    `PersistentVolume ${outcome}`,
  ];
  expect(await outcomes()).toEqual(found('can be released'));
  expect((await testEnv.getPod('gated')).spec.schedulingGates).toHaveLength(2);

  expect(await outcomes('--release')).toEqual(found('released'));
  const replacement = await owned();
  expect([replacement.metadata.uid === held.metadata.uid, waitersOf(replacement)]).toEqual([false, []]);
  expect((await testEnv.getPod('gated')).spec.schedulingGates).toEqual([{ name: 'example.com/other' }]);
  expect((await testEnv.api('GET', volume)).spec.persistentVolumeReclaimPolicy).toBe('Retain');
  expect(await succeeds(cleanup())).toMatch(/Pod +\S+bare .*no owner[^]*its data stays in https:/);
  await testEnv.api('DELETE', volume);
  await eventually('the volume to go', () =>
    testEnv.api('GET', volume).then(
      () => false,
      ({ code }) => code === 404,
    ),
  );
  await testEnv.api('DELETE', `${rig.apps}/replicasets/web`);
});
