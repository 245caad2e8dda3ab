import { formatDuration } from '@podtender/async';
import { Refusal } from '@podtender/node-disks';

/** One call at a time for each volume. A call goes on after the kubelet has given up on it. */
export class VolumeLocks {
  readonly #running = new Map<string, { verb: string; since: number; done: Promise<unknown> }>();
  #closed = false;

  async hold<T>(uri: string, verb: string, work: () => Promise<T>): Promise<T> {
    if (this.#closed) throw new Refusal('UNAVAILABLE', "this node's disk-attacher is stopping");
    const other = this.#running.get(uri);
    if (other) {
      const age = formatDuration(performance.now() - other.since);
      throw new Refusal('ABORTED', `the volume is still being ${other.verb}, by a call that began ${age} ago`);
    }
    const done = work();
    this.#running.set(uri, { verb, since: performance.now(), done });
    try {
      return await done;
    } finally {
      this.#running.delete(uri);
    }
  }

  /** Refuses further calls, and waits for those in flight. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled([...this.#running.values()].map(({ done }) => done));
  }
}
