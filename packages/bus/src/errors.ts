import { ErrorCode, NatsError } from 'nats';

// The NATS client cancels each answered request with a new Error that nobody sees. Reuse one instance: capturing the
// stack traces would take 5% of the watcher's time.
const errorForCode = NatsError.errorForCode.bind(NatsError);
const cancelled = errorForCode(ErrorCode.Cancelled);
NatsError.errorForCode = (code, cause) => (code === cancelled.code && !cause ? cancelled : errorForCode(code, cause));

/** JetStream's own error numbers. */
export const JetStreamCode = {
  consumerNotFound: 10014,
  noMessage: 10037,
  sequenceNotFound: 10043,
  messageDeleteFailed: 10057,
  streamNotFound: 10059,
  wrongLastSequence: 10071,
} as const;

export function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof NatsError && codes.includes(error.api_error?.err_code ?? 0);
}

/** Gives a readable message to the failures that the NATS client reports only as a code. */
export function explained(error: unknown): Error {
  if (!(error instanceof NatsError)) return error instanceof Error ? error : new Error(String(error));
  if (hasCode(error, JetStreamCode.streamNotFound)) {
    return new Error("podtender's streams do not exist yet; the watcher creates them");
  }
  if (error.code === 'TIMEOUT') return new Error('NATS did not answer in time');
  if (error.message !== '503') return error;
  const refusal = error.api_error?.description;
  return new Error(refusal ? `JetStream refused: ${refusal}` : 'JetStream is not answering, or the stream is gone');
}
