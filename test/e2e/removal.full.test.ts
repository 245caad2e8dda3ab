import { serviceWithKey } from '@podtender/azure-disks';
import { parseDiskUri } from '@podtender/disks';
import { DEMO_IMAGE } from '@podtender/manifests';
import { NODE_ADDRESS, reachHost } from '@podtender/sandbox';
import { expect } from 'vitest';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { helm, kubectl, scratchFile, succeeds } from '../support/helm.ts';
import { GATED, Migrations, REQUIRED } from '../support/migrations.ts';
import { only, releaseFor } from '../support/release.ts';
import { eventually } from '../support/test-env.ts';

const until = (what, probe) => eventually(what, probe, 240_000);

/** A Deployment of one pod, whose migration never ends. */
async function holdPod(rig, app, annotations) {
  const selector = { matchLabels: { app } };
  await rig.createMigrator({ name: app, annotations, spec: { selector, command: ['sleep', '3600'] } });
  const spec = {
    terminationGracePeriodSeconds: 0,
    containers: [{ name: 'app', image: DEMO_IMAGE, command: ['sleep', '3600'] }],
  };
  const template = { metadata: { labels: { app }, annotations: REQUIRED }, spec };
  await rig.testEnv.api('POST', `${rig.apps}/deployments`, { metadata: { name: app }, spec: { selector, template } });
  await rig.reaches('MigrationsRunning', undefined, app);
}

test(
  "after a release's manifests are deleted, cleanup lets its held pods start and keeps a bound disk's blob",
  { timeout: 800_000 },
  async ({ testEnv, azurite, onTestFinished }) => {
    const release = await releaseFor(testEnv, onTestFinished);
    const bridge = await reachHost(testEnv.workDir.processes, cluster.dir, azurite.port);
    onTestFinished(() => void bridge.close());
    await testEnv.api('POST', `/api/v1/namespaces/${testEnv.ownNamespace}/secrets`, {
      metadata: { name: 'account' },
      stringData: { connectionString: azurite.connectionString({ host: NODE_ADDRESS }) },
    });
    await release.apply({
      ...only('watcher', 'injector', 'migration-runner'),
      namespaces: [testEnv.namespace],
      watcher: { replicas: 1 },
      injector: { replicas: 1, settings: { shutdownDelay: '1s' } },
      diskProvisioner: {
        enabled: true,
        azure: { existingSecret: 'account' },
        storageClasses: [{ name: testEnv.namespace }],
      },
    });
    const rig = new Migrations(testEnv);
    testEnv.afterwards(() =>
      Promise.all([`${rig.apps}/deployments`, rig.migrators].map((path) => testEnv.api('DELETE', path))),
    );
    await Promise.all([holdPod(rig, 'waiting'), holdPod(rig, 'gated', GATED)]);
    const claims = `/api/v1/namespaces/${testEnv.namespace}/persistentvolumeclaims`;
    await testEnv.api('POST', claims, {
      metadata: { name: 'data' },
      spec: {
        storageClassName: testEnv.namespace,
        accessModes: ['ReadWriteOnce'],
        resources: { requests: { storage: '1Gi' } },
      },
    });
    const volume = await until('a volume', async () => (await testEnv.api('GET', `${claims}/data`)).spec.volumeName);
    const { csi } = (await testEnv.api('GET', `/api/v1/persistentvolumes/${volume}`)).spec;
    const phases = () =>
      succeeds(kubectl('get', 'pods', '-n', testEnv.namespace, '-l', 'app', '-o', 'jsonpath={..phase}'));

    const manifests = await succeeds(helm('get', 'manifest', 'podtender', ...release.inside));
    await succeeds(kubectl('delete', '-f', scratchFile(manifests), '--cascade=foreground'));
    const listed = await succeeds(release.cli('cleanup', '-n', testEnv.namespace));
    for (const left of [/^Pod +\S+\/waiting-/m, /^Pod +\S+\/gated-/m, volume]) expect(listed).toMatch(left);
    expect(await phases()).toBe('Pending Pending');

    await succeeds(release.cli('cleanup', '-n', testEnv.namespace, '--release'));
    await until('the pods to run', async () => (await phases()) === 'Running Running');
    await succeeds(kubectl('delete', '-n', testEnv.namespace, 'pvc/data', `pv/${volume}`));
    const { container, blob } = parseDiskUri(csi.volumeHandle);
    const blobs = serviceWithKey(azurite.endpoint(), azurite.key).getContainerClient(container);
    expect(await blobs.getBlobClient(blob).exists()).toBe(true);
  },
);
