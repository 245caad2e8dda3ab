// How each sink is doing, for the metrics and for `podtender status`.
import type { Manager } from '@podtender/runtime';

/** How long `podtender status` reports an event that a sink rejected. */
const SHOWN_MS = 3_600_000;

export class SinkHealth {
  readonly #failures = new Map<string, string>();
  readonly #rejections = new Map<string, { count: number; last: string; at: number }>();
  readonly #undelivered;

  constructor(private readonly manager: Pick<Manager, 'log' | 'metrics'>) {
    const help = 'Events that a sink rejected, or was down for too long to get.';
    this.#undelivered = manager.metrics.counter('incident_events_undelivered_total', help, ['sink', 'why']);
  }

  get troubles(): string[] {
    const rejections = [...this.#rejections].filter(([, { at }]) => Date.now() - at < SHOWN_MS);
    return [
      ...[...this.#failures].map(([sink, why]) => `its sink ${sink} fails: ${why}`),
      ...rejections.map(
        ([sink, { count, last }]) =>
          `its sink ${sink} has rejected ${count} of its events, which were dropped; the last: ${last}`,
      ),
    ];
  }

  isDown(sink: string): boolean {
    return this.#failures.has(sink);
  }

  succeeded(sink: string): void {
    this.#failures.delete(sink);
  }

  failed(sink: string, why: string): void {
    this.#failures.set(sink, why);
  }

  rejected(sink: string, event: string, why: string): void {
    const count = (this.#rejections.get(sink)?.count ?? 0) + 1;
    this.#rejections.set(sink, { count, last: `${event} (${why})`, at: Date.now() });
    this.#undelivered.inc({ sink, why: 'rejected' });
    this.manager.log.warn({ sink, event }, `dropped an event: ${why}`);
  }

  dropped(sink: string, incident: string): void {
    this.#undelivered.inc({ sink, why: 'dropped' });
    this.manager.log.warn({ sink, incident }, 'gave up reporting a resolved incident');
  }

  clear(): void {
    this.#failures.clear();
    this.#rejections.clear();
  }
}
