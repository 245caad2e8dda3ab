import type { Waits } from '@podtender/async';

export interface BusObserver extends Waits {
  /** A message failed its schema and was passed over. */
  setAside(subject: string, reason: string): void;
}

/** Puts each trouble into a line of text, and does not repeat one that lasts. */
export function tellingOnce(tell: (message: string) => void): BusObserver {
  const waits = new Map<string, string>();
  return {
    expect: () => undefined,
    waiting(topic, reason) {
      if (waits.get(topic) !== reason) tell(`waiting for ${topic}: ${reason}`);
      waits.set(topic, reason);
    },
    settled: (topic) => void waits.delete(topic),
    setAside: (subject, reason) => tell(`passed over the message on ${subject}: ${reason}`),
  };
}
