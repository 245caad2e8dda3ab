import { every, supervise } from '@podtender/async';
import { ensureEventsStream } from '@podtender/bus';
import type { ServiceContext } from '@podtender/service';
import type { Settings } from './config.ts';

/** Keeps the other services' stream of events in being. Trouble with it must not hold up any feed. */
export function keepEventsStream({ bus, settings, waits, signal }: ServiceContext<Settings>): Promise<void> {
  const topic = 'the stream of events';
  const limits = {
    replicas: settings.streamReplicas,
    maxAgeMs: settings.eventsMaxAge,
    maxBytes: settings.eventsMaxMib * 2 ** 20,
  };
  waits.expect(topic, 'creating it');
  return supervise({ signal, onFailure: (reason) => waits.waiting(topic, reason) }, () =>
    every(settings.heartbeatInterval, signal, async () => {
      await ensureEventsStream(bus, limits);
      waits.settled(topic);
    }),
  );
}
