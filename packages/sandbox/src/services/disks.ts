import { DISK_DRIVER } from '@podtender/contracts';
import { Azurite, findAzurite } from '../azure/azurite.ts';
import { FakeResourceManager } from '../azure/resource-manager.ts';
import { apply } from '../identities.ts';
import { reachHost } from '../node/reach-host.ts';
import type { Preparation } from './launch.ts';

export { Azurite, FakeResourceManager };
export { refusal } from '../azure/storage-accounts.ts';

/** The Secret for Azurite's first account, which the fake Resource Manager does not list. */
const SECRET = 'azurite';

const CLASSES = {
  'podtender-shared': { kind: 'Shared' },
  'podtender-dedicated': { kind: 'Dedicated' },
  // The chart's class, which the examples name.
  podtender: { secretName: SECRET },
};

export const prepareDiskProvisioner: Preparation = async ({ workDir, cluster, kube, ownNamespace }) => {
  // The nodes of someone's own cluster could not reach an emulator on this machine.
  if (!cluster) return {};
  if (!findAzurite(workDir)) {
    workDir.progress('no disks here: Azurite is not installed; `npm install --global azurite@3.35` adds it');
    return {};
  }
  workDir.progress('starting Azurite');
  const azurite = await Azurite.start(workDir);
  const { environment } = await FakeResourceManager.start(workDir, azurite);
  if (cluster.hasNode) await reachHost(workDir.processes, workDir.dir, azurite.port);
  const connectionString = azurite.connectionString();
  await apply(kube, {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: SECRET, namespace: ownNamespace },
    stringData: { connectionString },
  });
  for (const [name, parameters] of Object.entries(CLASSES)) {
    const storageClass = { provisioner: DISK_DRIVER, parameters, allowVolumeExpansion: true };
    await apply(kube, { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name }, ...storageClass });
  }
  return { env: environment, exports: { ...environment, AZURITE_CONNECTION_STRING: connectionString } };
};
