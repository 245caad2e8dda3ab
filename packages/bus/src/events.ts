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
import { scan, type StoredMessage } from './replay.ts';

export interface Occurrence {
  /** The same occurrence published twice within two minutes is stored once. */
  id: string;
  service: string;
  topic: string;
  what: string;
  time: Date;
  data: BusEvent['data'];
}

export function cloudEventOf({ id, service, topic, what, time, data }: Occurrence): BusEvent {
  return {
    specversion: '1.0',
    id,
    source: `/podtender/${service}`,
    type: `${EVENT_TYPE_PREFIX}${topic}.${what}`,
    subject: keyOf(data),
    time: time.toISOString(),
    datacontenttype: 'application/json',
    data,
  };
}

export async function publishEvent(bus: Bus, occurrence: Occurrence): Promise<void> {
  const { id, topic, what, data } = occurrence;
  const text = JSON.stringify(cloudEventOf(occurrence));
  await bus.call(() => bus.jetstream.publish(eventSubject(topic, what, data), text, { msgID: id }));
}

/** The stored events, oldest first. */
export async function readEvents(bus: Bus, selection: EventSelection, signal: AbortSignal): Promise<BusEvent[]> {
  const events: BusEvent[] = [];
  const onMessage = (message: StoredMessage): void => {
    const event = decode(bus, message, eventSchema);
    if (event) events.push(event);
  };
  await scan(bus, { stream: EVENTS_STREAM, filter: eventFilter(selection), onMessage }, signal);
  return events;
}
