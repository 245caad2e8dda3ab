import { hash } from 'node:crypto';
import { BlobServiceClient, RestError, StorageSharedKeyCredential, type UserDelegationKey } from '@azure/storage-blob';
import { backoffMs, jitter, RetryLater, sleep, withDeadline, type Guard } from '@podtender/async';
import { CachedCall } from '@podtender/async/cached-call';
import {
  AzureFailure,
  codeOf,
  DISK_CONTAINER,
  diskUri,
  except,
  isPremium,
  retryAfterMsOf,
  statusOf,
  type DiskAddress,
  type Endpoint,
  type Metadata,
} from '@podtender/disks';
import type { TokenCredential } from './credentials.ts';
import { diskSas } from './sas.ts';

export interface BlobAccountOptions extends Endpoint {
  /** Returns the account's key or a token credential. `again` is true when Azure refused the one returned last. */
  access(again: boolean): Promise<string | TokenCredential>;
  timeoutMs: number;
}

export interface BlobFacts {
  uri: string;
  /** Includes the VHD footer. */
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

interface Call<T> {
  action: string;
  send: Send<T>;
  guard: Guard | undefined;
  /** The size of the transfer. A larger one gets a longer timeout. */
  bytes: number;
}

const HOUR_MS = 3_600_000;
/** Azure's limit is seven days, by its own clock. */
const MAX_DELEGATION_MS = 7 * 24 * HOUR_MS - HOUR_MS;
/** A SAS is backdated by this much, to allow for clock skew. */
const SKEW_MS = HOUR_MS / 4;
const BUSY = { tries: 8, firstMs: 20, maxMs: 1000 };
const TOKEN_REMEDY =
  "without its shared keys, the provisioner's identity needs the role Storage Blob Data Contributor on the account, and a way through its firewall";
const KEY_REMEDY = "check the key, that the account allows shared keys, and the account's firewall";

/**
 * One account's blob service. A write is retried only if Azure rejected it, so the caller sees an error for every write
 * that may still take effect.
 */
export class BlobAccount {
  #client: { access: string | TokenCredential; service: BlobServiceClient } | undefined;
  #pausedUntil = 0;
  readonly #delegation: CachedCall<UserDelegationKey>;
  readonly #checked = new CachedCall(() => this.#probe());
  readonly #info = new CachedCall(() =>
    this.read(`read the SKU of ${this.options.account}`, (service, limit) => service.getAccountInfo(limit)),
  );

  constructor(private readonly options: BlobAccountOptions) {
    this.#delegation = new CachedCall(() =>
      this.read(`get a user delegation key of ${options.account}`, (service, limit) =>
        service.getUserDelegationKey(new Date(Date.now() - SKEW_MS), new Date(Date.now() + MAX_DELEGATION_MS), limit),
      ),
    );
  }

  get endpoint(): string {
    return this.options.endpoint;
  }

  /** Without a guard (as when several callers share the result), only the timeout cancels the call. */
  read<T>(action: string, send: Send<T>, guard?: Guard, bytes = 0): Promise<T> {
    const call = { action, send, guard, bytes };
    // Azure closes idle connections without notice.
    return this.#persist(call).catch((error: unknown) => {
      if (codeOf(error) === 'ECONNRESET') return this.#persist(call);
      throw error;
    });
  }

  write<T>(action: string, send: Send<T>, guard: Guard, bytes = 0): Promise<T> {
    const guarded: Send<T> = (service, limit) => {
      guard.assertActive();
      return send(service, limit);
    };
    return this.#persist({ action, send: guarded, guard, bytes });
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

  /** Throws unless Azure accepted the credentials within the last `maxAgeMs`. This detects a rotated key. */
  check(maxAgeMs: number): Promise<void> {
    return this.#checked.get(maxAgeMs);
  }

  /** False if the identity may not read the account's SKU, in which case its disks get no tier. */
  async isPremium(): Promise<boolean> {
    const info = await except(this.#info.get(Infinity), 'AuthorizationPermissionMismatch');
    return isPremium(info?.skuName);
  }

  /** A fingerprint of the key that signs SAS tokens, to detect a rotation without revealing the key. */
  async signer(): Promise<string> {
    return signerOf(await this.options.access(false));
  }

  async sas(address: DiskAddress, lifetimeMs: number): Promise<Sas> {
    const access = await this.options.access(false);
    const key = typeof access === 'string' ? access : await this.#delegation.get(HOUR_MS);
    // An account's expiration policy refuses a SAS with no start, and counts its lifetime from there.
    const startsAt = Date.now() - Math.min(SKEW_MS, lifetimeMs / 10);
    const expiresAt = Math.min(
      startsAt + lifetimeMs,
      typeof key === 'string' ? Infinity : key.signedExpiresOn.getTime(),
    );
    return {
      token: diskSas(address, key, new Date(expiresAt), new Date(startsAt)),
      expiresAt,
      signer: signerOf(access),
    };
  }

  async #probe(): Promise<void> {
    const reading = this.read(`reach ${this.options.account}`, (service, limit) =>
      service.getContainerClient(DISK_CONTAINER).getProperties(limit),
    );
    await except(reading, 'ContainerNotFound');
  }

  /**
   * Retries a throttled call in place. A reconcile makes many calls, and would never finish if each throttled one
   * restarted it.
   */
  async #persist<T>(call: Call<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#call(call);
      } catch (error) {
        const busy = statusOf(error) === 503 || !(error instanceof AzureFailure);
        if (!(error instanceof RetryLater) || !busy || tries === BUSY.tries || error.retryAfterMs > BUSY.maxMs)
          throw error;
        await sleep(error.retryAfterMs + jitter(backoffMs(BUSY, tries)), call.guard?.signal);
      }
    }
  }

  async #call<T>(call: Call<T>, again = false): Promise<T> {
    const { action, send, guard, bytes } = call;
    const pauseMs = this.#pausedUntil - performance.now();
    if (pauseMs > 0)
      throw new RetryLater(`the storage account ${this.options.account} is throttling requests`, pauseMs);
    const access = await this.options.access(again);
    try {
      return await withDeadline(guard?.signal, this.options.timeoutMs * Math.max(1, bytes / 2 ** 19), (abortSignal) =>
        send(this.#serviceFor(access), { abortSignal }),
      );
    } catch (error) {
      const refused = statusOf(error) === 403;
      if (refused && !again) return this.#call(call, true);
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
