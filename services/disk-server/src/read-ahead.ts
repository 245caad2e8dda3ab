import { MAX_CALL_BYTES } from '@podtender/disks/blob';
import { lengthOf } from './blob-calls.ts';
import type { BufferPool } from './buffers.ts';
import type { Pages } from './io-queue.ts';

const WINDOW_BYTES = MAX_CALL_BYTES;
const WINDOWS_AHEAD = 2;
const MAX_WINDOWS = 3;
/** How many windows are tracked in `#demand`, which is enough for a few concurrent readers. */
const MAX_WATCHED = 8;
const UNUSED_FOR_MS = 1000;

interface Window {
  data: Buffer;
  filled: Promise<void>;
  unreadBytes: number;
  /** A reference count: the cache, the request that fills the window, and each read that waits for it. */
  users: number;
  expiry?: NodeJS.Timeout;
}

/**
 * Fetches ahead of a sequential reader, in the largest requests. The kernel asks for half a MiB at a time, and Azure
 * charges and limits by the request. No read may be in flight together with a write that it overlaps.
 */
export class ReadAhead implements Pages {
  readonly #windows = new Map<number, Window>();
  /** The bytes lately read in each window, the least recent first. */
  readonly #demand = new Map<number, number>();

  constructor(
    private readonly pages: Pages,
    private sizeBytes: number,
    private readonly pool: BufferPool,
  ) {}

  get sound(): boolean {
    return this.pages.sound;
  }

  async read(offset: number, into: Buffer[]): Promise<void> {
    const [first, last] = spanOf(offset, lengthOf(into));
    const fetched = this.sound && this.#windows.has(first) && this.#windows.has(last);
    const done = fetched ? this.#copy(offset, into) : this.pages.read(offset, into);
    this.#prefetchIfSequential(last, lengthOf(into));
    await done;
  }

  write(offset: number, data: Buffer[]): Promise<void> {
    return this.pages.write(offset, data).finally(() => this.#forget(offset, lengthOf(data)));
  }

  clear(offset: number, length: number): Promise<void> {
    return this.pages.clear(offset, length).finally(() => this.#forget(offset, length));
  }

  growTo(sizeBytes: number): void {
    // Drop the cache, since the window at the old end of the disk may be shorter than a full one.
    this.#forget(0, this.sizeBytes);
    this.sizeBytes = sizeBytes;
  }

  async #copy(offset: number, into: Buffer[]): Promise<void> {
    const copies: Promise<void>[] = [];
    let at = offset;
    for (const buffer of into) {
      for (let done = 0; done < buffer.length;) {
        const part = buffer.subarray(done, done + WINDOW_BYTES - (at % WINDOW_BYTES));
        copies.push(this.#copyPart(at, part));
        done += part.length;
        at += part.length;
      }
    }
    await Promise.allSettled(copies);
    await Promise.all(copies);
  }

  async #copyPart(offset: number, part: Buffer): Promise<void> {
    const index = Math.floor(offset / WINDOW_BYTES);
    const window = this.#windows.get(index);
    if (!window) return this.pages.read(offset, [part]);
    window.users++;
    try {
      await window.filled;
      window.data.copy(part, 0, offset % WINDOW_BYTES);
      window.expiry?.refresh();
      window.unreadBytes -= part.length;
      if (window.unreadBytes <= 0) this.#drop(index, window);
    } finally {
      this.#leave(window);
    }
  }

  /** Reads come out of order, so a reader counts as sequential once it has covered most of two windows in a row. */
  #prefetchIfSequential(index: number, bytes: number): void {
    const demand = (this.#demand.get(index) ?? 0) + bytes;
    this.#demand.delete(index);
    this.#demand.set(index, demand);
    const [stalest = 0] = this.#demand.keys();
    if (this.#demand.size > MAX_WATCHED) this.#demand.delete(stalest);
    if (Math.min(demand, this.#demand.get(index - 1) ?? 0) < WINDOW_BYTES / 2) return;
    for (let next = index + 1; next <= index + WINDOWS_AHEAD && next * WINDOW_BYTES < this.sizeBytes; next++) {
      if (this.#windows.size < MAX_WINDOWS && !this.#windows.has(next) && !this.#demand.has(next)) this.#fetch(next);
    }
  }

  #fetch(index: number): void {
    const offset = index * WINDOW_BYTES;
    const data = this.pool.take(Math.min(WINDOW_BYTES, this.sizeBytes - offset));
    const window: Window = { data, filled: this.pages.read(offset, [data]), unreadBytes: data.length, users: 2 };
    this.#windows.set(index, window);
    const arrived = (): void => {
      window.expiry = setTimeout(() => this.#drop(index, window), UNUSED_FOR_MS).unref();
      this.#leave(window);
    };
    window.filled.then(arrived, arrived);
  }

  /** Drops the windows that a finished write overlaps, since their data, fetched or in flight, may be stale. */
  #forget(offset: number, length: number): void {
    const [first, last] = spanOf(offset, length);
    for (const [index, window] of this.#windows) if (index >= first && index <= last) this.#drop(index, window);
  }

  #drop(index: number, window: Window): void {
    if (this.#windows.get(index) !== window) return;
    this.#windows.delete(index);
    this.#leave(window);
  }

  #leave(window: Window): void {
    if (--window.users > 0) return;
    clearTimeout(window.expiry);
    this.pool.giveBack(window.data);
  }
}

/** The first and the last window that a range touches. */
function spanOf(offset: number, length: number): [number, number] {
  return [Math.floor(offset / WINDOW_BYTES), Math.floor((offset + length - 1) / WINDOW_BYTES)];
}
