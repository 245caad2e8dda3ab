import { every, jitter, supervise, together } from '@podtender/async';
import {
  STATE_STREAM,
  stateFilter,
  stateSchema,
  stateSchemaOf,
  type KubeObject,
  type State,
} from '@podtender/contracts';
import { AckPolicy, DeliverPolicy, nanos, type ConsumerInfo, type JsMsg } from 'nats';
import type * as z from 'zod';
import type { Bus } from './bus.ts';
import { parseMessage } from './decode.ts';
import { JetStreamCode } from './errors.ts';
import { pullWhile } from './pull.ts';
import { replay, scan, type StoredMessage } from './replay.ts';

export type Priority = 'change' | 'resync';

export interface SharedWork<O> {
  /** Names the durable consumer that the replicas share. */
  service: string;
  resource: string;
  schema: z.ZodType<O>;
  /** Resolves when the object has been reconciled once, or needs no reconcile. Retrying is up to the caller. */
  onState(state: State<O>, priority: Priority): Promise<void> | undefined;
  /** Like `onState`, for an object that is too large for the bus, which then has only its identity. */
  onOversize(object: KubeObject, priority: Priority): Promise<void> | undefined;
  resyncMs: number;
  /** A resync decodes only the messages with this text in them, since decoding is nearly all of its time. */
  resyncOnly: string;
  /** Sees every change without consuming it, so the replicas that share changes still get it. For a dry run. */
  observeOnly?: boolean;
}

const ACK_WAIT_MS = 10_000;
const MAX_UNACKNOWLEDGED = 2000;
/** NATS deletes the durable of a disabled service after this long. */
const UNUSED_AFTER_MS = 3_600_000;

async function ensureDurable(bus: Bus, name: string, resource: string): Promise<ConsumerInfo> {
  const { consumers } = bus.manager;
  const found = await bus.call(() => consumers.info(STATE_STREAM, name), JetStreamCode.consumerNotFound);
  if (found) return found;
  return bus.call(() =>
    consumers.add(STATE_STREAM, {
      name,
      durable_name: name,
      filter_subject: stateFilter(resource),
      // What is stored already is left to the resync, so that a new change never queues behind it.
      deliver_policy: DeliverPolicy.New,
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(ACK_WAIT_MS),
      max_ack_pending: MAX_UNACKNOWLEDGED,
      inactive_threshold: nanos(UNUSED_AFTER_MS),
    }),
  );
}

/**
 * Runs until the signal aborts. Each change goes to one of the replicas, and each replica resyncs with the whole slice at
 * start, after a break and on a timer. Two replicas can get the same object, so reconcilers guard their writes.
 */
export async function shareWork<O>(bus: Bus, work: SharedWork<O>, signal: AbortSignal): Promise<void> {
  const topic = `changes of ${work.resource}`;
  const filter = stateFilter(work.resource);
  const schema = stateSchemaOf(work.schema);
  const inFlight = new Set<JsMsg>();
  const offer = async ({ subject, text }: { subject: string; text: string }, priority: Priority): Promise<void> => {
    const { value: state, why = '' } = parseMessage(text, schema);
    if (state && !state.oversize) return work.onState(state, priority);
    const identity = parseMessage(text, stateSchema).value;
    return identity?.oversize ? work.onOversize(identity.object, priority) : bus.observer.setAside(subject, why);
  };
  const onMessage = (message: JsMsg): void => {
    inFlight.add(message);
    void offer({ subject: message.subject, text: message.string() }, 'change').then(() => {
      if (inFlight.delete(message) && bus.connected) message.ack();
    });
  };
  // Without this, NATS would hand work that takes longer than the ack wait to another replica.
  const extend = (): void => inFlight.forEach((message) => bus.connected && message.working());
  const onStored = (message: StoredMessage): void => {
    if (message.text.includes(work.resyncOnly) || message.text.includes('"oversize"')) void offer(message, 'resync');
  };

  bus.observer.expect(topic, 'subscribing');
  await supervise({ signal, onFailure: (reason) => bus.observer.waiting(topic, reason) }, async () => {
    await bus.whenConnected(signal);
    if (work.observeOnly) {
      return replay(
        bus,
        { filter, onMessage: (message) => void offer(message, 'change') },
        signal,
        (position, scope) => {
          bus.observer.settled(topic);
          return every(work.resyncMs, scope, () => position.catchUp(scope));
        },
      );
    }
    const consumer = await ensureDurable(bus, work.service, work.resource);
    await pullWhile(bus, { consumer, onMessage }, signal, (pulling) => {
      bus.observer.settled(topic);
      return together(pulling, [
        (scope) => every(jitter(work.resyncMs), scope, () => scan(bus, { filter, onMessage: onStored }, scope)),
        (scope) => every(ACK_WAIT_MS / 3, scope, extend),
      ]);
    }).finally(() => inFlight.clear());
  });
}

export interface Backlog {
  /** Changes that no replica has taken yet. */
  undelivered: number;
  /** Changes that a replica has taken and not yet acknowledged. */
  unacknowledged: number;
}

/** Undefined when the service shares no work, or has not run lately. */
export async function backlogOf(bus: Bus, service: string): Promise<Backlog | undefined> {
  const request = () => bus.manager.consumers.info(STATE_STREAM, service);
  const info = await bus.call(request, JetStreamCode.consumerNotFound, JetStreamCode.streamNotFound);
  return info && { undelivered: info.num_pending, unacknowledged: info.num_ack_pending };
}
