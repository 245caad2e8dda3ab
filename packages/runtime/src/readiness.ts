import type { Readiness } from '@podtender/async';
import type { Logger } from './log.ts';

const REPEAT_AFTER_MS = 60_000;
/** Limits how often a changed reason is logged, since a reason may contain a count that changes all the time. */
const NEW_REASON_AFTER_MS = 10_000;

/** Tracks what a service is waiting for. The service is ready when it waits for nothing. */
export class ReadinessTracker implements Readiness {
  readonly #topics = new Map<string, { reason: string; loggedAt: number }>();

  constructor(private readonly log: Logger) {}

  get waitingFor(): string[] {
    return [...this.#topics].map(([topic, { reason }]) => `${topic}: ${reason}`);
  }

  expect(topic: string, reason: string): void {
    this.#topics.set(topic, { reason, loggedAt: 0 });
  }

  waiting(topic: string, reason: string): void {
    const known = this.#topics.get(topic);
    const quietFor = known?.reason === reason ? REPEAT_AFTER_MS : NEW_REASON_AFTER_MS;
    const logged = known !== undefined && Date.now() - known.loggedAt < quietFor;
    this.#topics.set(topic, { reason, loggedAt: logged ? known.loggedAt : Date.now() });
    if (logged) return;
    this.log.warn(`waiting for ${topic}: ${reason}`);
  }

  settled(topic: string): void {
    if (this.#topics.get(topic)?.loggedAt) this.log.info(`no longer waiting for ${topic}`);
    this.#topics.delete(topic);
  }
}
