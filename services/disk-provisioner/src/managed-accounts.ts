import { randomBytes } from 'node:crypto';
import { CachedCall, CachedCalls } from '@podtender/async/cached-call';
import type { AccountFacts, ResourceManager } from '@podtender/azure-disks';
import type { Azure } from './azure.ts';
import type { Settings } from './config.ts';
import type { ManagedAccount } from './record.ts';

const TAGS = { installation: 'podtender-installation', kind: 'podtender-kind' } as const;

export function newAccountName({ kind }: ManagedAccount): string {
  return `${kind === 'Shared' ? 'ds' : 'dd'}${randomBytes(11).toString('hex')}`.slice(0, 23);
}

export function tagsFor(installation: string, { kind }: ManagedAccount): Record<string, string> {
  return { 'created-by': 'podtender', [TAGS.installation]: installation, [TAGS.kind]: kind };
}

export function kindOf({ tags, sku, location }: AccountFacts): ManagedAccount {
  return { kind: tags[TAGS.kind] === 'Shared' ? 'Shared' : 'Dedicated', sku, location };
}

/** Caches the resource group's accounts, so that Resource Manager calls scale with accounts and not with callers. */
export class ManagedAccounts {
  /** The accounts that carry this installation's tag, and when each was last seen. */
  readonly #own = new Map<string, { facts: AccountFacts; at: number }>();
  readonly #listing = new CachedCall(() => this.#list());
  readonly #facts = new CachedCalls((name) => this.#readReady(name));
  readonly #keys = new CachedCalls(async (name) => (await this.client()).key(name, this.settings.azureKeyName));

  constructor(
    private readonly settings: Settings,
    private readonly azure: CachedCall<Azure>,
    private readonly installation: CachedCall<string>,
  ) {}

  async client(): Promise<ResourceManager> {
    const resourceManager = this.settings.group && (await this.azure.get()).resourceManager;
    if (resourceManager) return resourceManager;
    throw new Error(
      'the disk-provisioner has no credentials for this account: give it a Secret (--azure-secret, or secretName in the class), or a resource group (--azure-resource-group)',
    );
  }

  async refresh(maxAgeMs: number = this.settings.refreshInterval): Promise<void> {
    await this.#listing.get(maxAgeMs);
  }

  /** This installation's accounts, as last seen. */
  own(): AccountFacts[] {
    return [...this.#own.values()].map(({ facts }) => facts);
  }

  isReady(name: string): boolean {
    return this.#own.get(name)?.facts.ready ?? false;
  }

  /** Reads the account, bypassing the cache. `foreign`: in the resource group, but not this installation's. */
  async stateOf(name: string, signal: AbortSignal): Promise<'absent' | 'foreign' | 'creating' | 'ready'> {
    const facts = await this.#read(name, signal);
    if (!facts) return 'absent';
    if (!this.#own.has(name)) return 'foreign';
    return facts.ready ? 'ready' : 'creating';
  }

  /** Describes any account in the resource group, and throws unless it is ready. `again` bypasses the cache. */
  async facts(name: string, again = false): Promise<AccountFacts> {
    const own = again ? undefined : this.#own.get(name)?.facts;
    return own?.ready ? own : this.#facts.get(name, again ? 0 : undefined);
  }

  key(name: string, again = false): Promise<string> {
    return this.#keys.get(name, again ? 0 : undefined);
  }

  async #list(): Promise<void> {
    const began = performance.now();
    const listed = await (await this.client()).list();
    for (const facts of listed) await this.#note(facts);
    // A list can lag behind an account that has just been created.
    for (const [name, { at }] of this.#own) if (at < began - this.settings.refreshInterval / 2) this.#own.delete(name);
  }

  async #read(name: string, signal?: AbortSignal): Promise<AccountFacts | undefined> {
    const facts = await (await this.client()).get(name, signal);
    if (facts) await this.#note(facts);
    else this.#own.delete(name);
    return facts;
  }

  async #readReady(name: string): Promise<AccountFacts> {
    const facts = await this.#read(name);
    if (!facts)
      throw new Error(
        `there is no storage account ${name} in the resource group ${this.settings.group?.resourceGroup ?? ''}`,
      );
    if (!facts.ready) throw new Error(`the storage account ${name} is still being created`);
    return facts;
  }

  async #note(facts: AccountFacts): Promise<void> {
    const ours = facts.tags[TAGS.installation] === (await this.installation.get());
    const older = !facts.ready && this.isReady(facts.name);
    if (!ours) this.#own.delete(facts.name);
    else if (!older) this.#own.set(facts.name, { facts, at: performance.now() });
  }
}
