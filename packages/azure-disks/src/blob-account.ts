import { hash } from 'node:crypto';
import { BlobServiceClient, RestError, StorageSharedKeyCredential, type UserDelegationKey } from '@azure/storage-blob';
import { RetryLater, withDeadline, type Guard } from '@podtender/async';
import { CachedCall } from '@podtender/async/cached-call';
import {
  AzureFailure,
  codeOf,
  DISK_CONTAINER,
  diskUri,
  except,
  retryAfterMsOf,
  statusOf,
  type DiskAddress,
  type Endpoint,
  type Metadata,
} from '@podtender/disks';
import type { TokenCredential } from './credentials.ts';
import { diskSas } from './sas.ts';

export interface BlobAccountOptions extends Endpoint {
  /** The account's key, or a source of tokens. `again` says that Azure has refused the last answer. */
  access(again: boolean): Promise<string | TokenCredential>;
  timeoutMs: number;
}

export interface BlobFacts {
  uri: string;
  /** With the footer. */
  blobBytes: number;
  leased: boolean;
  metadata: Metadata;
}

export interface Sas {
  token: string;
  expiresAt: number;
  signer: string;
}

export type Send<T> = (service: BlobServiceClient, limit: { abortSignal: AbortSignal }) => Promise<T>;

const HOUR_MS = 3_600_000;
/** Azure's limit is seven days, by its own clock. */
const MAX_DELEGATION_MS = 7 * 24 * HOUR_MS - HOUR_MS;
const TOKEN_REMEDY =
  "without its shared keys, the provisioner's identity needs the role Storage Blob Data Contributor on the account, and a way through its firewall";
const KEY_REMEDY = "check the key, that the account allows shared keys, and the account's firewall";

/** One account's blob service. No call is retried by the SDK, so its caller knows of every write that may yet land. */
export class BlobAccount {
  #client: { access: string | TokenCredential; service: BlobServiceClient } | undefined;
  #pausedUntil = 0;
  readonly #delegation: CachedCall<UserDelegationKey>;
  readonly #checked = new CachedCall(() => this.#probe());

  constructor(private readonly options: BlobAccountOptions) {
    this.#delegation = new CachedCall(() =>
      this.read(`get a user delegation key of ${options.account}`, (service, limit) =>
        service.getUserDelegationKey(
          new Date(Date.now() - HOUR_MS / 4),
          new Date(Date.now() + MAX_DELEGATION_MS),
          limit,
        ),
      ),
    );
  }

  get endpoint(): string {
    return this.options.endpoint;
  }

  /** Without a guard, as for an answer that several callers share, only the timeout ends the call. */
  read<T>(action: string, send: Send<T>, guard?: Guard): Promise<T> {
    // Azure closes idle connections without a word.
    return this.#call(action, send, guard).catch((error: unknown) => {
      if (codeOf(error) === 'ECONNRESET') return this.#call(action, send, guard);
      throw error;
    });
  }

  write<T>(action: string, send: Send<T>, guard: Guard): Promise<T> {
    const guarded: Send<T> = (service, limit) => {
      guard.assertActive();
      return send(service, limit);
    };
    return this.#call(action, guarded, guard);
  }

  /** Every blob of a container, which need not exist. */
  async list(container: string = DISK_CONTAINER): Promise<BlobFacts[]> {
    const { endpoint, account } = this.options;
    const blobs: BlobFacts[] = [];
    let continuationToken: string | undefined;
    do {
      const reading = this.read(`list the blobs of ${account}`, async (service, limit) => {
        const listing = service.getContainerClient(container).listBlobsFlat({ ...limit, includeMetadata: true });
        const next = await listing.byPage({ continuationToken }).next();
        return next.done ? undefined : next.value;
      });
      const page = await except(reading, 'ContainerNotFound');
      for (const { name, properties, metadata = {} } of page?.segment.blobItems ?? []) {
        const uri = diskUri({ endpoint, container, blob: name });
        blobs.push({
          uri,
          blobBytes: properties.contentLength ?? 0,
          leased: properties.leaseStatus === 'locked',
          metadata,
        });
      }
      continuationToken = page?.continuationToken;
    } while (continuationToken);
    return blobs;
  }

  /** Throws unless the account has taken its credentials within `maxAgeMs`. A key that was replaced is noticed here. */
  check(maxAgeMs: number): Promise<void> {
    return this.#checked.get(maxAgeMs);
  }

  /** Changes when the key does, and tells nothing of it. */
  async signer(): Promise<string> {
    return signerOf(await this.options.access(false));
  }

  async sas(address: DiskAddress, lifetimeMs: number): Promise<Sas> {
    const access = await this.options.access(false);
    const key = typeof access === 'string' ? access : await this.#delegation.get(HOUR_MS);
    const expiresAt = Math.min(
      Date.now() + lifetimeMs,
      typeof key === 'string' ? Infinity : key.signedExpiresOn.getTime(),
    );
    return { token: diskSas(address, key, new Date(expiresAt)), expiresAt, signer: signerOf(access) };
  }

  async #probe(): Promise<void> {
    const reading = this.read(`reach ${this.options.account}`, (service, limit) =>
      service.getContainerClient(DISK_CONTAINER).getProperties(limit),
    );
    await except(reading, 'ContainerNotFound');
  }

  async #call<T>(action: string, send: Send<T>, guard: Guard | undefined, again = false): Promise<T> {
    const pauseMs = this.#pausedUntil - performance.now();
    if (pauseMs > 0) throw new RetryLater(`the storage account ${this.options.account} has asked for a pause`, pauseMs);
    const access = await this.options.access(again);
    try {
      return await withDeadline(guard?.signal, this.options.timeoutMs, (abortSignal) =>
        send(this.#serviceFor(access), { abortSignal }),
      );
    } catch (error) {
      const refused = statusOf(error) === 403;
      if (refused && !again) return this.#call(action, send, guard, true);
      const retryAfterMs = retryAfterMsOf(
        error instanceof RestError ? error.response?.headers.get('retry-after') : undefined,
      );
      this.#pausedUntil = Math.max(this.#pausedUntil, performance.now() + retryAfterMs);
      const remedy = typeof access === 'string' ? KEY_REMEDY : TOKEN_REMEDY;
      throw new AzureFailure(action, error, { remedy: refused ? remedy : '', retryAfterMs });
    }
  }

  #serviceFor(access: string | TokenCredential): BlobServiceClient {
    if (this.#client?.access === access) return this.#client.service;
    const { endpoint, account } = this.options;
    const credential = typeof access === 'string' ? new StorageSharedKeyCredential(account, access) : access;
    this.#client = { access, service: new BlobServiceClient(endpoint, credential, { retryOptions: { maxTries: 1 } }) };
    return this.#client.service;
  }
}

function signerOf(access: string | TokenCredential): string {
  return typeof access === 'string' ? hash('sha256', access).slice(0, 12) : 'user-delegation';
}
