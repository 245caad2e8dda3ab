import { checkpointSchema, STATE_STREAM, syncFilter, type Checkpoint } from '@podtender/contracts';
import { headers, type StoredMsg } from 'nats';
import type { Bus } from './bus.ts';
import { decode } from './decode.ts';
import { JetStreamCode } from './errors.ts';
import { scan, type StoredMessage } from './replay.ts';

/** The subject does not hold what its writer last put there. */
export class Conflict extends Error {}

function stored(message: StoredMsg | undefined): StoredMessage | undefined {
  if (!message) return undefined;
  return {
    subject: message.subject,
    sequence: message.seq,
    text: message.string(),
    header: (name) => message.header.get(name) || undefined,
    time: () => message.time.getTime(),
  };
}

/** Reads and writes individual messages of the state stream, for the services that publish state. */
export class StateStore {
  constructor(private readonly bus: Bus) {}

  /** Replaces the message at sequence `replaces` (0: the subject must be empty), and gives the new sequence. */
  async put(subject: string, text: string, replaces: number, extra: Record<string, string> = {}): Promise<number> {
    const header = headers();
    for (const [name, value] of Object.entries(extra)) header.set(name, value);
    const options = { headers: header, expect: { lastSubjectSequence: replaces }, timeout: this.bus.timeoutMs };
    const ack = await this.bus.call(
      () => this.bus.jetstream.publish(subject, Buffer.from(text), options),
      JetStreamCode.wrongLastSequence,
    );
    if (!ack) throw new Conflict(`${subject} was changed or lost since it was last written`);
    return ack.seq;
  }

  async get(subject: string): Promise<StoredMessage | undefined> {
    if (await this.#mayBeInCreation()) return undefined;
    const request = () => this.bus.manager.streams.getMessage(STATE_STREAM, { last_by_subj: subject });
    return stored(await this.bus.call(request, JetStreamCode.noMessage));
  }

  /** Deletes one message. Does nothing if a newer message on its subject has already replaced it. */
  async remove(sequence: number): Promise<void> {
    const request = () => this.bus.manager.streams.deleteMessage(STATE_STREAM, sequence, false);
    await this.bus.call(request, JetStreamCode.messageDeleteFailed, JetStreamCode.sequenceNotFound);
  }

  /** NATS 2.9.10 crashes if asked for a message from a stream that it is still creating. Such a stream looks empty. */
  async #mayBeInCreation(): Promise<boolean> {
    if (!this.bus.connection.info?.version.startsWith('2.9.')) return false;
    return (await this.bus.call(() => this.bus.manager.streams.info(STATE_STREAM))).state.last_seq === 0;
  }
}

/** Every feed's checkpoint, with the sequence at which it is stored. */
export async function readCheckpoints(
  bus: Bus,
  signal: AbortSignal,
): Promise<{ checkpoint: Checkpoint; sequence: number }[]> {
  const found = new Map<string, { checkpoint: Checkpoint; sequence: number }>();
  const onMessage = (message: StoredMessage): void => {
    const checkpoint = decode(bus, message, checkpointSchema);
    if (checkpoint) found.set(message.subject, { checkpoint, sequence: message.sequence });
  };
  await scan(bus, { filter: syncFilter(), onMessage }, signal);
  return [...found.values()];
}
