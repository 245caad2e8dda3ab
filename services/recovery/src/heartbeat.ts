import { Wake } from '@podtender/async';
import { decode, StateStore } from '@podtender/bus';
import { APPLICATIONS, checkpointSchema, syncSubject, type Checkpoint } from '@podtender/contracts';
import type { LeaderContext } from './context.ts';

export type Standing = Pick<Checkpoint, 'reason' | 'sequence' | 'objects' | 'asOf'>;

const SUBJECT = syncSubject(APPLICATIONS);
const NAMES = { kind: 'Application', singular: 'application', shortNames: ['app', 'apps'], namespaced: true };

/** The checkpoint of the feed of applications. */
export class Heartbeat {
  readonly #wake = new Wake();
  /** A new leader cannot vouch for the old one's messages, so readers replay. */
  readonly #epoch = Date.now();
  #sequence = 0;

  constructor(private readonly context: LeaderContext) {}

  /** The last leader's checkpoint, if the bus still has it. */
  async load(): Promise<Checkpoint | undefined> {
    const message = await new StateStore(this.context.bus).get(SUBJECT);
    this.#sequence = message?.sequence ?? 0;
    return message && decode(this.context.bus, message, checkpointSchema);
  }

  soon(): void {
    this.#wake.call();
  }

  async run(standing: () => Standing, signal: AbortSignal): Promise<void> {
    const { bus, term, replica, settings } = this.context;
    while (!signal.aborted) {
      const now = standing();
      const checkpoint: Checkpoint = {
        v: 1,
        resource: APPLICATIONS,
        service: 'recovery',
        writer: replica,
        synced: now.reason === undefined,
        phase: now.reason === undefined ? 'watching' : 'recovering',
        time: new Date().toISOString(),
        staleAfterSeconds: settings.staleAfter / 1000,
        epoch: this.#epoch,
        tombstoneSeconds: settings.tombstoneTtl / 1000,
        names: NAMES,
        ...now,
      };
      term.assertHeld();
      this.#sequence = await new StateStore(bus).put(SUBJECT, JSON.stringify(checkpoint), this.#sequence);
      await this.#wake.wait(settings.heartbeatInterval, signal);
    }
  }
}
