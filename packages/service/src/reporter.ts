import { hash } from 'node:crypto';
import { messageOf, waitFor } from '@podtender/async';
import { publishEvent } from '@podtender/bus';
import { EVENT_KINDS, keyOf, type Topic } from '@podtender/contracts';
import { recordEvent, type ObjectReference } from '@podtender/kube';
import type { ServiceContext } from './run.ts';

export interface Report {
  regarding: ObjectReference;
  /** With `what`, the end of the bus event's type. */
  topic: Topic;
  what: (typeof EVENT_KINDS)[Topic][number];
  /** The reason of the Kubernetes Event. Without one, nothing is written to the cluster. */
  reason?: string;
  severity: 'Normal' | 'Warning';
  message: string;
  /** With `count`, identifies the report: making the same one twice tells users once. */
  series: string;
  count?: number;
  data?: Record<string, unknown>;
}

const MAX_UNDELIVERED = 1000;
const RETRY = { timeoutMs: 120_000, intervalMs: 2000 };

/** Tells users what a service did: in its log, as a Kubernetes Event, and on the bus. */
export class Reporter {
  #undelivered = 0;
  readonly #reports;
  readonly #lost;

  constructor(
    private readonly context: Pick<ServiceContext, 'name' | 'log' | 'metrics' | 'bus' | 'kube'>,
    topics: Topic[],
  ) {
    this.#reports = context.metrics.counter('events_total', 'What the service did or noticed.', ['topic', 'what']);
    this.#lost = context.metrics.counter('events_lost_total', 'Events that could not be delivered.', ['to']);
    // An alert on an increase would miss the first event of a series that did not start at zero.
    for (const topic of topics) for (const what of EVENT_KINDS[topic]) this.#reports.inc({ topic, what }, 0);
  }

  /** Never rejects: a report that cannot be delivered must not stop the work. It is retried for two minutes. */
  async report({ regarding, topic, what, reason, severity, message, series, count = 1, data }: Report): Promise<void> {
    const { name: service, log, bus, kube } = this.context;
    const { namespace, name, uid } = regarding;
    this.#reports.inc({ topic, what });
    log[severity === 'Warning' ? 'warn' : 'info']({ object: keyOf(regarding), what, ...data }, message);
    const occurrence = {
      id: hash('sha256', `${uid} ${topic} ${what} ${series} ${count}`).slice(0, 32),
      service,
      topic,
      what,
      time: new Date(),
      data: { namespace, name, uid, severity, message, ...data },
    };
    const event = { regarding, type: severity, message, series, count, component: `podtender-${service}` };
    await Promise.all([
      this.#deliver('bus', () => publishEvent(bus, occurrence)),
      reason !== undefined && this.#deliver('kubernetes', () => recordEvent(kube, { ...event, reason })),
    ]);
  }

  async #deliver(to: string, send: () => Promise<void>): Promise<void> {
    try {
      await send();
    } catch (error) {
      void this.#retry(send, error).catch((last: unknown) => {
        this.#lost.inc({ to });
        this.context.log.warn({ to }, `an event was lost: ${messageOf(last)}`);
      });
    }
  }

  async #retry(send: () => Promise<void>, firstError: unknown): Promise<void> {
    if (this.#undelivered >= MAX_UNDELIVERED) throw firstError;
    this.#undelivered++;
    try {
      await waitFor('its delivery', () => send().then(() => true), RETRY);
    } finally {
      this.#undelivered--;
    }
  }
}
