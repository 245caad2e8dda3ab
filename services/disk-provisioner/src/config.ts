import type { CredentialChoice } from '@podtender/azure-disks';
import { CLOUD_NAMES, plainLocation, SECRET_NAME } from '@podtender/disks';
import {
  badSetting,
  commonSettings,
  duration,
  integer,
  leaderSettings,
  oneOf,
  optionalSetting,
  parsed,
  defineSettings,
  readableFile,
  setting,
  toggle,
  type Parsed,
  type SettingsOf,
} from '@podtender/runtime/settings';

const word = parsed('one word', (text) => (/^[^\s/]+$/.test(text) ? text : undefined));
const httpsUrl = parsed('an https:// URL', (text) =>
  URL.parse(text)?.protocol === 'https:' ? text.replace(/\/+$/, '') : undefined,
);

const shape = {
  ...commonSettings,
  azureSecret: optionalSetting(
    parsed('the name of a Secret', (text) => SECRET_NAME.exec(text)?.[0]),
    {
      help: "A Secret in podtender's namespace that gives the account for classes that ask for no other.",
    },
  ),
  azureCredential: optionalSetting(oneOf(['workload-identity', 'managed-identity', 'client-secret']), {
    help: 'How to sign in to Azure: workload-identity, managed-identity or client-secret.',
  }),
  azureTenantId: optionalSetting(word, { help: "The identity's tenant.", alias: 'AZURE_TENANT_ID' }),
  azureClientId: optionalSetting(word, {
    help: "The identity's client id. A system-assigned managed identity needs none.",
    alias: 'AZURE_CLIENT_ID',
  }),
  azureClientSecret: optionalSetting(
    parsed('a secret', (text) => text || undefined),
    { help: 'For client-secret.', secret: true },
  ),
  azureTokenFile: optionalSetting(
    parsed('a file', (text) => text || undefined),
    {
      help: "For workload-identity: the ServiceAccount's token.",
      alias: 'AZURE_FEDERATED_TOKEN_FILE',
    },
  ),
  azureSubscriptionId: optionalSetting(word, { help: 'The subscription of Shared and Dedicated accounts.' }),
  azureResourceGroup: optionalSetting(word, { help: 'Their resource group.' }),
  azureLocation: optionalSetting(
    parsed('a region such as westeurope', (text) => plainLocation(text) || undefined),
    {
      help: 'The region of new accounts.',
    },
  ),
  azureCloud: setting(oneOf(CLOUD_NAMES), { fallback: 'public', help: 'public, china or usgov.' }),
  azureAuthorityHost: optionalSetting(httpsUrl, { help: "Where to sign in, if not at the cloud's usual address." }),
  azureResourceManagerUrl: optionalSetting(httpsUrl, {
    help: "Resource Manager, if not at the cloud's usual address.",
  }),
  azureCaFile: optionalSetting(readableFile, { help: 'The CA of those two, if it is not a public one.' }),
  azureTimeout: duration('30s', 'How long a call to Azure may take.'),
  azureKeyName: setting(oneOf(['key1', 'key2']), {
    fallback: 'key1',
    help: "Which of an account's keys to get from Resource Manager.",
  }),
  disableSharedKeys: toggle('Create accounts that refuse their keys, and work by token alone.'),
  disksPerAccount: integer(60, 'The most disks in an account of the shared pool.', { max: 10_000 }),
  maxAccounts: integer(100, 'The most accounts in the shared pool.', { max: 250 }),
  growAbovePercent: integer(50, 'The pool gets another account when it would be fuller than this.', { max: 100 }),
  sasLifetime: duration('7d', "How long a node's SAS lasts. It is renewed after a seventh of that.", 5000),
  concurrency: integer(16, 'Claims that are worked on at once, and likewise volumes.', { max: 256 }),
  sweepInterval: duration('1m', "How often to look over every disk, and to check the accounts' keys."),
  refreshInterval: duration('5m', 'How long lists of accounts, blobs and records are trusted.'),
  inUseInterval: duration('5s', 'How often to ask Azure about a disk that a node must first let go of.'),
  lateCreateWindow: duration('10m', 'A create that was given up on is swept again after this long.'),
  leaseDuration: leaderSettings.leaseDuration,
};

type Given = SettingsOf<typeof shape>;

function needed(given: Given, key: keyof Given & `azure${string}`, by: string): string {
  const value = given[key];
  if (typeof value === 'string') return value;
  throw badSetting(key, `${by} needs it`);
}

function credentialOf(given: Given): CredentialChoice | undefined {
  const kind = given.azureCredential;
  if (!kind) return undefined;
  if (kind === 'managed-identity') return { kind, clientId: given.azureClientId };
  const by = `--azure-credential ${kind}`;
  const client = { tenantId: needed(given, 'azureTenantId', by), clientId: needed(given, 'azureClientId', by) };
  return kind === 'client-secret'
    ? { kind, ...client, secret: needed(given, 'azureClientSecret', by) }
    : { kind, ...client, tokenFile: needed(given, 'azureTokenFile', by) };
}

/** The Resource Manager settings. Undefined when accounts come only from Secrets. */
function groupOf(given: Given): Record<'subscriptionId' | 'resourceGroup' | 'location', string> | undefined {
  if (!given.azureSubscriptionId && !given.azureResourceGroup) return undefined;
  const by = 'Resource Manager';
  needed(given, 'azureCredential', by);
  return {
    subscriptionId: needed(given, 'azureSubscriptionId', by),
    resourceGroup: needed(given, 'azureResourceGroup', by),
    location: needed(given, 'azureLocation', by),
  };
}

export const settings = defineSettings(shape).transform((given) => ({
  ...given,
  group: groupOf(given),
  credential: credentialOf(given),
}));

export type Settings = Parsed<typeof settings>;
