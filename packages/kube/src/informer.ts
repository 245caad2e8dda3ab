import { sleep, supervise } from '@podtender/async';
import { stringMapInPlace } from '@podtender/contracts';
import * as z from 'zod';
import type { Kube } from './client.ts';
import { isApiError, isPositionRefused } from './errors.ts';
import { listInParts, type Collection } from './list.ts';
import type { Labels } from './selectors.ts';
import { openWatch } from './watch.ts';

export interface Stored {
  labels: Labels | undefined;
  object: unknown;
}

const identitySchema = z.object({
  metadata: z.object({
    name: z.string().default(''),
    resourceVersion: z.string(),
    labels: stringMapInPlace.optional(),
  }),
});

/** Events have no bookmarks, so their watch may legitimately be silent for long. */
const IDLE_MS = 240_000;
/** For a user who may list, but not watch. */
const POLL_MS = 2000;
/** The retry delay after a 403 or 404. It is long, since a missing permission or CRD rarely appears soon. */
const REFUSED_RETRY_MS = 120_000;
const MAX_DELETED = 1000;
const BACKOFF = { firstMs: 250, maxMs: 5000 };

/** One collection in memory, kept up to date by a watch until the signal aborts. */
export class Informer {
  /** The last state of the objects that the watch saw being deleted, by name. */
  readonly deleted: Map<string, unknown> = new Map();
  #items = new Map<string, Stored>();
  #trouble: unknown;
  readonly #loaded: Promise<void>;

  constructor(
    private readonly kube: Kube,
    private readonly collection: Collection,
    private readonly signal: AbortSignal,
    private readonly onChange: () => void,
  ) {
    this.#loaded = new Promise((loaded) => {
      const supervision = { signal, backoff: BACKOFF, onFailure: () => undefined };
      void supervise(supervision, () => this.#run(loaded));
    });
  }

  /** The objects by name. Throws while listing or watching is failing. */
  async items(): Promise<ReadonlyMap<string, Stored>> {
    await this.#loaded;
    if (this.#trouble instanceof Error) throw this.#trouble;
    return this.#items;
  }

  async #run(onLoaded: () => void): Promise<void> {
    try {
      const resourceVersion = await this.#list();
      onLoaded();
      await this.#follow(resourceVersion);
    } catch (error) {
      this.#trouble = error;
      onLoaded();
      this.onChange();
      if (!isApiError(error, 403, 404)) throw error;
      await sleep(REFUSED_RETRY_MS, this.signal);
    }
  }

  async #list(): Promise<string> {
    const items = new Map<string, Stored>();
    let resourceVersion = '';
    for await (const part of listInParts(this.kube, this.collection, { pageSize: 500, signal: this.signal })) {
      ({ resourceVersion } = part);
      for (const object of part.items) {
        const { name, labels } = identitySchema.parse(object).metadata;
        items.set(name, { labels, object });
      }
    }
    [this.#items, this.#trouble] = [items, undefined];
    this.onChange();
    return resourceVersion;
  }

  /** Returns when the collection must be listed again. */
  async #follow(from: string): Promise<void> {
    const { kube, collection, signal } = this;
    try {
      for (let resourceVersion = from; !signal.aborted; await sleep(BACKOFF.firstMs, signal)) {
        for await (const event of await openWatch(kube, collection, { resourceVersion, idleMs: IDLE_MS, signal }))
          resourceVersion = this.#apply(event.type, event.object);
      }
    } catch (error) {
      if (isApiError(error, 403, 405)) return sleep(POLL_MS, signal);
      if (!isPositionRefused(error)) throw error;
      return sleep(BACKOFF.firstMs, signal);
    }
  }

  #apply(type: string, object: unknown): string {
    const { name, labels, resourceVersion } = identitySchema.parse(object).metadata;
    if (type === 'BOOKMARK') return resourceVersion;
    if (type === 'DELETED') {
      this.#items.delete(name);
      this.deleted.set(name, object);
      const [oldest = ''] = this.deleted.keys();
      if (this.deleted.size > MAX_DELETED) this.deleted.delete(oldest);
    } else this.#items.set(name, { labels, object });
    this.onChange();
    return resourceVersion;
  }
}
