import { readParameters } from '@podtender/disks';
import { expect, test } from 'vitest';
import { settings } from '../../../services/disk-provisioner/src/config.ts';
import { render, template } from '../../support/helm.ts';

const group = { tenantId: 't', clientId: 'c', subscriptionId: 's', resourceGroup: 'g', location: 'westeurope' };
const enabled = (azure, more) => ({ diskProvisioner: { enabled: true, azure, ...more } });

test('it is off by default, and a Secret is enough to get a class that works', async () => {
  expect((await render()).all('StorageClass')).toEqual([]);
  const { all, one, envOf } = await render({ ...enabled({ existingSecret: 'azure' }), namespaces: ['shop'] });
  expect(all('StorageClass')).toMatchObject([
    { metadata: { name: 'podtender' }, provisioner: 'blobdisk.podtender.io', allowVolumeExpansion: true },
  ]);
  expect(envOf('disk-provisioner').PODTENDER_AZURE_SECRET).toBe('azure');
  expect(all('Role').filter(({ metadata }) => metadata.namespace === 'default')).toMatchObject([
    { rules: [{ resources: ['events'] }] },
  ]);
  expect(one('ClusterRole', 'disk-provisioner').rules.flatMap(({ resources }) => resources)).toEqual([
    'persistentvolumes',
    'storageclasses',
  ]);
});

test('workload identity gets its own token, and the service takes the settings and classes that the chart gives it', async () => {
  const storageClasses = [
    {
      name: 'fast',
      default: true,
      reclaimPolicy: 'Retain',
      allowVolumeExpansion: false,
      parameters: { skuName: 'Premium_LRS' },
    },
  ];
  const { one, envOf } = await render(
    enabled({ credential: 'workload-identity', cloud: 'china', ...group }, { storageClasses }),
  );
  const env = Object.fromEntries(
    Object.entries(envOf('disk-provisioner')).filter(([, value]) => typeof value === 'string'),
  );
  const { credential, azureCloud } = settings.read([], env);
  const { volumes, containers } = one('Deployment', 'disk-provisioner').spec.template.spec;
  const { path, audience } = volumes[0].projected.sources[0].serviceAccountToken;
  expect([credential.tokenFile, audience, azureCloud]).toEqual([
    `${containers[0].volumeMounts[0].mountPath}/${path}`,
    'api://AzureADTokenExchangeChina',
    'china',
  ]);
  const fast = one('StorageClass', 'fast');
  expect(fast).toMatchObject({
    metadata: { annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    reclaimPolicy: 'Retain',
    allowVolumeExpansion: false,
  });
  expect(readParameters(fast).sku).toBe('Premium_LRS');
});

test('a client secret comes from a Secret, and half a configuration fails the install', async () => {
  const { envOf } = await render(enabled({ credential: 'client-secret', clientSecretName: 'sp', ...group }));
  expect(envOf('disk-provisioner').PODTENDER_AZURE_CLIENT_SECRET).toEqual({
    secretKeyRef: { name: 'sp', key: 'clientSecret' },
  });
  expect((await template(enabled({ credential: 'client-secret', ...group }))).stderr).toContain(
    'azure.clientSecretName is needed',
  );
  expect((await template(enabled(group))).stderr).toContain('azure.credential is needed');
});
