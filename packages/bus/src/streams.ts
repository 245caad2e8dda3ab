import { EVENTS_STREAM, STATE_STREAM } from '@podtender/contracts';
import { DiscardPolicy, nanos, StorageType, type StreamConfig } from 'nats';
import type { Bus } from './bus.ts';
import { JetStreamCode } from './errors.ts';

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

/** Creates the stream, or brings its limits in line with the settings. */
export function ensureEventsStream(
  bus: Bus,
  limits: { replicas: number; maxAgeMs: number; maxBytes: number },
): Promise<void> {
  return ensureStream(bus, EVENTS_STREAM, {
    subjects: ['podtender.event.>'],
    max_age: nanos(limits.maxAgeMs),
    max_bytes: limits.maxBytes,
    duplicate_window: nanos(Math.min(DUPLICATE_WINDOW_MS, limits.maxAgeMs)),
    discard: DiscardPolicy.Old,
    num_replicas: limits.replicas,
  });
}

const ensuringState = new WeakMap<Bus, Promise<void>>();

/** Callers share one attempt: before NATS 2.10.16, two creations at once can leave a copy that never catches up. */
export function ensureStateStream(bus: Bus, replicas: number): Promise<void> {
  const attempt =
    ensuringState.get(bus) ??
    ensureStream(bus, STATE_STREAM, {
      subjects: ['podtender.state.>', 'podtender.sync.>'],
      max_msgs_per_subject: 1,
      // An age limit would expire quiet objects, and a purge makes consumers on 2.9.10 skip other subjects.
      max_age: 0,
      num_replicas: replicas,
    }).finally(() => ensuringState.delete(bus));
  ensuringState.set(bus, attempt);
  return attempt;
}

/** `created` changes when the stream is made again, and `leader` when another server takes it over. */
export async function streamIdentity(bus: Bus, stream: string): Promise<{ created: string; leader: string }> {
  const info = await bus.call(() => bus.manager.streams.info(stream));
  return { created: info.created, leader: info.cluster?.leader ?? '' };
}
