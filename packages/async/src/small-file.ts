import { closeSync, openSync, readSync } from 'node:fs';

/** Reads no further than the limit, so a device or a pipe that never ends is refused at once. */
export function readSmallFile(path: string, maxMib: number, kind: string): Buffer {
  const buffer = Buffer.allocUnsafe(maxMib * 2 ** 20 + 1);
  const file = openSync(path, 'r');
  let length = 0;
  try {
    for (let read; (read = readSync(file, buffer, length, buffer.length - length, null)) > 0;) length += read;
  } finally {
    closeSync(file);
  }
  if (length === buffer.length) throw new Error(`it is larger than ${maxMib} MiB, the limit for ${kind}`);
  return buffer.subarray(0, length);
}
