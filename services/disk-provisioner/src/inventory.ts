// Compares the blobs in the storage accounts with the volumes in Kubernetes. It only reads.
import { messageOf } from '@podtender/async';
import type { BlobFacts } from '@podtender/azure-disks';
import { DISK_DRIVER, type DiskAccount, type DiskFinding, type Volume } from '@podtender/contracts';
import {
  bytesOf,
  claimKeyOf,
  DISK_CONTAINER,
  FOOTER_BYTES,
  GIB,
  isOwnVolume,
  judgeVolume,
  METADATA,
  ownerOf,
  readParameters,
  volumeNameOf,
} from '@podtender/disks';
import { blobLocationOf, type BlobLocation } from './accounts.ts';
import type { SharedContext } from './context.ts';
import { kindOf } from './managed-accounts.ts';
import type { AccountRef, DiskRecord } from './record.ts';
import { DiskRecordStore } from './record-store.ts';

/** Caches the account list: any bus client can trigger a listing, and Resource Manager limits their rate. */
const ACCOUNTS_MAX_AGE_MS = 30_000;

export interface Findings<T> {
  items: T[];
  /** What could not be read. */
  problems: string[];
}

interface AccountContents {
  ref: AccountRef;
  /** The blobs that this installation created, or that its volumes refer to. */
  blobs: BlobFacts[];
  problem?: string;
}

export class Inventory {
  readonly #problems = new Set<string>();
  readonly #records: DiskRecordStore;

  constructor(private readonly context: SharedContext) {
    this.#records = new DiskRecordStore(context.objects, context.settings.ownNamespace, context.log);
  }

  async accounts(): Promise<Findings<DiskAccount>> {
    const { accounts, settings } = this.context;
    const accountContents = await this.#accountContents(await this.#volumes());
    const items = accountContents.map(
      async ({ ref: { account, secretName }, blobs, problem }): Promise<DiskAccount> => {
        const own = accounts.managed.own().find(({ name }) => name === account);
        const facts = own ?? (secretName ? undefined : await accounts.managed.facts(account).catch(() => undefined));
        const kind = own ? kindOf(own).kind : secretName ? 'Secret' : 'Dedicated';
        return {
          account,
          kind,
          sku: facts?.sku ?? null,
          location: facts?.location ?? null,
          disks: problem ? null : blobs.length,
          maxDisks: kind === 'Shared' ? settings.disksPerAccount : null,
          sizeGiB: problem ? null : blobs.reduce((sum, blob) => sum + sizeGiBOf(blob), 0),
          problem,
        };
      },
    );
    return { items: await Promise.all(items), problems: [...this.#problems] };
  }

  /** Finds orphaned and missing blobs. The lists are taken at different times, so each finding is rechecked. */
  async audit(): Promise<Findings<DiskFinding>> {
    const volumes = await this.#volumes();
    const accountContents = await this.#accountContents(volumes);
    const named = new Set(volumes.map((volume) => blobLocationOf(volume).uri));
    const present = new Set(accountContents.flatMap(({ blobs }) => blobs.map(({ uri }) => uri)));
    const items: (DiskFinding | undefined)[] = [];
    for (const { ref, blobs } of accountContents) {
      for (const blob of blobs) if (!named.has(blob.uri)) items.push(await this.#noting(() => this.#orphan(blob, ref)));
    }
    const unread = accountContents.flatMap(({ ref, problem }) => (problem ? ref.account : []));
    for (const volume of this.#own(volumes)) {
      if (!present.has(blobLocationOf(volume).uri)) items.push(await this.#noting(() => this.#missing(volume, unread)));
    }
    return { items: items.filter((item) => item !== undefined), problems: [...this.#problems] };
  }

  async #orphan(blob: BlobFacts, { secretName }: AccountRef): Promise<DiskFinding | undefined> {
    const { uri, metadata } = blob;
    const name = volumeNameOf(ownerOf(metadata).claimUid);
    const record = (await this.#records.read(name))?.record;
    if (record?.state === 'pending' && record.uri === uri) return undefined;
    const volume = await this.context.objects.volume(name);
    if ((volume && blobLocationOf(volume).uri === uri) || !(await this.#exists({ uri, secretName }))) return undefined;
    return { problem: 'orphan', uri, volume: null, claim: metadata[METADATA.claim] ?? null, sizeGiB: sizeGiBOf(blob) };
  }

  async #missing(listed: Volume, unread: string[]): Promise<DiskFinding | undefined> {
    const location = blobLocationOf(listed);
    if (unread.includes((await this.context.accounts.resolve(location)).account) || (await this.#exists(location)))
      return undefined;
    const volume = await this.context.objects.volume(listed.metadata.name);
    if (!volume || judgeVolume(volume) === 'reclaim') return undefined;
    const sizeGiB = bytesOf(volume.spec.capacity?.storage) / GIB;
    return {
      problem: 'missing',
      uri: location.uri,
      volume: volume.metadata.name,
      claim: claimKeyOf(volume),
      sizeGiB,
    };
  }

  async #exists(location: BlobLocation): Promise<boolean> {
    return (await (await this.context.openDisk(location)).find()) !== undefined;
  }

  #volumes(): Promise<Volume[]> {
    return this.context.objects.volumes(({ spec }) => spec.csi?.driver === DISK_DRIVER);
  }

  #own(volumes: Volume[]): Volume[] {
    return volumes.filter((volume) => isOwnVolume(volume, this.context.settings.ownNamespace));
  }

  async #accountContents(volumes: Volume[]): Promise<AccountContents[]> {
    const { accounts } = this.context;
    await this.#records.load();
    const own = this.#own(volumes).map(blobLocationOf);
    const named = new Set(own.map(({ uri }) => uri));
    const accountContents = (await this.#refs(own, this.#records.all())).map(async (ref): Promise<AccountContents> => {
      try {
        const installation = await accounts.installation.get();
        const blobs = await (await accounts.open(ref)).list(DISK_CONTAINER);
        return {
          ref,
          blobs: blobs.filter(({ uri, metadata }) => named.has(uri) || ownerOf(metadata).installation === installation),
        };
      } catch (error) {
        this.#problems.add(messageOf(error));
        return { ref, blobs: [], problem: messageOf(error) };
      }
    });
    return Promise.all(accountContents);
  }

  /** Every account that may hold a disk: those with our tag, and those that a setting, class, record or volume names. */
  async #refs(volumes: BlobLocation[], records: DiskRecord[]): Promise<AccountRef[]> {
    const { accounts, settings } = this.context;
    const refs: (AccountRef | undefined)[] = await this.#refsOfClasses();
    const { azureSecret } = settings;
    if (azureSecret) refs.push(await this.#noting(() => accounts.given(azureSecret)));
    for (const { uri, secretName } of [...records, ...volumes])
      if (uri) refs.push(await this.#noting(() => accounts.resolve({ uri, secretName })));
    if (settings.group) await this.#noting(() => accounts.managed.refresh(ACCOUNTS_MAX_AGE_MS));
    refs.push(...accounts.managed.own().flatMap(({ name, ready }) => (ready ? { account: name } : [])));
    return [...new Map(refs.flatMap((ref) => (ref ? [[ref.account, ref]] : []))).values()];
  }

  /** Skips a class whose account cannot be found: it may be another installation's, and its claims report the error. */
  async #refsOfClasses(): Promise<(AccountRef | undefined)[]> {
    const { accounts, objects } = this.context;
    const classes = (await objects.storageClasses()).filter(({ provisioner }) => provisioner === DISK_DRIVER);
    const refs = await Promise.allSettled(
      classes.map(async (storageClass) => {
        const { secretName, storageAccount } = readParameters(storageClass);
        if (secretName) return accounts.given(secretName);
        return storageAccount ? { account: (await accounts.managed.facts(storageAccount)).name } : undefined;
      }),
    );
    return refs.map((ref) => (ref.status === 'fulfilled' ? ref.value : undefined));
  }

  async #noting<T>(read: () => Promise<T>): Promise<T | undefined> {
    try {
      return await read();
    } catch (error) {
      return void this.#problems.add(messageOf(error));
    }
  }
}

function sizeGiBOf({ blobBytes }: BlobFacts): number {
  return (blobBytes - FOOTER_BYTES) / GIB;
}
