// The storage accounts of the fake Resource Manager. Their blobs are in Azurite.
import * as z from 'zod';
import type { Azurite } from './azurite.ts';
import type { Answer } from './sign-in.ts';

const requestSchema = z.object({
  sku: z.object({ name: z.string() }).default({ name: 'Standard_LRS' }),
  kind: z.string().default('StorageV2'),
  location: z.string(),
  tags: z.record(z.string(), z.string()).default({}),
  properties: z.record(z.string(), z.unknown()).default({}),
});
export type AccountRequest = z.input<typeof requestSchema>;
type Account = z.output<typeof requestSchema> & { readyAt: number };

export interface AccountOptions {
  creationMs: number;
  /** The Retry-After that is sent while an account is being created. */
  retryAfterSeconds: number;
  pageSize: number;
  /** The port in the accounts' blob endpoints, if it is not Azurite's own. */
  blobPort?: number;
  /** Whether another Azure customer has this account name. */
  isTaken(name: string): boolean;
}

const MAX_ACCOUNTS = 250;

export function refusal(status: number, code: string, message: string, retryAfterSeconds?: number): Answer {
  return {
    status,
    body: { error: { code, message } },
    headers: retryAfterSeconds ? { 'retry-after': String(retryAfterSeconds) } : {},
  };
}

export class StorageAccounts {
  readonly all: Map<string, Account> = new Map();

  constructor(
    private readonly azurite: Azurite,
    private readonly options: AccountOptions,
  ) {}

  async add(name: string, request: AccountRequest, creationMs = 0): Promise<void> {
    this.all.set(name, { ...requestSchema.parse(request), readyAt: Infinity });
    await this.azurite.addAccount(name);
    this.all.set(name, { ...requestSchema.parse(request), readyAt: Date.now() + creationMs });
  }

  list(url: URL): Answer {
    const from = Number(url.searchParams.get('skip'));
    const to = from + this.options.pageSize;
    const next = new URL(url);
    next.searchParams.set('skip', String(to));
    const value = [...this.all].slice(from, to).map(([name, account]) => this.#describe(name, account));
    return { status: 200, body: { value, nextLink: to < this.all.size ? next.href : undefined } };
  }

  get(name: string): Answer {
    const account = this.all.get(name);
    if (account) return { status: 200, body: this.#describe(name, account) };
    return refusal(404, 'ResourceNotFound', `The Resource 'Microsoft.Storage/storageAccounts/${name}' was not found.`);
  }

  async put(name: string, url: URL, body: string): Promise<Answer> {
    const request = requestSchema.safeParse(JSON.parse(body)).data;
    if (!request) return refusal(400, 'InvalidRequestContent', 'The request content was invalid.');
    if (!/^[a-z0-9]{3,24}$/.test(name))
      return refusal(400, 'StorageAccountNameNotValid', `${name} is not a valid name.`);
    if (this.options.isTaken(name))
      return refusal(409, 'StorageAccountAlreadyTaken', `The name ${name} is already taken.`);
    if (this.#isCreating(name)) return refusal(409, 'StorageAccountBeingCreated', 'The account is being created.');
    const exists = this.all.has(name);
    if (!exists && this.all.size >= MAX_ACCOUNTS)
      return refusal(409, 'StorageAccountCountLimitExceeded', 'The subscription has too many storage accounts.');
    await this.add(name, request, exists ? 0 : this.options.creationMs);
    return exists ? this.get(name) : this.#accepted(`${url.origin}${url.pathname}/operation${url.search}`);
  }

  operation(name: string, url: URL): Answer {
    return this.#isCreating(name) ? this.#accepted(url.href) : this.get(name);
  }

  keys(name: string): Answer {
    if (!this.all.has(name)) return this.get(name);
    if (this.#isCreating(name))
      return refusal(409, 'StorageAccountIsNotProvisioned', 'The account is not provisioned.');
    const keys = this.azurite
      .keysOf(name)
      .map((value, index) => ({ keyName: `key${index + 1}`, value, permissions: 'FULL' }));
    // Azure promises no order.
    return { status: 200, body: { keys: keys.reverse() } };
  }

  #accepted(location: string): Answer {
    return { status: 202, headers: { location, 'retry-after': String(this.options.retryAfterSeconds) } };
  }

  #isCreating(name: string): boolean {
    return Date.now() < (this.all.get(name)?.readyAt ?? 0);
  }

  #describe(name: string, { sku, kind, location, tags, properties }: Account): object {
    const state = this.#isCreating(name)
      ? { provisioningState: 'Creating' }
      : {
          provisioningState: 'Succeeded',
          primaryEndpoints: { blob: `${this.azurite.endpoint({ account: name, port: this.options.blobPort })}/` },
        };
    return { name, sku, kind, location, tags, properties: { ...properties, ...state } };
  }
}
