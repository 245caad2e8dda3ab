import { hash } from 'node:crypto';
import { messageOf } from '@podtender/async';
import { BusUnreachable, publishEvent, type Bus } from '@podtender/bus';
import { EVENT_KINDS, keyOf, type Topic } from '@podtender/contracts';
import { ApiError, recordEvent, type Kube, type ObjectReference } from '@podtender/kube';
import { LRUCache } from 'lru-cache';
import type { Logger } from './log.ts';
import type { Metrics } from './metrics.ts';
import { Outbox, type OutboxOptions } from './outbox.ts';

export interface ServiceEvent {
  regarding: ObjectReference;
  /** With `what`, the end of the bus event's type. */
  topic: Topic;
  what: (typeof EVENT_KINDS)[Topic][number];
  /** The reason of the Kubernetes Event. Without one, nothing is written to the cluster. */
  reason?: string | undefined;
  severity: 'Normal' | 'Warning';
  message: string;
  /** With `count`, identifies the event. Recording the same one twice, from any replica, produces one event. */
  series: string;
  count?: number | undefined;
  data?: Record<string, unknown> | undefined;
}

const PAUSE_MS = 1000;
const MAX_ONGOING = 50_000;

function seriesOf({ regarding, topic, what, series }: ServiceEvent): string {
  return `${regarding.uid} ${topic} ${what} ${series}`;
}

/** Pauses all Events only on throttling or an outage. One rejected Event (say, in a terminating namespace) must not. */
function pauseAfterKubeError(error: unknown): number {
  if (!(error instanceof ApiError)) return PAUSE_MS;
  return error.retryAfterMs || (error.code === 429 || error.code === 503 ? PAUSE_MS : 0);
}

/** Tells users what a service did: in its log, as a Kubernetes Event, and on the bus. */
export class EventRecorder {
  readonly #toBus: Outbox;
  readonly #toKubernetes: Outbox;
  /** When each ongoing event was last recorded, by key and then by series. */
  readonly #ongoing = new LRUCache<string, Map<string, number>>({ maxSize: MAX_ONGOING, sizeCalculation: () => 1 });
  readonly #recorded;

  constructor(
    private readonly service: { name: string; log: Logger; metrics: Metrics; bus: Bus; kube: Kube },
    topics: Topic[],
  ) {
    const { metrics, log } = service;
    const lost = metrics.counter('events_lost_total', 'Events that could not be delivered.', ['to']);
    const outbox = (to: string, options: Omit<OutboxOptions, 'onLost'>): Outbox =>
      new Outbox({
        ...options,
        onLost(error) {
          lost.inc({ to });
          log.warn({ to }, `an event was lost: ${messageOf(error)}`);
        },
      });
    const pauseAfterBusError = (error: unknown): number => (error instanceof BusUnreachable ? PAUSE_MS : 0);
    this.#toBus = outbox('bus', { concurrency: 256, perSecond: Infinity, pauseAfter: pauseAfterBusError });
    this.#toKubernetes = outbox('kubernetes', { concurrency: 8, perSecond: 200, pauseAfter: pauseAfterKubeError });
    this.#recorded = metrics.counter('events_total', 'What the service did or noticed.', ['topic', 'what']);
    // An alert on an increase would miss the first event of a series that did not start at zero.
    for (const topic of topics) for (const what of EVENT_KINDS[topic]) this.#recorded.inc({ topic, what }, 0);
  }

  /** Resolves after the first try, and never rejects: an event that cannot be delivered yet must not stop the work. */
  async record(event: ServiceEvent): Promise<void> {
    const { name: service, log, bus, kube } = this.service;
    const { regarding, topic, what, reason, severity, message, series, count = 1, data } = event;
    const { namespace, name, uid } = regarding;
    this.#recorded.inc({ topic, what });
    log[severity === 'Warning' ? 'warn' : 'info']({ object: keyOf(regarding), what, ...data }, message);
    const id = hash('sha256', `${seriesOf(event)} ${count}`).slice(0, 32);
    const occurrence = {
      id,
      service,
      topic,
      what,
      time: new Date(),
      data: { namespace, name, uid, severity, message, ...data },
    };
    const kubeEvent = { regarding, type: severity, message, series, count, component: `podtender-${service}` };
    await Promise.all([
      this.#toBus.add(id, () => publishEvent(bus, occurrence)),
      // A series is one Kubernetes Event, so of those that wait only the latest count is sent.
      reason &&
        this.#toKubernetes.add(`${reason} ${seriesOf(event)}`, () => recordEvent(kube, { ...kubeEvent, reason })),
    ]);
  }

  /**
   * Records lasting conditions. `events` are all that are true for this key now. Each is recorded when it first
   * appears, and again every `repeatMs` while it lasts, since Kubernetes drops an Event after an hour.
   */
  async recordOngoing(key: string, events: ServiceEvent[], repeatMs = Infinity): Promise<void> {
    const earlier = this.#ongoing.get(key);
    const told = new Map<string, number>();
    const now = Date.now();
    const recording = events.flatMap((event) => {
      const toldAt = earlier?.get(seriesOf(event));
      const due = toldAt === undefined || now - toldAt >= repeatMs;
      told.set(seriesOf(event), due ? now : toldAt);
      // Put the period in the series, so that replicas that repeat the event in the same period make one Event.
      const period = toldAt === undefined ? '' : ` ${Math.floor(now / repeatMs)}`;
      return due ? this.record({ ...event, series: event.series + period }) : [];
    });
    if (told.size > 0) this.#ongoing.set(key, told);
    else this.#ongoing.delete(key);
    await Promise.all(recording);
  }

  async close(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#toBus.close(signal), this.#toKubernetes.close(signal)]);
  }
}
