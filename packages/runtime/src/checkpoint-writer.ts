import { Wake } from '@podtender/async';
import { syncSubject, type Checkpoint } from '@podtender/contracts';
import type { LeaderSettings } from './settings.ts';

type Position = Pick<Checkpoint, 'phase' | 'sequence' | 'objects' | 'epoch'> & Partial<Checkpoint>;

export interface CheckpointOptions {
  resource: string;
  namespace?: string | undefined;
  writer: { name: string; replica: string; settings: LeaderSettings };
  /** The stream sequence of the stored checkpoint; 0 if there is none. */
  sequence: number;
  /** Replaces the message at a sequence, and gives the new one. */
  put(subject: string, text: string, replaces: number): Promise<number>;
}

/** Writes a feed's checkpoint, which is also its heartbeat. Each write replaces the last, or fails. */
export class CheckpointWriter {
  readonly #due = new Wake();
  #sequence: number;

  constructor(private readonly options: CheckpointOptions) {
    this.#sequence = options.sequence;
  }

  /** Calls must not overlap, since each write needs the sequence of the previous one. */
  async write(position: Position): Promise<void> {
    const { resource, namespace, writer } = this.options;
    const checkpoint: Checkpoint = {
      v: 1,
      resource,
      namespace,
      service: writer.name,
      writer: writer.replica,
      synced: position.phase === 'watching',
      time: new Date().toISOString(),
      staleAfterSeconds: writer.settings.staleAfter / 1000,
      tombstoneSeconds: writer.settings.tombstoneTtl / 1000,
      ...position,
    };
    this.#sequence = await this.options.put(
      syncSubject(resource, namespace),
      JSON.stringify(checkpoint),
      this.#sequence,
    );
  }

  /** Brings the next heartbeat forward. */
  soon(): void {
    this.#due.call();
  }

  /** Calls `save` at each heartbeat, until the signal aborts. */
  async beat(save: () => Promise<void>, signal: AbortSignal): Promise<void> {
    for (;;) {
      await this.#due.wait(this.options.writer.settings.heartbeatInterval, signal);
      if (signal.aborted) return;
      await save();
    }
  }
}
