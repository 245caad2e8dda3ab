import { hash } from 'node:crypto';
import { scan, StateStore, storedSequences, type Bus, type StoredMessage } from '@podtender/bus';
import { stateFilter } from '@podtender/contracts';
import type { Term } from '@podtender/kube';

const fingerprint = (text: string): string => hash('sha1', text, 'base64');

/** One resource's messages, for their only writer. A subject is written by one call at a time. */
export class Shelf {
  /** The highest sequence written or read. */
  sequence = 0;
  readonly #held = new Map<string, { sequence: number; fingerprint: string }>();
  readonly #store: StateStore;

  constructor(
    private readonly bus: Bus,
    private readonly term: Term,
    private readonly resource: string,
  ) {
    this.#store = new StateStore(bus);
  }

  subjects(): string[] {
    return [...this.#held.keys()];
  }

  sequenceOf(subject: string): number {
    return this.#held.get(subject)?.sequence ?? 0;
  }

  /** Reads back what earlier leaders wrote. */
  load(read: (message: StoredMessage) => void, signal: AbortSignal): Promise<void> {
    const onMessage = (message: StoredMessage): void => {
      this.#hold(message.subject, message.sequence, fingerprint(message.text));
      read(message);
    };
    return scan(this.bus, { filter: stateFilter(this.resource), onMessage }, signal);
  }

  /** Writes nothing if the subject holds this already. Throws Conflict if someone else has written it. */
  async put(subject: string, text: string): Promise<void> {
    const print = fingerprint(text);
    if (this.#held.get(subject)?.fingerprint === print) return;
    this.term.assertHeld();
    this.#hold(subject, await this.#store.put(subject, text, this.sequenceOf(subject)), print);
  }

  async remove(subject: string): Promise<void> {
    if (!this.#held.has(subject)) return;
    this.term.assertHeld();
    await this.#store.remove(this.sequenceOf(subject));
    this.#held.delete(subject);
  }

  /** Throws when the stream has lost or gained a message. Nothing may be written meanwhile. */
  async audit(signal: AbortSignal): Promise<void> {
    const stored = await storedSequences(this.bus, stateFilter(this.resource), signal);
    const whole =
      stored.size === this.#held.size && [...stored].every(([subject, at]) => this.sequenceOf(subject) === at);
    if (!whole) throw new Error(`the stream's ${this.resource} differ from what was published`);
  }

  #hold(subject: string, sequence: number, print: string): void {
    this.#held.set(subject, { sequence, fingerprint: print });
    this.sequence = Math.max(this.sequence, sequence);
  }
}
