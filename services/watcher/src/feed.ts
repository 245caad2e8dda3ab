import { supervise, together, untilAborted } from '@podtender/async';
import { ensureStateStream, StateStore } from '@podtender/bus';
import { feedName } from '@podtender/contracts';
import { auditFeed } from './audit.ts';
import type { FeedContext } from './feed-context.ts';
import { Progress } from './progress.ts';
import { Publisher } from './publisher.ts';
import { restore } from './restore.ts';
import { Source } from './source.ts';
import type { Standby } from './standby.ts';

/** NATS's error messages for a stream, an account or a disk that is full. */
const NO_ROOM =
  /maximum (bytes|messages) exceeded|insufficient (storage )?resources|resource limits exceeded|no space left/i;

async function runFromStream(feed: FeedContext, standby: Standby, onRunning: () => void): Promise<void> {
  const { bus, settings } = feed;
  await ensureStateStream(bus, settings.streamReplicas);
  const restored = (await standby.handOver()) ?? (await restore(bus, feed, feed.signal));
  if (!restored.whole) {
    feed.counters.repairs++;
    feed.log.warn('the stream is not as it was published; listing again to repair it');
  }
  const publisher = new Publisher(restored.index, new StateStore(bus), feed.guard, settings.maxUnacknowledged);
  const progress = new Progress(feed, publisher, restored);
  // Clear an untrusted resourceVersion from the checkpoint before repairing, in case this process dies too.
  if (progress.resourceVersion === undefined) await progress.save();
  onRunning();
  try {
    await together(feed.signal, [
      (signal) => Promise.race([publisher.failed, untilAborted(signal)]),
      (signal) => bus.failOnDisconnect(signal),
      (signal) => new Source(feed, publisher, progress).run(signal),
      (signal) => progress.beat(signal),
      (signal) => auditFeed(feed, publisher, signal),
    ]);
    await progress.save();
  } finally {
    await publisher.settle();
  }
}

/**
 * Keeps one feed on the bus for a leader's term. Every trouble with the bus has the same fix: read back what the
 * stream holds, and go on from there.
 */
export async function runFeed(feed: FeedContext, standby: Standby): Promise<void> {
  const topic = `the stream of ${feedName(feed)}`;
  const onFailure = (reason: string): void => {
    feed.counters.now = { synced: false, objects: 0 };
    const full = NO_ROOM.test(reason);
    if (full) feed.counters.full++;
    feed.readiness.waiting(topic, full ? `${reason}; give NATS a larger volume, or lift the stream's limit` : reason);
  };
  await supervise({ signal: feed.signal, onFailure }, () =>
    runFromStream(feed, standby, () => feed.readiness.settled(topic)),
  );
  feed.counters.now = undefined;
  feed.readiness.settled(topic);
}
