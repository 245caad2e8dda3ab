// Azure has no event for a released lease, so the blob is polled. The API server is read only once the blob has changed.
import { keyOf } from '@podtender/contracts';
import { again, done, type Outcome } from '@podtender/runtime';
import type { BlobLocation } from '../accounts.ts';
import type { SharedContext, Waiter } from '../context.ts';

export class LeaseWatcher {
  /** By the disk's URI: the claims and volumes that wait for it, and the blob as it was last seen. */
  readonly #waits = new Map<string, { waiters: Map<string, Waiter>; seen?: string }>();

  constructor(private readonly enqueue: (waiter: Waiter) => void) {}

  add({ uri }: BlobLocation, waiter: Waiter): void {
    const wait = this.#waits.get(uri) ?? { waiters: new Map<string, Waiter>() };
    this.#waits.set(uri, wait);
    wait.waiters.set('claim' in waiter ? keyOf(waiter.claim) : waiter.volume, waiter);
  }

  async reconcile({ openDisk, settings }: SharedContext, disk: BlobLocation): Promise<Outcome> {
    const wait = this.#waits.get(disk.uri);
    const facts = wait?.waiters.size
      ? await openDisk(disk)
          .then((opened) => opened.facts())
          .catch(() => undefined)
      : undefined;
    const seen = facts && JSON.stringify([facts.leased, facts.leaseExpired, facts.blobBytes, facts.metadata]);
    // If the blob cannot be read, wake the waiters; their own reconciles handle the error.
    if (wait && (!facts?.leased || seen !== wait.seen)) {
      for (const waiter of wait.waiters.values()) this.enqueue(waiter);
      const wasWaitedFor = wait.waiters.size > 0;
      wait.waiters.clear();
      if (seen && wasWaitedFor) wait.seen = seen;
      else this.#waits.delete(disk.uri);
    }
    return this.#waits.has(disk.uri) ? again(settings.inUseInterval) : done;
  }
}
