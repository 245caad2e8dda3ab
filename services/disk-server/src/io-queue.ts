import { MAX_CALL_BYTES } from '@podtender/disks/blob';

/** The storage behind a disk. After one call has failed, all later ones do. */
export interface Pages {
  /** Whether a write that is accepted now can be expected to reach Azure. */
  readonly sound: boolean;
  read(offset: number, into: Buffer[]): Promise<void>;
  write(offset: number, data: Buffer[]): Promise<void>;
  clear(offset: number, length: number): Promise<void>;
}

interface Piece {
  kind: 'read' | 'write' | 'clear';
  start: number;
  end: number;
  /** Empty for a clear. */
  data: Buffer[];
  /** Until this `performance.now()`, a non-urgent write may be held back to merge with adjacent ones. */
  lingersUntil: number;
  /** How many earlier pieces must end before this one may start. */
  blockers: number;
  blocks: Piece[];
  started: boolean;
  done: Promise<void>;
  settle(outcome: Promise<void>): void;
}

/** Adjacent pieces of one kind, which are sent as one request. */
interface Run {
  kind: Piece['kind'];
  start: number;
  end: number;
  pieces: Piece[];
  /** The run has reached the size limit of one request. */
  full: boolean;
}

/** How long to hold a write back: long enough for the next piece of a sequential stream to arrive. */
const LINGER_MS = 10;

function conflict(a: Piece, b: Piece): boolean {
  return a.start < b.end && b.start < a.end && (a.kind !== 'read' || b.kind !== 'read');
}

/** Takes `first` and its neighbours out of `ready`. */
function runAround(first: Piece, ready: Set<Piece>): Run {
  const { kind } = first;
  const limit = kind === 'clear' ? Infinity : MAX_CALL_BYTES;
  const run: Run = { kind, start: first.start, end: first.end, pieces: [first], full: false };
  ready.delete(first);
  for (let known = 0; known < run.pieces.length;) {
    known = run.pieces.length;
    for (const piece of ready) {
      if (piece.kind !== kind || (piece.start !== run.end && piece.end !== run.start)) continue;
      const [start, end] = [Math.min(run.start, piece.start), Math.max(run.end, piece.end)];
      run.full ||= end - start >= limit;
      if (end - start > limit) continue;
      run.pieces[start < run.start ? 'unshift' : 'push'](piece);
      Object.assign(run, { start, end });
      ready.delete(piece);
    }
  }
  run.full ||= run.end - run.start >= limit;
  return run;
}

/**
 * Turns a disk's reads and writes into a few parallel requests. Overlapping ones take effect in arrival order, and
 * adjacent ones are merged. The caller limits how many are queued.
 */
export class IoQueue {
  /** In the order in which they came. */
  readonly #pieces = new Set<Piece>();
  readonly #running = new Set<Run>();
  #flushes = 0;
  #paused = false;
  #lostWrite: Promise<void> | undefined;
  #scheduled = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly pages: Pages,
    private readonly parallelRequests: number,
  ) {}

  get sound(): boolean {
    return this.pages.sound && this.#lostWrite === undefined;
  }

  read(offset: number, into: Buffer): Promise<void> {
    return this.#addSplit({ kind: 'read', lingersUntil: 0 }, offset, into);
  }

  /** Resolves when the service has the data. */
  write(offset: number, data: Buffer, { urgent }: { urgent: boolean }): Promise<void> {
    return this.#addSplit({ kind: 'write', lingersUntil: urgent ? 0 : performance.now() + LINGER_MS }, offset, data);
  }

  clear(offset: number, length: number): Promise<void> {
    return length === 0
      ? Promise.resolve()
      : this.#add({ kind: 'clear', lingersUntil: 0, start: offset, end: offset + length, data: [] });
  }

  /** Resolves when the service has every earlier write, and rejects if it will never have one of them. */
  async flush(): Promise<void> {
    this.#flushes++;
    this.#schedule();
    await Promise.allSettled([...this.#pieces].flatMap(({ kind, done }) => (kind === 'read' ? [] : done)));
    this.#flushes--;
    await this.#lostWrite;
  }

  /** Runs `work` while no request is in flight. Calls must not overlap. */
  async whilePaused<T>(work: () => Promise<T>): Promise<T> {
    this.#paused = true;
    try {
      await Promise.allSettled([...this.#pieces].flatMap(({ started, done }) => (started ? done : [])));
      return await work();
    } finally {
      this.#paused = false;
      this.#schedule();
    }
  }

  async #addSplit(how: Pick<Piece, 'kind' | 'lingersUntil'>, offset: number, buffer: Buffer): Promise<void> {
    const parts: Promise<void>[] = [];
    for (let at = 0; at < buffer.length; at += MAX_CALL_BYTES) {
      const part = buffer.subarray(at, at + MAX_CALL_BYTES);
      parts.push(this.#add({ ...how, start: offset + at, end: offset + at + part.length, data: [part] }));
    }
    // The caller reuses the buffer, so even a failure waits for every part.
    if (parts.length > 1) await Promise.allSettled(parts);
    await Promise.all(parts);
  }

  #add(range: Pick<Piece, 'kind' | 'lingersUntil' | 'start' | 'end' | 'data'>): Promise<void> {
    let settle: Piece['settle'] = () => undefined;
    const done = new Promise<void>((resolve) => (settle = resolve));
    const piece: Piece = { ...range, blockers: 0, blocks: [], started: false, done, settle };
    for (const earlier of this.#pieces) {
      if (!conflict(earlier, piece)) continue;
      earlier.blocks.push(piece);
      piece.blockers++;
    }
    this.#pieces.add(piece);
    this.#schedule();
    return done;
  }

  /** Starts requests on the next turn of the event loop, so that pieces that arrive together are merged. */
  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      this.#startRuns();
    });
  }

  #startRuns(): void {
    if (this.#paused) return;
    const ready = new Set([...this.#pieces].filter(({ started, blockers }) => !started && blockers === 0));
    for (const piece of ready) {
      if (this.#running.size >= this.parallelRequests) return;
      const run = runAround(piece, ready);
      if (!this.#mayStillGrow(run)) void this.#perform(run);
    }
  }

  /** Whether to hold a write back so that more can merge into it. Never if a flush or another request waits for it. */
  #mayStillGrow({ full, start, pieces }: Run): boolean {
    if (full || this.#flushes > 0) return false;
    if (pieces.some(({ lingersUntil, blocks }) => lingersUntil === 0 || blocks.length > 0)) return false;
    if ([...this.#running].some(({ kind, end }) => kind === 'write' && end === start)) return true;
    const now = performance.now();
    if (pieces.every(({ lingersUntil }) => lingersUntil <= now)) return false;
    if (this.#timer) return true;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#startRuns();
    }, LINGER_MS);
    return true;
  }

  async #perform(run: Run): Promise<void> {
    const { kind, start, end, pieces } = run;
    this.#running.add(run);
    for (const piece of pieces) piece.started = true;
    const buffers = pieces.flatMap(({ data }) => data);
    const outcome = kind === 'clear' ? this.pages.clear(start, end - start) : this.pages[kind](start, buffers);
    await outcome.catch(() => {
      if (kind !== 'read') this.#lostWrite = outcome;
    });
    this.#running.delete(run);
    for (const piece of pieces) {
      this.#pieces.delete(piece);
      for (const later of piece.blocks) later.blockers--;
      piece.settle(outcome);
    }
    this.#schedule();
  }
}
