import { Wake } from '@podtender/async';
import { STATE_STREAM } from '@podtender/contracts';
import type { JsMsg } from 'nats';
import type { Bus } from './bus.ts';
import { JetStreamCode } from './errors.ts';
import { pullWhile } from './pull.ts';
import { addReplayConsumer, isOnLeader, removeConsumer, type Slice } from './replay-consumer.ts';

export interface StoredMessage {
  subject: string;
  sequence: number;
  text: string;
  header(name: string): string | undefined;
  /** When it was stored, in milliseconds since 1970. */
  time(): number;
}

export interface ReplayOptions extends Slice {
  batch?: number;
  onMessage(message: StoredMessage): void;
}

const REREAD_HEAD_MS = 250;
/** Kept small: the writer's publish acks share the connection with its audit, and would queue behind large batches. */
const AUDIT_BATCH = 100;

/** A reader's place in a slice of a stream. */
export class Position {
  cursor = 0;
  #delivered = 0;
  #awaited = Infinity;
  readonly #arrived = new Wake();

  constructor(
    private readonly readHead: () => Promise<number>,
    private readonly assertOnLeader: () => Promise<void>,
    private readonly stallMs: number,
  ) {}

  advance(sequence: number, delivery: number): void {
    if (delivery !== ++this.#delivered) throw new Error('a message was lost on its way from NATS');
    this.cursor = sequence;
    if (sequence >= this.#awaited) this.#arrived.call();
  }

  /**
   * Returns once the cursor has reached the slice's current last sequence (its head). The head is reread each round,
   * because objects replaced during the replay move past it, and the server's count of pending messages drifts.
   */
  async catchUp(signal: AbortSignal): Promise<void> {
    let progress = { cursor: this.cursor, at: performance.now() };
    let leaderCheckedAt = progress.at;
    for (;;) {
      signal.throwIfAborted();
      this.#awaited = await this.readHead();
      if (this.cursor >= this.#awaited) return;
      await this.#arrived.wait(REREAD_HEAD_MS, signal);
      if (this.cursor !== progress.cursor) progress = { cursor: this.cursor, at: performance.now() };
      else if (performance.now() - progress.at > this.stallMs) throw new Error('NATS has stopped delivering messages');
      // The head comes from the stream leader. A consumer on another replica may see lower sequences and never reach it.
      if (performance.now() - leaderCheckedAt > this.stallMs) {
        await this.assertOnLeader();
        leaderCheckedAt = performance.now();
      }
    }
  }
}

function stored(message: JsMsg, sequence: number): StoredMessage {
  return {
    subject: message.subject,
    sequence,
    text: message.string(),
    header: (name) => message.headers?.get(name) || undefined,
    time: () => message.info.timestampNanos / 1e6,
  };
}

/** Delivers a slice in order, and then its changes, for as long as `meanwhile` runs. Any break in that order throws. */
export async function replay(
  bus: Bus,
  options: ReplayOptions,
  signal: AbortSignal,
  meanwhile: (position: Position, signal: AbortSignal) => Promise<unknown>,
): Promise<void> {
  const { stream = STATE_STREAM, filter } = options;
  const { streams } = bus.manager;
  const consumer = await addReplayConsumer(bus, options);
  const readHead = async (): Promise<number> =>
    (await bus.call(() => streams.getMessage(stream, { last_by_subj: filter }), JetStreamCode.noMessage))?.seq ?? 0;
  const assertOnLeader = async (): Promise<void> => {
    if (!(await isOnLeader(bus, consumer))) throw new Error('another NATS server leads the stream now');
  };
  const position = new Position(readHead, assertOnLeader, bus.timeoutMs);
  const onMessage = (message: JsMsg): void => {
    const { streamSequence, deliverySequence } = message.info;
    position.advance(streamSequence, deliverySequence);
    options.onMessage(stored(message, streamSequence));
  };
  try {
    await pullWhile(bus, { consumer, onMessage, batch: options.batch }, signal, (scope) => meanwhile(position, scope));
  } finally {
    await removeConsumer(bus, consumer);
  }
}

/** Delivers everything that a slice holds now. A subject that changes meanwhile may come twice. */
export async function scan(bus: Bus, options: ReplayOptions, signal: AbortSignal): Promise<void> {
  await replay(bus, options, signal, (position, scope) => position.catchUp(scope));
  signal.throwIfAborted();
}

/** The sequence at which each subject of a slice is stored. */
export async function storedSequences(bus: Bus, filter: string, signal: AbortSignal): Promise<Map<string, number>> {
  const sequences = new Map<string, number>();
  const onMessage = ({ subject, sequence }: StoredMessage): void => void sequences.set(subject, sequence);
  await scan(bus, { filter, headersOnly: true, batch: AUDIT_BATCH, onMessage }, signal);
  return sequences;
}
