import { messageOf, type Guard } from '@podtender/async';
import { CachedCall, CachedCalls } from '@podtender/async/cached-call';
import type { BlobAccount, Disk, TokenCredential } from '@podtender/azure-disks';
import type { Volume } from '@podtender/contracts';
import {
  ACCOUNT_SECRET_ANNOTATION,
  CLOUDS,
  DISK_CONTAINER,
  parseDiskUri,
  parseEndpoint,
  readGivenAccount,
  type Endpoint,
  type GivenAccount,
} from '@podtender/disks';
import { pathOf, SECRETS } from '@podtender/kube';
import type { Manager } from '@podtender/runtime';
import { decodeText } from '@podtender/runtime/settings';
import * as z from 'zod';
import { openAzure, type Azure } from './azure.ts';
import type { Settings } from './config.ts';
import { installationId } from './installation.ts';
import { ManagedAccounts } from './managed-accounts.ts';
import type { AccountRef } from './record.ts';

const secretSchema = z.object({ data: z.record(z.string(), z.string()).default({}) });

const SECRET_MAX_AGE_MS = 5000;
/** An account that refuses every key must not use up Resource Manager's rate limit. */
const REFETCH_EVERY_MS = 30_000;

/** A blob, and the Secret that configures its account, if known. */
export interface BlobLocation {
  uri: string;
  secretName?: string | undefined;
}

export function blobLocationOf({ metadata, spec }: Volume): BlobLocation {
  return { uri: spec.csi?.volumeHandle ?? '', secretName: metadata.annotations?.[ACCOUNT_SECRET_ANNOTATION] };
}

/** Opens storage accounts. Endpoints come only from a Secret or Resource Manager, so no other host gets a key. */
export class Accounts {
  readonly installation: CachedCall<string>;
  readonly azure: CachedCall<Azure>;
  readonly managed: ManagedAccounts;
  readonly #secrets = new CachedCalls((name) => this.#readSecret(name));
  readonly #refetches = new CachedCalls((account) => this.#managedAccess(account, true));
  readonly #opened = new Map<string, BlobAccount>();

  constructor(private readonly manager: Manager<Settings>) {
    const { kube, settings, metrics } = manager;
    const calls = metrics.counter('resource_manager_calls_total', 'Calls to Azure Resource Manager.', [
      'kind',
      'status',
    ]);
    this.installation = installationId(kube, settings.ownNamespace);
    this.azure = new CachedCall(() => openAzure(settings, (kind, status) => calls.inc({ kind, status })));
    this.managed = new ManagedAccounts(settings, this.azure, this.installation);
  }

  async given(secretName: string): Promise<AccountRef> {
    return { account: (await this.#secrets.get(secretName, SECRET_MAX_AGE_MS)).account, secretName };
  }

  /** Finds a blob's account. If no Secret is named, tries the default Secret, and then Resource Manager. */
  async resolve({ uri, secretName }: BlobLocation): Promise<AccountRef> {
    const { account } = parseDiskUri(uri);
    const { azureSecret, group } = this.manager.settings;
    if (secretName || !azureSecret) return { account, secretName };
    const usual = await this.given(azureSecret).catch((error: unknown) => {
      if (!group) throw error;
    });
    return usual?.account === account ? usual : { account };
  }

  async open(ref: AccountRef): Promise<BlobAccount> {
    const { endpoint, account } = await this.#endpointOf(ref);
    const { sdk } = await this.azure.get();
    const key = `${ref.secretName ?? ''} ${endpoint}`;
    const opened =
      this.#opened.get(key) ??
      new sdk.BlobAccount({
        endpoint,
        account,
        access: (again) => this.#access(ref, again),
        timeoutMs: this.manager.settings.azureTimeout,
      });
    this.#opened.set(key, opened);
    return opened;
  }

  async newDisk(ref: AccountRef, volume: string, guard: Guard): Promise<Disk> {
    const blobs = await this.open(ref);
    const { sdk } = await this.azure.get();
    return new sdk.Disk(
      blobs,
      {
        endpoint: blobs.endpoint,
        account: ref.account,
        container: DISK_CONTAINER,
        blob: `${volume}.vhd`,
      },
      guard,
    );
  }

  async disk(location: BlobLocation, guard: Guard): Promise<Disk> {
    const address = parseDiskUri(location.uri);
    const blobs = await this.open(await this.resolve(location));
    if (blobs.endpoint !== address.endpoint)
      throw new Error(`the account ${address.account} is at ${blobs.endpoint}, not at ${address.endpoint}`);
    return new (await this.azure.get()).sdk.Disk(blobs, address, guard);
  }

  async #endpointOf({ account, secretName }: AccountRef): Promise<Endpoint> {
    if (secretName) return this.#givenAs(account, secretName, SECRET_MAX_AGE_MS);
    const { endpoint, holdsPageBlobs } = await this.managed.facts(account);
    if (endpoint && holdsPageBlobs) return parseEndpoint(endpoint);
    throw new Error(
      `the storage account ${account} cannot hold page blobs; use a general-purpose one with no hierarchical namespace`,
    );
  }

  async #givenAs(account: string, secretName: string, maxAgeMs: number): Promise<GivenAccount> {
    const given = await this.#secrets.get(secretName, maxAgeMs);
    if (given.account === account) return given;
    throw new Error(`the Secret ${secretName} gives the account ${given.account}, but the disk is in ${account}`);
  }

  async #access({ account, secretName }: AccountRef, again: boolean): Promise<string | TokenCredential> {
    if (!secretName)
      return again ? this.#refetches.get(account, REFETCH_EVERY_MS) : this.#managedAccess(account, false);
    return (await this.#givenAs(account, secretName, again ? 0 : SECRET_MAX_AGE_MS)).key ?? this.#token(account);
  }

  async #managedAccess(account: string, again: boolean): Promise<string | TokenCredential> {
    const { sharedKeys } = await this.managed.facts(account, again);
    return sharedKeys ? this.managed.key(account, again) : this.#token(account);
  }

  async #token(account: string): Promise<TokenCredential> {
    const { credential } = await this.azure.get();
    if (credential) return credential;
    throw new Error(`there is no key for the account ${account}; add it to the Secret, or set --azure-credential`);
  }

  async #readSecret(name: string): Promise<GivenAccount> {
    const { kube, settings } = this.manager;
    const secret = await kube.get(pathOf(SECRETS, settings.ownNamespace, name), secretSchema);
    try {
      if (!secret) throw new Error('it does not exist');
      const entries = Object.entries(secret.data).map(([key, value]): [string, string] => [
        key,
        decodeText(Buffer.from(value, 'base64')),
      ]);
      return readGivenAccount(Object.fromEntries(entries), CLOUDS[settings.azureCloud].endpointSuffix);
    } catch (error) {
      throw new Error(`the Secret ${settings.ownNamespace}/${name} gives no account: ${messageOf(error)}`, {
        cause: error,
      });
    }
  }
}
