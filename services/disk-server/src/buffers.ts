import { MAX_CALL_BYTES } from '@podtender/disks/blob';
import { collectGarbage } from './garbage.ts';

const MIN_BYTES = 4096;
const MAX_SPARE_BYTES = 16 * 2 ** 20;
/** If no spare buffer fits and the spares exceed this, the workload has changed, and the pool is emptied. */
const MAX_MISFIT_BYTES = 8 * 2 ** 20;
const IDLE_MS = 10_000;

/** What `take` sets aside for this many bytes. */
export function capacityFor(bytes: number): number {
  return bytes > MAX_CALL_BYTES ? bytes : Math.max(MIN_BYTES, 2 ** Math.ceil(Math.log2(bytes)));
}

/** Reuses request buffers across all volumes. They live long enough that only a full GC would free them. */
export class BufferPool {
  readonly #spare = new Map<number, ArrayBufferLike[]>();
  #spareBytes = 0;
  readonly #idle = setTimeout(() => this.#empty(), IDLE_MS).unref();

  /** Returns a buffer that is not zeroed. */
  take(bytes: number): Buffer {
    const capacity = capacityFor(bytes);
    const spare = this.#spare.get(capacity)?.pop();
    if (spare) this.#spareBytes -= capacity;
    else if (this.#spareBytes > MAX_MISFIT_BYTES) this.#empty();
    return Buffer.from(spare ?? Buffer.allocUnsafeSlow(capacity).buffer, 0, bytes);
  }

  giveBack({ buffer }: Buffer): void {
    const capacity = buffer.byteLength;
    this.#idle.refresh();
    if (capacity > MAX_CALL_BYTES) return;
    if (this.#spareBytes + capacity > MAX_SPARE_BYTES) this.#empty();
    const sameSize = this.#spare.get(capacity) ?? [];
    this.#spare.set(capacity, sameSize);
    sameSize.push(buffer);
    this.#spareBytes += capacity;
  }

  #empty(): void {
    this.#spare.clear();
    this.#spareBytes = 0;
    collectGarbage();
  }
}
