import { loadNodeImage, NODE_ADDRESS, reachHost } from '@podtender/sandbox';
import { cluster } from './fixtures.ts';

/** Prepares the release's namespace and the node for disks in this Azurite, and gives the values that switch them on. */
export async function diskValues(testEnv, azurite, onTestFinished) {
  const labels = { 'pod-security.kubernetes.io/enforce': 'privileged' };
  await testEnv.api('PATCH', `/api/v1/namespaces/${testEnv.ownNamespace}`, { metadata: { labels } });
  const bridge = await reachHost(testEnv.workDir.processes, cluster.dir, azurite.port);
  onTestFinished(() => void bridge.close());
  await testEnv.api('POST', `/api/v1/namespaces/${testEnv.ownNamespace}/secrets`, {
    metadata: { name: 'account' },
    stringData: { connectionString: azurite.connectionString({ host: NODE_ADDRESS }) },
  });
  await loadNodeImage(cluster.dir, 'dist');
  const on = { enabled: true };
  const diskProvisioner = {
    ...on,
    azure: { existingSecret: 'account' },
    storageClasses: [{ name: testEnv.namespace }],
  };
  return { diskProvisioner, diskAttacher: on, diskServer: on };
}
