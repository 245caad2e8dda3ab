import { every, supervise } from '@podtender/async';
import {
  EVENT_TYPE_PREFIX,
  eventFilter,
  EVENTS_STREAM,
  eventSchema,
  eventSubject,
  keyOf,
  type BusEvent,
  type EventSelection,
} from '@podtender/contracts';
import type { Bus } from './bus.ts';
import { decode } from './decode.ts';
import { replay, scan, type StoredMessage } from './replay.ts';
import { streamIdentity } from './streams.ts';

export interface Occurrence {
  /** The same occurrence published twice within two minutes is stored once. */
  id: string;
  service: string;
  topic: string;
  what: string;
  time: Date;
  data: BusEvent['data'];
}

export async function publishEvent(bus: Bus, { id, service, topic, what, time, data }: Occurrence): Promise<void> {
  const event: BusEvent = {
    specversion: '1.0',
    id,
    source: `/podtender/${service}`,
    type: `${EVENT_TYPE_PREFIX}${topic}.${what}`,
    subject: keyOf(data),
    time: time.toISOString(),
    datacontenttype: 'application/json',
    data,
  };
  await bus.call(() => bus.jetstream.publish(eventSubject(topic, what, data), JSON.stringify(event), { msgID: id }));
}

export interface EventReader extends EventSelection {
  onEvent(event: BusEvent): void;
}

function deliver(bus: Bus, reader: EventReader, message: StoredMessage): void {
  const event = decode(bus, message, eventSchema);
  if (event) reader.onEvent(event);
}

/** Delivers the stored events, oldest first. */
export function readEvents(bus: Bus, reader: EventReader, signal: AbortSignal): Promise<void> {
  const onMessage = (message: StoredMessage): void => deliver(bus, reader, message);
  return scan(bus, { stream: EVENTS_STREAM, filter: eventFilter(reader), onMessage }, signal);
}

const CHECK_INTERVAL_MS = 10_000;

/** Delivers the stored events and then new ones, each once, across reconnects and a recreated stream. */
export async function followEvents(bus: Bus, reader: EventReader, signal: AbortSignal): Promise<void> {
  let place = { created: '', after: 0 };
  const onMessage = (message: StoredMessage): void => {
    place.after = message.sequence;
    deliver(bus, reader, message);
  };
  await supervise({ signal, onFailure: (reason) => bus.observer.waiting('events', reason) }, async () => {
    const { created } = await streamIdentity(bus, EVENTS_STREAM);
    if (created !== place.created) place = { created, after: 0 };
    const options = { stream: EVENTS_STREAM, filter: eventFilter(reader), after: place.after, onMessage };
    await replay(bus, options, signal, (position, scope) => {
      bus.observer.settled('events');
      return every(CHECK_INTERVAL_MS, scope, () => position.catchUp(scope));
    });
  });
}
