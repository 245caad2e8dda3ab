import { jitter, messageOf, scoped, sleep, supervise } from '@podtender/async';
import {
  currentResourceVersion,
  discover,
  isApiError,
  isOlder,
  isPositionRefused,
  listInParts,
  openWatch,
  pathOf,
  type Collection,
  type DiscoveredType,
} from '@podtender/kube';
import * as z from 'zod';
import type { FeedContext } from './feed-context.ts';
import { Mirror } from './mirror.ts';
import type { Progress } from './progress.ts';
import type { Publisher } from './publisher.ts';
import { trimmerFor } from './trim.ts';

const versionedSchema = z.object({ metadata: z.object({ resourceVersion: z.string() }) });

/** A resumed watch sends its backlog with no end marker, so this much silence is taken as the end of it. */
const BACKLOG_QUIET_MS = 200;
/** Keeps a server that ends every watch at once from being hammered. */
const SHORTEST_WATCH_MS = 1000;

/** Lists and watches one feed on the API server, for ever. */
export class Source {
  /** When to list again. Set to 0 if the server rejects our resourceVersion, which stays saved until a list completes. */
  #relistAt: number;

  constructor(
    private readonly feed: FeedContext,
    private readonly publisher: Publisher,
    private readonly progress: Progress,
  ) {
    this.#relistAt = performance.now() + jitter(feed.settings.relistInterval);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { settings, kube, resource } = this.feed;
    const backoff = { firstMs: settings.retryDelay, maxMs: settings.maxRetryDelay };
    await supervise({ signal, backoff, onFailure: (reason) => this.progress.enter('retrying', reason) }, async () => {
      const type = await discover(kube, resource, signal);
      if (type) return this.#follow(type, signal);
      this.progress.enter(
        'absent',
        `the cluster has no resource ${resource}; install its CRD, or check its plural and group`,
      );
      return sleep(jitter(settings.maxRetryDelay), signal);
    });
  }

  async #follow(type: DiscoveredType, signal: AbortSignal): Promise<void> {
    const { namespace, labelSelector, fieldSelector, allowList, settings } = this.feed;
    const collection = { path: pathOf(type, namespace), labelSelector, fieldSelector };
    const mirror = new Mirror(this.feed, this.publisher, trimmerFor(allowList, type));
    this.progress.describe(type);
    let refusals = 0;
    while (!signal.aborted) {
      const began = performance.now();
      try {
        await this.#watch(collection, mirror, await this.#prepare(collection, mirror, signal), signal);
        refusals = 0;
      } catch (error) {
        if (!isPositionRefused(error)) throw withRemedy(error, this.feed.resource);
        this.#relistAt = 0;
        // If the resourceVersion is rejected twice in quick succession, treat it as a failure and back off.
        refusals = performance.now() - began > settings.maxRetryDelay ? 1 : refusals + 1;
        if (refusals > 1) throw error;
        this.progress.enter('listing', messageOf(error));
        continue;
      }
      await sleep(began + SHORTEST_WATCH_MS - performance.now(), signal);
    }
  }

  /** Lists if needed. If the feed is behind, returns the version that the watch must reach before it is synced. */
  async #prepare(collection: Collection, mirror: Mirror, signal: AbortSignal): Promise<string | undefined> {
    const position = this.progress.resourceVersion;
    if (position !== undefined) {
      // A watch from a resourceVersion newer than the server's storage would be accepted, and then stay silent.
      const current = await currentResourceVersion(this.feed.kube, collection.path, signal);
      if (isOlder(current, position)) {
        this.progress.startOver();
        this.progress.enter('listing', `the API server's storage went back from version ${position} to ${current}`);
        await this.progress.save();
      } else if (performance.now() < this.#relistAt) {
        return isOlder(position, current) ? current : undefined;
      }
    }
    await this.#list(collection, mirror, signal);
    return undefined;
  }

  async #list(collection: Collection, mirror: Mirror, signal: AbortSignal): Promise<void> {
    const { kube, settings, counters } = this.feed;
    if (this.progress.phase === 'starting' || this.progress.phase === 'absent') this.progress.enter('listing');
    const listed = new Set<string>();
    let resourceVersion: string | undefined;
    for await (const part of listInParts(kube, collection, { pageSize: settings.pageSize, signal })) {
      resourceVersion ??= part.resourceVersion;
      for (const item of part.items) listed.add((await mirror.listed(item)) ?? '');
    }
    await mirror.inferDeletes(listed, resourceVersion, signal);
    this.progress.resourceVersion = resourceVersion;
    this.#relistAt = performance.now() + jitter(settings.relistInterval);
    counters.lists++;
  }

  #watch(collection: Collection, mirror: Mirror, backlogEnd: string | undefined, signal: AbortSignal): Promise<void> {
    const { kube, settings } = this.feed;
    return scoped(signal, async (scope) => {
      const options = { resourceVersion: this.progress.resourceVersion ?? '', idleMs: settings.watchIdleTimeout };
      const events = await openWatch(kube, collection, { ...options, signal: scope.signal });
      const caughtUp = (): void => this.progress.enter('watching');
      const relistDue = setTimeout(() => scope.abort(), Math.min(this.#relistAt - performance.now(), 2 ** 31 - 1));
      let quiet = setTimeout(caughtUp, backlogEnd === undefined ? 0 : BACKLOG_QUIET_MS);
      try {
        for await (const { type, object } of events) {
          clearTimeout(quiet);
          const { resourceVersion } = versionedSchema.parse(object).metadata;
          if (type !== 'BOOKMARK') await mirror.watched(object, type === 'DELETED');
          this.progress.resourceVersion = resourceVersion;
          if (this.progress.synced || !isOlder(resourceVersion, backlogEnd)) caughtUp();
          else quiet = setTimeout(caughtUp, BACKLOG_QUIET_MS);
        }
      } catch (error) {
        if (!scope.signal.aborted) throw error;
      } finally {
        clearTimeout(quiet);
        clearTimeout(relistDue);
      }
    });
  }
}

function withRemedy(error: unknown, resource: string): unknown {
  if (!isApiError(error, 403)) return error;
  return new Error(`${error.message}; give the watcher's ServiceAccount list and watch on ${resource}`);
}
