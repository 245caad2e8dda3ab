import { randomBytes } from 'node:crypto';
import { FOOTER_BYTES, GIB, whyBadFooter } from '@podtender/disks';
import { expect } from 'vitest';
import { DiskEnv } from '../../support/disk-env.ts';
import { test as base } from '../../support/fixtures.ts';

export const test = base.extend({
  diskEnv: async ({ testEnv, azurite }, use) => {
    const diskEnv = new DiskEnv(testEnv, azurite);
    try {
      await use(await diskEnv.open());
    } finally {
      await diskEnv.close();
    }
  },
});

/** Writes to the start, the middle and the last page of a disk of 1 GiB. Gives what checks a disk for that. */
export async function fill(blob, middleBytes = 4096) {
  const pieces = [
    [0, randomBytes(1024)],
    [GIB / 2, randomBytes(middleBytes)],
    [GIB - 512, randomBytes(512)],
  ];
  for (const [offset, bytes] of pieces) {
    for (let at = 0; at < bytes.length; at += 2 ** 22) {
      const chunk = bytes.subarray(at, at + 2 ** 22);
      await blob.uploadPages(chunk, offset + at, chunk.length);
    }
  }
  return async (other = blob) => {
    for (const [offset, bytes] of pieces) {
      expect((await other.downloadToBuffer(offset, bytes.length)).equals(bytes), `the data at ${offset}`).toBe(true);
    }
  };
}

/** A fixed VHD of this size, that nobody holds and that nothing is left to do on. */
export async function expectWhole(blob, gib) {
  const { contentLength, leaseStatus, metadata } = await blob.getProperties();
  expect([contentLength, leaseStatus]).toEqual([gib * GIB + FOOTER_BYTES, 'unlocked']);
  expect(Object.keys(metadata).join()).not.toMatch(/growing|copying/);
  expect(whyBadFooter(await blob.downloadToBuffer(gib * GIB, FOOTER_BYTES), contentLength)).toBeUndefined();
  if (gib > 1)
    expect(await blob.downloadToBuffer(GIB, FOOTER_BYTES), 'where a smaller footer was').toEqual(
      Buffer.alloc(FOOTER_BYTES),
    );
}

export const cloneOf = (name, spec) => ({ dataSource: { kind: 'PersistentVolumeClaim', name }, ...spec });
