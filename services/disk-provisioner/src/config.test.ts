import { expect, test } from 'vitest';
import { settings } from './config.ts';

const group = ['--azure-subscription-id=s', '--azure-resource-group=g', '--azure-location=West Europe'];

test("no credential is used unless it is chosen, whatever Azure's own variables say", () => {
  const env = { AZURE_TENANT_ID: 't', AZURE_CLIENT_ID: 'c', AZURE_FEDERATED_TOKEN_FILE: '/token' };
  expect(settings.read([], env)).toMatchObject({ credential: undefined, group: undefined });
  expect(settings.read(['--azure-credential=workload-identity', ...group], env)).toMatchObject({
    credential: { kind: 'workload-identity', tenantId: 't', clientId: 'c', tokenFile: '/token' },
    group: { subscriptionId: 's', resourceGroup: 'g', location: 'westeurope' },
  });
});

test.for([
  [group, '--azure-credential (PODTENDER_AZURE_CREDENTIAL): Resource Manager needs it'],
  [['--azure-credential=managed-identity', '--azure-resource-group=g'], '--azure-subscription-id'],
  [['--azure-credential=client-secret', '--azure-tenant-id=t', '--azure-client-id=c'], '--azure-client-secret'],
  [['--azure-credential=default'], 'expected one of workload-identity'],
  [['--azure-resource-manager-url=http://localhost'], 'expected an https:// URL'],
])('%j is refused', ([argv, why]) => {
  expect(() => settings.read(argv, {})).toThrow(why);
});
