import { messageOf, sleep } from '@podtender/async';
import { eventFilter, EVENTS_STREAM, eventSchema, type BusEvent, type EventSelection } from '@podtender/contracts';
import { AckPolicy, nanos, type ConsumerInfo, type JsMsg } from 'nats';
import type { Bus } from './bus.ts';
import { decode } from './decode.ts';
import { addReplayConsumer } from './replay-consumer.ts';
import { streamIdentity } from './streams.ts';

export interface Following extends EventSelection {
  /** The name of a durable consumer, which keeps the place across restarts. Readers with one name share the events. */
  durable?: string | undefined;
}

const RETRY_MS = 500;
const ACK_WAIT_MS = 60_000;
/** A durable gets one event at a time, so that a slow or departed reader holds up no others. */
const BATCH = { durable: 1, replay: 500 };

function addDurable(bus: Bus, name: string, filter: string): Promise<ConsumerInfo> {
  const config = {
    name,
    durable_name: name,
    filter_subject: filter,
    ack_policy: AckPolicy.Explicit,
    ack_wait: nanos(ACK_WAIT_MS),
  };
  return bus.call(() => bus.manager.consumers.add(EVENTS_STREAM, config));
}

/** Asks for a batch only when the last has been taken, so a slow reader holds no backlog in memory. */
async function* messagesOf(bus: Bus, info: ConsumerInfo, batch: number, signal: AbortSignal): AsyncGenerator<JsMsg> {
  const consumer = bus.jetstream.consumers.getPullConsumerFor(info);
  bus.observer.settled('events');
  while (!signal.aborted) {
    const messages = await consumer.fetch({ max_messages: batch, expires: 2000 });
    const stop = (): void => messages.stop();
    signal.addEventListener('abort', stop);
    try {
      yield* messages;
    } finally {
      signal.removeEventListener('abort', stop);
      stop();
    }
    // A deleted consumer goes silent, with no error.
    if (messages.getProcessed() === 0 && !signal.aborted) await bus.call(() => consumer.info());
  }
}

async function* fromDurable(bus: Bus, name: string, filter: string, signal: AbortSignal): AsyncGenerator<JsMsg> {
  for await (const message of messagesOf(bus, await addDurable(bus, name, filter), BATCH.durable, signal)) {
    let handled = false;
    try {
      yield message;
      handled = true;
    } finally {
      if (bus.connected) message[handled ? 'ack' : 'nak']();
    }
  }
}

/** Resumes after `place`, which the caller keeps across reconnects. Starts over if the stream was recreated. */
async function* fromPlace(
  bus: Bus,
  place: { created: string; after: number },
  filter: string,
  signal: AbortSignal,
): AsyncGenerator<JsMsg> {
  const { created } = await streamIdentity(bus, EVENTS_STREAM);
  if (created !== place.created) Object.assign(place, { created, after: 0 });
  const consumer = await addReplayConsumer(bus, { stream: EVENTS_STREAM, filter }, place.after);
  let delivered = 0;
  for await (const message of messagesOf(bus, consumer, BATCH.replay, signal)) {
    if (message.info.deliverySequence !== ++delivered) throw new Error('a message was lost on its way from NATS');
    place.after = message.seq;
    yield message;
  }
}

async function* decoded(bus: Bus, messages: AsyncIterable<JsMsg>): AsyncGenerator<BusEvent> {
  for await (const message of messages) {
    const event = decode(bus, { subject: message.subject, text: message.string() }, eventSchema);
    if (event) yield event;
  }
}

/**
 * The stored events and then new ones, across reconnects and a recreated stream. With a durable, an event counts as
 * handled when the next is asked for, and may come again if the reader dies first; without, each comes once.
 */
export async function* followEvents(bus: Bus, following: Following, signal: AbortSignal): AsyncGenerator<BusEvent> {
  const { durable } = following;
  const filter = eventFilter(following);
  const place = { created: '', after: 0 };
  while (!signal.aborted) {
    try {
      yield* decoded(bus, durable ? fromDurable(bus, durable, filter, signal) : fromPlace(bus, place, filter, signal));
    } catch (error) {
      // Retrying cannot fix these errors.
      if (/permissions violation|invalid \w+ name|consumer already exists/i.test(messageOf(error))) throw error;
      if (!signal.aborted) bus.observer.waiting('events', messageOf(error));
      await sleep(RETRY_MS, signal);
    }
  }
}
