import { randomUUID } from 'node:crypto';
import { STATE_STREAM } from '@podtender/contracts';
import { AckPolicy, DeliverPolicy, nanos, type ConsumerInfo } from 'nats';
import type { Bus } from './bus.ts';
import { streamIdentity } from './streams.ts';

export interface Slice {
  stream?: string;
  filter: string;
  headersOnly?: boolean;
}

/** Also limits how long a reader can pause and then resume, so it must be shorter than a tombstone's lifetime. */
const ABANDONED_AFTER_MS = 30_000;
const MAX_PLACEMENTS = 30;

function addAnywhere(bus: Bus, slice: Slice, after: number): Promise<ConsumerInfo> {
  const { stream = STATE_STREAM, filter, headersOnly = false } = slice;
  const config = {
    name: `replay-${randomUUID()}`,
    filter_subject: filter,
    ack_policy: AckPolicy.None,
    // `last_per_subject` drops subjects on NATS 2.9.10. With one message per subject, `all` gives the same messages.
    ...(after > 0
      ? { deliver_policy: DeliverPolicy.StartSequence, opt_start_seq: after + 1 }
      : { deliver_policy: DeliverPolicy.All }),
    headers_only: headersOnly,
    inactive_threshold: nanos(ABANDONED_AFTER_MS),
    mem_storage: true,
    num_replicas: 1,
  };
  return bus.call(() => bus.manager.consumers.add(stream, config));
}

/** The server removes an abandoned consumer by itself, so a failure here costs nothing. */
export async function removeConsumer(bus: Bus, { stream_name, name }: ConsumerInfo): Promise<void> {
  await bus.call(() => bus.manager.consumers.delete(stream_name, name)).catch(() => undefined);
}

/** Whether a consumer reads the copy of the stream's present leader. On a single server it always does. */
export async function isOnLeader(bus: Bus, { cluster, stream_name }: ConsumerInfo): Promise<boolean> {
  return !cluster?.leader || cluster.leader === (await streamIdentity(bus, stream_name)).leader;
}

/**
 * Creates a consumer that delivers a slice once, in order, after the sequence `after`. A NATS cluster puts it on any
 * stream replica, but only the leader's is audited and repaired, so this retries until it lands on the leader.
 */
export async function addReplayConsumer(bus: Bus, slice: Slice, after = 0): Promise<ConsumerInfo> {
  for (let placement = 1; ; placement++) {
    const consumer = await addAnywhere(bus, slice, after);
    if (placement === MAX_PLACEMENTS || (await isOnLeader(bus, consumer))) return consumer;
    await removeConsumer(bus, consumer);
  }
}
