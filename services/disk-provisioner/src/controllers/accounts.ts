import { backoffMs, RetryLater } from '@podtender/async';
import type { Creation } from '@podtender/azure-disks';
import { codeOf } from '@podtender/disks';
import { done, waiting, type Outcome } from '@podtender/runtime';
import type { ReconcileContext } from '../context.ts';
import { tagsFor } from '../managed-accounts.ts';
import type { DiskRecord, ManagedAccount } from '../record.ts';

interface Progress {
  creation?: Creation | undefined;
  notBefore: number;
  failures: number;
  polls: number;
}

const POLL = { firstMs: 250, maxMs: 20_000 };
const RETRY = { firstMs: 1000, maxMs: 120_000 };
const TAKEN = ['StorageAccountAlreadyTaken', 'StorageAccountAlreadyExists', 'StorageAccountInAnotherResourceGroup'];

/** The records that wait for this account to be created. */
function pendingIn({ records }: ReconcileContext, name: string): DiskRecord[] {
  return records.pending().filter(({ account, uri }) => account === name && !uri);
}

/** Creates the accounts that pending records name. Their claims use no worker meanwhile, and are requeued after. */
export class AccountReconciler {
  readonly #progress = new Map<string, Progress>();

  async reconcile(context: ReconcileContext, account: string): Promise<Outcome> {
    const managed = pendingIn(context, account)[0]?.managed;
    if (!managed) return this.#end(context, account, 'ready');
    const progress = this.#progress.get(account) ?? { notBefore: 0, failures: 0, polls: 0 };
    this.#progress.set(account, progress);
    const later = (): Outcome =>
      waiting('Azure has not created the account yet', progress.notBefore - performance.now() + 1);
    // Each further claim triggers a reconcile, which must not poll Azure sooner.
    if (performance.now() < progress.notBefore) return later();
    try {
      const state = await this.#create(context, account, managed, progress);
      if (state !== 'creating') return await this.#end(context, account, state);
      progress.notBefore =
        performance.now() + Math.max(progress.creation?.pollMs ?? 0, backoffMs(POLL, ++progress.polls));
    } catch (error) {
      const asked = error instanceof RetryLater ? error.retryAfterMs : 0;
      progress.creation = undefined;
      progress.notBefore = performance.now() + (asked || backoffMs(RETRY, ++progress.failures));
      for (const { claim } of pendingIn(context, account))
        if (claim) await context.events.failure(claim, 'provisioning-failed', error);
    }
    return later();
  }

  async #create(
    context: ReconcileContext,
    name: string,
    managed: ManagedAccount,
    progress: Progress,
  ): Promise<'creating' | 'ready' | 'foreign'> {
    const { accounts, settings, guard } = context;
    if (accounts.managed.isReady(name)) return 'ready';
    try {
      if (progress.creation && !(await progress.creation.isDone(guard.signal))) return 'creating';
      // A PUT on an account that exists would change it.
      const state = await accounts.managed.stateOf(name, guard.signal);
      if (state !== 'absent') return state;
      const tags = tagsFor(await accounts.installation.get(), managed);
      const client = await accounts.managed.client();
      progress.creation = await client.create(
        { name, ...managed, tags, sharedKeys: !settings.disableSharedKeys },
        guard,
      );
      return 'creating';
    } catch (error) {
      if (TAKEN.includes(codeOf(error) ?? '')) return 'foreign';
      throw error;
    }
  }

  /** If the account's name is taken, the records are removed and their claims are placed again. */
  async #end(context: ReconcileContext, account: string, state: 'ready' | 'foreign'): Promise<Outcome> {
    const { records, enqueue } = context;
    const pending = pendingIn(context, account);
    for (const { volume } of state === 'foreign' ? pending : []) {
      const entry = await records.read(volume);
      if (entry?.record.account === account && !entry.record.uri) await records.remove(entry);
    }
    this.#progress.delete(account);
    for (const { claim } of pending) if (claim) enqueue.claim(claim);
    return done;
  }
}
