import type { StorageClass } from '@podtender/contracts';
import { ACCOUNT_NAME } from './address.ts';

export const DEFAULT_SKU = 'Standard_LRS';
const PREMIUM_SKU = 'Premium_LRS';
const SKUS = [...['LRS', 'ZRS', 'GRS', 'RAGRS', 'GZRS', 'RAGZRS'].map((each) => `Standard_${each}`), PREMIUM_SKU];
export const FILE_SYSTEMS = ['ext4', 'xfs'];

export function isPremium(sku: string | undefined): boolean {
  return sku === PREMIUM_SKU;
}

/** What a class asks for. With neither `kind` nor `secretName`, the provisioner's settings decide. */
export interface Parameters {
  kind?: 'Shared' | 'Dedicated' | undefined;
  sku?: string | undefined;
  location?: string | undefined;
  storageAccount?: string | undefined;
  secretName?: string | undefined;
  fsType: string;
}

/** A request that no retry can satisfy. The message names the cause and the remedy. */
export class Impossible extends Error {}

/** Maps each accepted key, in lower case, to the parameter's canonical name. */
const NAMES = new Map([
  ...['kind', 'skuName', 'location', 'storageAccount', 'secretName', 'fsType', 'cachingMode', 'zoned'].map(
    (name): [string, string] => [name.toLowerCase(), name],
  ),
  ['storageaccounttype', 'skuName'],
  ['csi.storage.k8s.io/fstype', 'fsType'],
]);

const NO_ZONES = 'a blob can be reached from every zone';
const UNSUPPORTED = new Map([
  ['resourcegroup', "accounts are in the provisioner's own resource group"],
  ['zone', NO_ZONES],
  ['zones', NO_ZONES],
]);

function byName(given: Record<string, string>): Map<string, string> {
  const values = new Map<string, string>();
  for (const [key, text] of Object.entries(given)) {
    const name = NAMES.get(key.trim().toLowerCase());
    const why = UNSUPPORTED.get(key.toLowerCase());
    if (why) throw new Impossible(`the parameter ${key} is not supported, since ${why}`);
    if (!name) {
      const known = [...new Set(NAMES.values())].join(', ');
      throw new Impossible(`there is no parameter ${JSON.stringify(key)}; there are ${known}`);
    }
    const value = text.trim();
    const earlier = values.get(name) ?? value;
    if (value && earlier.toLowerCase() !== value.toLowerCase()) {
      throw new Impossible(`${name} is given twice, as ${JSON.stringify(earlier)} and ${JSON.stringify(value)}`);
    }
    if (value) values.set(name, value);
  }
  return values;
}

/** Normalizes a region, since Azure treats `West Europe` and `westeurope` as the same. */
export function plainLocation(location: string): string {
  return location.toLowerCase().replace(/\s/g, '');
}

export const SECRET_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

/** Throws Impossible. */
export function readParameters(storageClass: Pick<StorageClass, 'parameters' | 'allowedTopologies'>): Parameters {
  if (storageClass.allowedTopologies?.length) {
    throw new Impossible(`allowedTopologies is not supported, since ${NO_ZONES}`);
  }
  const values = byName(storageClass.parameters ?? {});
  const read = <T>(name: string, expected: string, parse: (value: string) => T | undefined): T | undefined => {
    const value = values.get(name);
    const parsed = value === undefined ? undefined : parse(value);
    if (value === undefined || parsed !== undefined) return parsed;
    throw new Impossible(`${name} is ${JSON.stringify(value)}, but must be ${expected}`);
  };
  const choice = <const T extends string>(name: string, choices: T[]): T | undefined =>
    read(name, choices.join(' or '), (value) => choices.find((each) => each.toLowerCase() === value.toLowerCase()));
  const matching = (name: string, expected: string, pattern: RegExp): string | undefined =>
    read(name, expected, (value) => pattern.exec(value.toLowerCase())?.[0]);

  // Validated but ignored: these apply to disks attached to a VM, and existing classes may still set them.
  choice('cachingMode', ['None', 'ReadOnly', 'ReadWrite']);
  choice('zoned', ['false']);
  const common = { sku: choice('skuName', SKUS), fsType: choice('fsType', FILE_SYSTEMS) ?? 'ext4' };
  const kind = choice('kind', ['Shared', 'Dedicated']);
  const secretName = matching('secretName', 'the name of a Secret', SECRET_NAME);
  if (secretName) {
    const other = ['kind', 'storageAccount', 'location'].find((name) => values.has(name));
    if (other) throw new Impossible(`secretName already gives the account, so ${other} must be left out`);
    return { ...common, secretName };
  }
  if (kind === 'Shared') return { ...common, kind };
  const storageAccount = matching('storageAccount', '3 to 24 letters and digits', ACCOUNT_NAME);
  const location = read('location', 'a region', plainLocation);
  return { ...common, kind: storageAccount || location ? 'Dedicated' : kind, storageAccount, location };
}
