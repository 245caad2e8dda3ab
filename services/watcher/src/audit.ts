import { jitter, sleep } from '@podtender/async';
import { streamIdentity } from '@podtender/bus';
import { STATE_STREAM, stateFilter } from '@podtender/contracts';
import type { FeedContext } from './feed-context.ts';
import type { Publisher } from './publisher.ts';

/** Audits the feed's slice and removes its old tombstones, on a timer and after a change of stream leader. */
export async function auditFeed(feed: FeedContext, publisher: Publisher, signal: AbortSignal): Promise<void> {
  const { bus, settings } = feed;
  const interval = Math.min(settings.auditInterval, settings.tombstoneTtl);
  let audited = JSON.stringify(await streamIdentity(bus, STATE_STREAM));
  let dueAt = performance.now() + interval;
  for (;;) {
    await sleep(Math.min(settings.heartbeatInterval, interval), signal);
    if (signal.aborted) return;
    const identity = JSON.stringify(await streamIdentity(bus, STATE_STREAM));
    if (identity === audited && performance.now() < dueAt) continue;
    // Erase old tombstones first: an earlier leader may have removed some, and the audit would report a mismatch.
    for (const subject of publisher.index.tombstonesBefore(Date.now() - settings.tombstoneTtl)) {
      signal.throwIfAborted();
      await publisher.erase(subject);
    }
    await feed.auditInTurn(() => {
      signal.throwIfAborted();
      return publisher.index.audit(bus, stateFilter(feed.resource, feed.namespace), signal);
    });
    audited = identity;
    dueAt = performance.now() + jitter(interval);
  }
}
