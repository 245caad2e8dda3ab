import { hash } from 'node:crypto';
import type { Guard } from '@podtender/async';
import { PublishedIndex, scan, StateStore, type Bus, type StoredMessage } from '@podtender/bus';
import { stateFilter } from '@podtender/contracts';

const fingerprintOf = (text: string): string => hash('sha1', text, 'base64');

/** Writes one resource's messages, as their only writer. A subject is written by one call at a time. */
export class ResourceWriter {
  readonly index = new PublishedIndex<{ sequence: number; fingerprint: string }>();

  constructor(
    private readonly bus: Bus,
    private readonly guard: Guard,
    private readonly resource: string,
  ) {}

  sequenceOf(subject: string): number {
    return this.index.entries.get(subject)?.sequence ?? 0;
  }

  /** Reads back what earlier leaders wrote. */
  load(read: (message: StoredMessage) => void, signal: AbortSignal): Promise<void> {
    const onMessage = (message: StoredMessage): void => {
      this.#note(message.subject, message.sequence, fingerprintOf(message.text));
      read(message);
    };
    return scan(this.bus, { filter: stateFilter(this.resource), onMessage }, signal);
  }

  /** Writes nothing if the subject holds this already. Throws Conflict if someone else has written it. */
  async put(subject: string, text: string): Promise<void> {
    const fingerprint = fingerprintOf(text);
    if (this.index.entries.get(subject)?.fingerprint === fingerprint) return;
    this.guard.assertActive();
    this.#note(subject, await new StateStore(this.bus).put(subject, text, this.sequenceOf(subject)), fingerprint);
  }

  async remove(subject: string): Promise<void> {
    if (!this.index.entries.has(subject)) return;
    this.guard.assertActive();
    await new StateStore(this.bus).remove(this.sequenceOf(subject));
    this.index.entries.delete(subject);
  }

  audit(signal: AbortSignal): Promise<void> {
    return this.index.audit(this.bus, stateFilter(this.resource), signal);
  }

  #note(subject: string, sequence: number, fingerprint: string): void {
    const entry = { sequence, fingerprint };
    this.index.entries.set(subject, entry);
    this.index.acknowledge(entry, sequence);
  }
}
