import { together, untilAborted, type Task } from '@podtender/async';
import type { ConsumerInfo, JsMsg } from 'nats';
import type { Bus } from './bus.ts';

export interface Pull {
  consumer: ConsumerInfo;
  /** How many messages may be in flight. */
  batch?: number | undefined;
  onMessage(message: JsMsg): void;
}

/**
 * Pulls from a consumer for as long as `meanwhile` runs. It throws when the consumer or the connection goes away:
 * left to itself the client would carry on from its old position, even in a new stream, and skip messages.
 */
export async function pullWhile(bus: Bus, pull: Pull, signal: AbortSignal, meanwhile: Task): Promise<void> {
  const messages = await bus.jetstream.consumers.getPullConsumerFor(pull.consumer).consume({
    max_messages: pull.batch ?? 1000,
    // Short, so that pulling resumes soon after a change of stream leader.
    expires: 2000,
    idle_heartbeat: 1000,
    abort_on_missing_resource: true,
    callback: (message) => pull.onMessage(message),
  });
  const failOnClose = async (scope: AbortSignal): Promise<void> => {
    const error = await Promise.race([messages.closed(), untilAborted(scope)]);
    if (!scope.aborted) throw error ?? new Error('the consumer closed');
  };
  try {
    await together(signal, [failOnClose, (scope) => bus.failOnDisconnect(scope), meanwhile]);
  } finally {
    messages.stop();
  }
}
