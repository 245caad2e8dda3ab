// The SDK's operations are imported one by one: its whole client is several times the size.
import type { StorageAccount } from '@azure/arm-storage';
import { createStorageManagement, type StorageManagementContext } from '@azure/arm-storage/api';
import { create, getProperties, listByResourceGroup, listKeys } from '@azure/arm-storage/api/storageAccounts';
import { withDeadline, type Guard } from '@podtender/async';
import {
  AzureFailure,
  Budget,
  except,
  HeldBack,
  plainLocation,
  retryAfterMsOf,
  statusOf,
  type CallKind,
} from '@podtender/disks';
import * as z from 'zod';
import type { TokenCredential } from './credentials.ts';

export interface ResourceManagerOptions {
  url: string;
  subscriptionId: string;
  resourceGroup: string;
  credential: TokenCredential;
  ca: string | undefined;
  timeoutMs: number;
  onAnswer(kind: CallKind, status: number): void;
}

export interface AccountFacts {
  name: string;
  sku: string;
  location: string;
  tags: Record<string, string>;
  ready: boolean;
  /** Undefined while it is being created. */
  endpoint: string | undefined;
  sharedKeys: boolean;
  holdsPageBlobs: boolean;
}

export type NewAccount = Pick<AccountFacts, 'name' | 'sku' | 'location' | 'tags' | 'sharedKeys'>;

export interface Creation {
  /** How long Azure asks callers to wait between polls. */
  pollMs: number;
  /** Throws if the creation has failed. */
  isDone(signal: AbortSignal): Promise<boolean>;
}

const DEFAULT_PAUSE_MS = 30_000;

const refusalSchema = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

function factsOf(account: StorageAccount): AccountFacts {
  return {
    name: account.name ?? '',
    sku: account.sku?.name ?? '',
    location: plainLocation(account.location),
    tags: Object.fromEntries(Object.entries(account.tags ?? {}).map(([key, value]) => [key.toLowerCase(), value])),
    ready: account.provisioningState === 'Succeeded',
    endpoint: account.primaryEndpoints?.blob,
    sharedKeys: account.allowSharedKeyAccess !== false,
    holdsPageBlobs: !account.isHnsEnabled && (account.kind === 'StorageV2' || account.kind === 'Storage'),
  };
}

function refusalOf(statusCode: number, body: string | null | undefined): Error {
  try {
    const { code, message } = refusalSchema.parse(JSON.parse(body ?? '')).error;
    return Object.assign(new Error(message), { statusCode, code });
  } catch {
    return Object.assign(new Error(), { statusCode });
  }
}

function kindOf({ method, url }: { method: string; url: string }): CallKind {
  if (method === 'PUT') return 'write';
  return /\/storageAccounts$/i.test(new URL(url).pathname) ? 'list' : 'read';
}

/** The storage accounts of one resource group. It never retries, and never changes or deletes an account. */
export class ResourceManager {
  readonly #client: StorageManagementContext;
  readonly #group: string;

  constructor(private readonly options: ResourceManagerOptions) {
    const { url, credential, subscriptionId, ca } = options;
    const budget = new Budget();
    this.#group = options.resourceGroup;
    this.#client = createStorageManagement(credential, subscriptionId, {
      endpoint: url,
      credentials: { scopes: [`${url}/.default`] },
      retryOptions: { maxRetries: 0 },
      ...(ca && { tlsOptions: { ca } }),
    });
    this.#client.pipeline.addPolicy({
      name: 'budget',
      async sendRequest(request, next) {
        budget.spend(kindOf(request), performance.now());
        // The timeout is set here because the SDK does not pass the abort signal on to a list's later pages.
        const response = await withDeadline(request.abortSignal, options.timeoutMs, (abortSignal) =>
          next(Object.assign(request, { abortSignal })),
        );
        const { status, headers } = response;
        const asked = retryAfterMsOf(headers.get('retry-after'));
        if (status >= 400) budget.pause(asked || (status === 429 ? DEFAULT_PAUSE_MS : 0), performance.now());
        options.onAnswer(kindOf(request), status);
        // Throw our own error, because for a list call the SDK would drop Azure's explanation.
        if (status > 401) throw refusalOf(status, response.bodyAsText);
        return response;
      },
    });
  }

  list(): Promise<AccountFacts[]> {
    return this.#call(`list the storage accounts of ${this.#group}`, async () => {
      const accounts = [];
      for await (const account of listByResourceGroup(this.#client, this.#group)) accounts.push(factsOf(account));
      return accounts;
    });
  }

  /** Undefined only when Azure says that there is no such account. */
  get(name: string, abortSignal?: AbortSignal): Promise<AccountFacts | undefined> {
    const read = this.#call(`read the storage account ${name}`, () =>
      getProperties(this.#client, this.#group, name, { abortSignal }),
    );
    return except(read.then(factsOf), 'ResourceNotFound', 'StorageAccountNotFound');
  }

  async key(name: string, keyName: string): Promise<string> {
    const { keys } = await this.#call(`get the keys of ${name}`, () => listKeys(this.#client, this.#group, name));
    const key = keys?.find((each) => each.keyName === keyName)?.value;
    if (key) return key;
    throw new Error(`the storage account ${name} has no ${keyName}`);
  }

  create({ name, sku, location, tags, sharedKeys }: NewAccount, guard: Guard): Promise<Creation> {
    guard.assertActive();
    const action = `create the storage account ${name}`;
    const account = {
      kind: 'StorageV2',
      sku: { name: sku },
      location,
      tags,
      enableHttpsTrafficOnly: true,
      minimumTlsVersion: 'TLS1_2',
      allowBlobPublicAccess: false,
      allowCrossTenantReplication: false,
      allowSharedKeyAccess: sharedKeys,
    };
    return this.#call(action, async () => {
      let pollMs = 0;
      const poller = create(this.#client, this.#group, name, account, {
        abortSignal: guard.signal,
        onResponse: ({ headers }) => (pollMs = retryAfterMsOf(headers.get('retry-after'))),
      });
      await poller.submitted();
      return {
        pollMs,
        isDone: (abortSignal) => this.#call(action, () => poller.poll({ abortSignal }).then(() => poller.isDone)),
      };
    });
  }

  async #call<T>(action: string, send: () => Promise<T>): Promise<T> {
    try {
      return await send();
    } catch (error) {
      if (error instanceof HeldBack) throw error;
      const role = `give the provisioner's identity the role Storage Account Contributor on ${this.options.resourceGroup}`;
      throw new AzureFailure(action, error, { remedy: statusOf(error) === 403 ? role : '' });
    }
  }
}
