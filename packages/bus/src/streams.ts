import { EVENTS_STREAM, STATE_STREAM } from '@podtender/contracts';
import { DiscardPolicy, nanos, StorageType, type StreamConfig } from 'nats';
import type { Bus } from './bus.ts';
import { JetStreamCode } from './errors.ts';

export interface StreamSettings {
  replicas: number;
  eventsMaxAgeMs: number;
  eventsMaxBytes: number;
}

const DUPLICATE_WINDOW_MS = 120_000;

async function ensureStream(bus: Bus, name: string, wanted: Partial<StreamConfig>): Promise<void> {
  const { streams } = bus.manager;
  const found = await bus.call(() => streams.info(name), JetStreamCode.streamNotFound);
  if (!found) {
    await bus.call(() => streams.add({ name, storage: StorageType.File, ...wanted }));
    return;
  }
  const merged = { ...found.config, ...wanted };
  if (JSON.stringify(merged) !== JSON.stringify(found.config)) await bus.call(() => streams.update(name, merged));
}

/** Creates both streams, or brings their limits in line with the settings. */
export async function ensureStreams(bus: Bus, settings: StreamSettings): Promise<void> {
  await ensureStream(bus, EVENTS_STREAM, {
    subjects: ['podtender.event.>'],
    max_age: nanos(settings.eventsMaxAgeMs),
    max_bytes: settings.eventsMaxBytes,
    duplicate_window: nanos(Math.min(DUPLICATE_WINDOW_MS, settings.eventsMaxAgeMs)),
    discard: DiscardPolicy.Old,
    num_replicas: settings.replicas,
  });
  await ensureStream(bus, STATE_STREAM, {
    subjects: ['podtender.state.>', 'podtender.sync.>'],
    max_msgs_per_subject: 1,
    // An age limit would expire quiet objects, and a purge makes consumers on 2.9.10 skip other subjects.
    max_age: 0,
    num_replicas: settings.replicas,
  });
}

/** `created` changes when the stream is made anew, and `leader` when another server takes it over. */
export async function streamIdentity(bus: Bus, stream: string): Promise<{ created: string; leader: string }> {
  const info = await bus.call(() => bus.manager.streams.info(stream));
  return { created: info.created, leader: info.cluster?.leader ?? '' };
}
