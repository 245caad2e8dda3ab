// Azure tells nobody when a node lets go of a disk, so its blob is asked. The API server is read only once that has changed.
import { again, done, type Outcome } from '@podtender/runtime';
import type { Whereabouts } from '../accounts.ts';
import type { SharedContext } from '../context.ts';

export class LeaseWatcher {
  /** By the disk's URI: what to wake, by its own key, and the blob as it was last seen. */
  readonly #waits = new Map<string, { wakes: Map<string, () => void>; seen?: string }>();

  add({ uri }: Whereabouts, key: string, wake: () => void): void {
    const wait = this.#waits.get(uri) ?? { wakes: new Map<string, () => void>() };
    this.#waits.set(uri, wait);
    wait.wakes.set(key, wake);
  }

  async reconcile({ openDisk, settings }: SharedContext, disk: Whereabouts): Promise<Outcome> {
    const wait = this.#waits.get(disk.uri);
    const facts = wait?.wakes.size
      ? await openDisk(disk)
          .then((opened) => opened.facts())
          .catch(() => undefined)
      : undefined;
    const seen = facts && JSON.stringify([facts.leased, facts.leaseExpired, facts.blobBytes, facts.metadata]);
    // Whoever waits deals with a blob that cannot be read.
    if (wait && (!facts?.leased || seen !== wait.seen)) {
      for (const wake of wait.wakes.values()) wake();
      const wasWaitedFor = wait.wakes.size > 0;
      wait.wakes.clear();
      if (seen && wasWaitedFor) wait.seen = seen;
      else this.#waits.delete(disk.uri);
    }
    return this.#waits.has(disk.uri) ? again(settings.inUseInterval) : done;
  }
}
