import type { Bus } from './bus.ts';
import { storedSequences } from './replay.ts';

export interface Published {
  /** 0 until the first publish is acknowledged. */
  sequence: number;
  /** Set while a write is in flight. */
  pending?: Promise<void> | undefined;
}

/** Records, by subject, what the single writer of a part of the state stream has published. */
export class PublishedIndex<Entry extends Published> {
  readonly entries: Map<string, Entry> = new Map();
  /** The highest acknowledged sequence. */
  sequence = 0;

  acknowledge(entry: Entry, sequence: number): void {
    entry.sequence = sequence;
    this.sequence = Math.max(this.sequence, sequence);
  }

  /** A NATS replica can silently lose single messages. Throws when the slice differs from what was published. */
  async audit(bus: Bus, filter: string, signal: AbortSignal): Promise<void> {
    const horizon = this.sequence;
    const subject = this.#firstDifference(await storedSequences(bus, filter, signal), horizon);
    if (subject !== undefined) throw new Error(`the stream differs from what was published, first at ${subject}`);
  }

  /** Finds a subject that is not stored as published. The scan may have missed writes after the sequence `horizon`. */
  #firstDifference(stored: ReadonlyMap<string, number>, horizon: number): string | undefined {
    for (const [subject, { sequence, pending }] of this.entries) {
      const found = stored.get(subject) ?? 0;
      if (!pending && (sequence <= horizon ? found !== sequence : found > sequence)) return subject;
    }
    return [...stored.keys()].find((subject) => !this.entries.has(subject));
  }
}
