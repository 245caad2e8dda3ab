import { CachedCalls } from '@podtender/async/cached-call';
import { DEFAULT_SKU, ownerOf, place, type Occupancy, type Order, type Parameters } from '@podtender/disks';
import type { Accounts } from './accounts.ts';
import type { Settings } from './config.ts';
import { kindOf, newAccountName } from './managed-accounts.ts';
import { sameKind, type DiskRecord, type ManagedAccount } from './record.ts';
import type { DiskRecordStore } from './record-store.ts';

export type Place = Pick<DiskRecord, 'account' | 'secretName' | 'managed'>;

/** The size of each of this installation's blobs in an account, by its claim's uid. */
type Contents = Map<string, number>;

/** Chooses the storage account for each new disk. */
export class Pool {
  readonly #contents = new CachedCalls((account) => this.#list(account));

  constructor(
    private readonly settings: Settings,
    private readonly accounts: Accounts,
    private readonly records: DiskRecordStore,
  ) {}

  /** The kind of account for podtender to provide. Undefined if a Secret or `storageAccount` names the account. */
  managedFor({
    kind,
    secretName,
    storageAccount,
    sku = DEFAULT_SKU,
    location,
  }: Parameters): ManagedAccount | undefined {
    if (secretName || storageAccount || (!kind && this.settings.azureSecret)) return undefined;
    return { kind: kind ?? 'Shared', sku, location: location ?? this.settings.group?.location ?? '' };
  }

  /** Chooses an account. `reserve` is called synchronously with the choice, so that the next choice sees it. */
  async choose<T>({ parameters, sizeBytes }: Order, reserve: (place: Place) => Promise<T>): Promise<T> {
    const managed = this.managedFor(parameters);
    if (!managed) return reserve(await this.#named(parameters));
    await this.accounts.managed.refresh();
    if (managed.kind === 'Dedicated')
      return reserve({ managed, account: this.#matching(managed)[0] ?? newAccountName(managed) });
    const ready = this.#matching(managed).filter((account) => this.accounts.managed.isReady(account));
    const listed = await Promise.allSettled(
      ready.map((account) => this.#contents.get(account, this.settings.refreshInterval)),
    );
    const contents = new Map(ready.map((account, index) => [account, listed[index]]));
    return reserve({ managed, account: this.#share(managed, sizeBytes, contents) });
  }

  /** Drops the account's cached contents, after a blob was deleted or lost its record. */
  recount(account: string): void {
    this.#contents.forget(account);
  }

  async #named({ secretName, storageAccount, sku }: Parameters): Promise<Place> {
    if (!storageAccount) return this.accounts.given(secretName ?? this.settings.azureSecret ?? '');
    const facts = await this.accounts.managed.facts(storageAccount);
    if (!sku || sku === facts.sku) return { account: storageAccount };
    throw new Error(`the storage account ${storageAccount} is ${facts.sku}, but the class asks for ${sku}`);
  }

  /** The managed accounts that exist, and those that a pending record is waiting for. */
  #known(): Map<string, ManagedAccount> {
    const known = new Map<string, ManagedAccount>();
    for (const { account, managed, uri } of this.records.pending()) if (managed && !uri) known.set(account, managed);
    for (const facts of this.accounts.managed.own()) known.set(facts.name, kindOf(facts));
    return known;
  }

  #matching(managed: ManagedAccount): string[] {
    return [...this.#known()].flatMap(([account, kind]) => (sameKind(kind, managed) ? account : [])).sort();
  }

  #share(
    managed: ManagedAccount,
    sizeBytes: number,
    listed: Map<string, PromiseSettledResult<Contents> | undefined>,
  ): string {
    const contents = new Map<string, Contents>();
    const failures: unknown[] = [];
    for (const account of this.#matching(managed)) {
      const listing = listed.get(account);
      if (listing?.status === 'rejected') failures.push(listing.reason);
      else contents.set(account, new Map(listing?.value));
    }
    for (const { state, account, claim, sizeBytes: bytes } of this.records.all()) {
      if (claim && state !== 'cancelled') contents.get(account)?.set(claim.uid, bytes);
    }
    const matching = [...contents].map(([account, sizes]): Occupancy => ({
      account,
      disks: sizes.size,
      bytes: [...sizes.values()].reduce((sum, bytes) => sum + bytes, 0),
    }));
    const { disksPerAccount, maxAccounts } = this.settings;
    // An account that cannot be read is skipped, but is no reason to create another.
    const accounts =
      failures.length > 0 ? maxAccounts : [...this.#known().values()].filter(({ kind }) => kind === 'Shared').length;
    const placement = place({ matching, accounts }, { sku: managed.sku, sizeBytes }, this.settings);
    if (placement === 'new') return newAccountName(managed);
    if (placement !== 'full') return placement.account;
    if (failures.length > 0) throw failures[0];
    throw new Error(
      `the shared pool is full: it has its ${maxAccounts} accounts, and none of ${managed.sku} has room within ${disksPerAccount} disks; delete a disk, or raise --max-accounts or --disks-per-account`,
    );
  }

  async #list(account: string): Promise<Contents> {
    const installation = await this.accounts.installation.get();
    const blobs = await (await this.accounts.open({ account })).list();
    const own = blobs.filter(({ metadata }) => ownerOf(metadata).installation === installation);
    return new Map(own.map(({ metadata, blobBytes }) => [ownerOf(metadata).claimUid, blobBytes]));
  }
}
