import type { Readiness } from '@podtender/async';

export interface BusObserver extends Readiness {
  /** A message failed its schema and was skipped. */
  setAside(subject: string, reason: string): void;
  /** A view's callback threw or rejected. The view goes on. */
  callbackFailed(reason: string): void;
}

/** Reports each problem as a line of text, without repeating one that persists. */
export function tellingOnce(tell: (message: string) => void): BusObserver {
  const reasons = new Map<string, string>();
  return {
    expect: () => undefined,
    waiting(topic, reason) {
      if (reasons.get(topic) !== reason) tell(`waiting for ${topic}: ${reason}`);
      reasons.set(topic, reason);
    },
    settled: (topic) => void reasons.delete(topic),
    setAside: (subject, reason) => tell(`skipped the message on ${subject}: ${reason}`),
    callbackFailed: (reason) => tell(`a view's callback failed: ${reason}`),
  };
}
