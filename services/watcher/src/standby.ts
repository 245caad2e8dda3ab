import { Wake } from '@podtender/async';
import type { Manager } from '@podtender/runtime';
import type { Settings } from './config.ts';
import type { FeedIndex } from './published-index.ts';
import { restore, type Restored } from './restore.ts';

/**
 * Keeps a resource's index up to date while another replica leads, since reading back 150,000 messages at takeover
 * takes seconds. It does so only where one feed covers the whole cluster.
 */
export class Standby {
  #following: { called: Wake; restored: Promise<Restored | undefined> } | undefined;

  constructor(
    private readonly manager: Manager<Settings>,
    private readonly resource: string,
  ) {}

  begin(): void {
    const { settings, signal } = this.manager;
    if (this.#following || signal.aborted || settings.namespaces.length > 0) return;
    const called = new Wake();
    this.#following = { called, restored: this.#follow(called) };
  }

  /** Stops following, and returns what was read. Undefined if there is nothing, or it does not match the digest. */
  async handOver(): Promise<Restored | undefined> {
    const following = this.#following;
    this.#following = undefined;
    following?.called.call();
    const restored = await following?.restored;
    return restored?.whole ? restored : undefined;
  }

  async #follow(called: Wake): Promise<Restored | undefined> {
    const { bus, settings, signal } = this.manager;
    let needed = false;
    const waits = async (ms: number, scope: AbortSignal): Promise<boolean> => {
      needed ||= await called.wait(ms, scope);
      return !needed && !scope.aborted;
    };
    do {
      const reading = restore(bus, { resource: this.resource }, signal, async (index, catchUp, scope) => {
        while (await waits(settings.auditInterval, scope)) {
          // Throws if the reader has frozen.
          await catchUp();
          this.#forgetRemoved(index);
        }
      });
      const restored = await reading.catch(() => undefined);
      if (restored) return restored;
    } while (await waits(settings.heartbeatInterval, signal));
    return undefined;
  }

  /** Forgets old tombstones, which the leader removes silently. If one remains, the first audit forces a reread. */
  #forgetRemoved(index: FeedIndex): void {
    const { tombstoneTtl, auditInterval } = this.manager.settings;
    for (const subject of index.tombstonesBefore(Date.now() - tombstoneTtl - 2 * auditInterval)) index.forget(subject);
  }
}
