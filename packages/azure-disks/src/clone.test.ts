import fc from 'fast-check';
import { expect, test } from 'vitest';
import { chunksOf } from './clone.ts';

const MIB = 2 ** 20;

test('chunks cover every written range, in order, and each fits one call', () => {
  const pages = fc.oneof(fc.integer({ min: 1, max: 200 }), fc.integer({ min: 1, max: 30_000 }));
  const property = fc.property(fc.array(fc.tuple(pages, pages), { maxLength: 30 }), (layout) => {
    let end = 0;
    const ranges = layout.map(([gap, length]) => ({
      offset: (end += (gap - 1 + length) * 512) - length * 512,
      count: length * 512,
    }));
    const chunks = chunksOf(ranges);
    chunks.forEach(({ offset, count }, index) => {
      expect(count > 0 && count <= 4 * MIB && offset + count <= (chunks[index + 1]?.offset ?? end)).toBe(true);
    });
    for (const { offset, count } of ranges) {
      const overlaps = chunks.map(
        (chunk) => Math.min(offset + count, chunk.offset + chunk.count) - Math.max(offset, chunk.offset),
      );
      expect(overlaps.reduce((sum, bytes) => sum + Math.max(0, bytes), 0)).toBe(count);
    }
  });
  fc.assert(property, { seed: 1 });
});

test('ranges close together share a call, and a wide gap stays unwritten', () => {
  const ranges = [0, 8192, MIB].map((offset) => ({ offset, count: 512 }));
  expect(chunksOf(ranges)).toEqual([
    { offset: 0, count: 8704 },
    { offset: MIB, count: 512 },
  ]);
});
