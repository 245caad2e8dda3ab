import { closeSync, openSync, readSync } from 'node:fs';

/** Once a buffer of several MiB has been freed, glibc keeps twice as much free memory in each thread's arena. */
const CHUNK_BYTES = 32 * 1024;

/** Reads no further than the limit, so a device or a pipe that never ends is refused at once. */
export function readSmallFile(path: string, maxMib: number, kind: string): Buffer {
  const [chunk, parts]: [Buffer, Buffer[]] = [Buffer.allocUnsafe(CHUNK_BYTES), []];
  const file = openSync(path, 'r');
  try {
    for (let read, length = 0; (read = readSync(file, chunk)) > 0;) {
      length += read;
      if (length > maxMib * 2 ** 20) throw new Error(`it is larger than ${maxMib} MiB, the limit for ${kind}`);
      parts.push(Buffer.from(chunk.subarray(0, read)));
    }
  } finally {
    closeSync(file);
  }
  return Buffer.concat(parts);
}
