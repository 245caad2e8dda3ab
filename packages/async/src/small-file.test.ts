import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readSmallFile } from './small-file.ts';

function fileWith(bytes) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-small-file-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, 'file'), bytes);
  return join(dir, 'file');
}

test.for([0, 100_001, 2 ** 20])('a file of %d bytes is read whole', (size) => {
  const bytes = randomBytes(size);
  expect(readSmallFile(fileWith(bytes), 1, 'a test').equals(bytes)).toBe(true);
});

test('one byte over the limit is refused, and so is a device that never ends', () => {
  for (const path of [fileWith(Buffer.alloc(2 ** 20 + 1)), '/dev/zero'])
    expect(() => readSmallFile(path, 1, 'a test')).toThrow('it is larger than 1 MiB, the limit for a test');
});
