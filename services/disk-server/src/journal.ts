// The writes that were answered and that Azure may not have yet, in a file that outlives the server's process. It need
// not outlive the machine, whose file systems would go with it, so nothing is synced.
//
// The file begins with a table of slots, and the data follows. A slot is filled after its data, so a write that is torn
// has no slot, and was never answered. A slot is emptied as soon as its write has landed and before any later write to
// the same place is sent, so a replay never puts old data over new.
import { closeSync, constants, openSync, readSync, writeSync } from 'node:fs';
import { MAX_CALL_BYTES } from '@podtender/disks/blob';
import type { IoQueue } from './io-queue.ts';

const SLOTS = 256;
const FIELDS = 4;
const SLOT_BYTES = FIELDS * Float64Array.BYTES_PER_ELEMENT;
const TABLE_BYTES = SLOTS * SLOT_BYTES;
const EMPTY_SLOT = new Float64Array(FIELDS);

interface Entry {
  slot: number;
  /** Counts from 1, in the order of the writes. */
  serial: number;
  /** The write's offset on the disk. */
  offset: number;
  length: number;
  /** The data's position in the journal file. */
  position: number;
}

export interface JournalOptions {
  queue: IoQueue;
  /** The most data that the file may hold. */
  limitBytes: number;
  /** Called if an acknowledged write is lost, or could be replayed over a later one. */
  onBroken(reason: string): void;
}

export class Journal {
  #file: number | undefined;
  /** Sorted by `position`. */
  readonly #entries: Entry[] = [];
  readonly #freeSlots = new Set(Array.from({ length: SLOTS }, (_, slot) => slot));
  #serial = 0;

  /** Queues the writes that an earlier server left in the file. */
  constructor(
    path: string,
    private readonly options: JournalOptions,
  ) {
    const file = (this.#file = openSync(path, constants.O_RDWR | constants.O_CREAT, 0o600));
    const table = new Float64Array(SLOTS * FIELDS);
    readSync(file, table, 0, TABLE_BYTES, 0);
    const left = [...this.#freeSlots].flatMap((slot): Entry[] => {
      const [serial = 0, offset = 0, length = 0, position = 0] = table.subarray(slot * FIELDS);
      return serial === 0 ? [] : [{ slot, serial, offset, length, position }];
    });
    for (const entry of left.sort((a, b) => a.serial - b.serial)) {
      const data = Buffer.allocUnsafeSlow(Math.min(entry.length, MAX_CALL_BYTES));
      if (readSync(file, data, 0, data.length, entry.position) === entry.length) void this.#send(entry, data);
      else options.onBroken("its journal on the node's disk is damaged");
    }
  }

  /**
   * Journals and queues a write, so that it can be acknowledged at once. Resolves when `data` may be reused. Returns
   * undefined, and queues nothing, if the journal or the node's disk has no room.
   */
  take(offset: number, data: Buffer): Promise<void> | undefined {
    const { length } = data;
    const [slot] = this.#freeSlots;
    const position = this.#roomFor(length);
    // Skip a write that needs several requests: it lands in parts, and a later write could overtake one.
    if (slot === undefined || position === undefined || length > MAX_CALL_BYTES) return undefined;
    const serial = this.#serial + 1;
    const kept =
      this.#put(data, position) && this.#put(Float64Array.of(serial, offset, length, position), slot * SLOT_BYTES);
    return kept ? this.#send({ slot, serial, offset, length, position }, data) : undefined;
  }

  /** Leaves the file as it is, for the next server. */
  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  async #send(entry: Entry, data: Buffer): Promise<void> {
    this.#serial = entry.serial;
    this.#freeSlots.delete(entry.slot);
    this.#entries.splice(this.#entries.findLastIndex(({ position }) => position < entry.position) + 1, 0, entry);
    try {
      await this.options.queue.write(entry.offset, data, { urgent: false });
    } catch {
      // The volume has failed, and the next flush says so.
      return;
    }
    if (this.#file !== undefined && !this.#put(EMPTY_SLOT, entry.slot * SLOT_BYTES))
      return this.options.onBroken("its journal on the node's disk cannot be written");
    this.#entries.splice(this.#entries.indexOf(entry), 1);
    this.#freeSlots.add(entry.slot);
  }

  /** The first gap that fits, which keeps the file small and its pages in memory. */
  #roomFor(length: number): number | undefined {
    let start = TABLE_BYTES;
    for (const entry of this.#entries) {
      if (entry.position - start >= length) break;
      start = entry.position + entry.length;
    }
    return start + length <= TABLE_BYTES + this.options.limitBytes ? start : undefined;
  }

  #put(bytes: NodeJS.ArrayBufferView, position: number): boolean {
    try {
      return (
        this.#file !== undefined && writeSync(this.#file, bytes, 0, bytes.byteLength, position) === bytes.byteLength
      );
    } catch {
      return false;
    }
  }
}
