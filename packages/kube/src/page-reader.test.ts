import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PageReader } from './page-reader.ts';

const metadata = { resourceVersion: '7', continue: 'next' };
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('},{"metadata":', '}]},"spec":', ',"managedFields":[', '"items":[', '}]},', '🦀'),
);
const managedFields = fc.array(
  text.map((key) => ({ manager: 'm', fieldsV1: { [key]: {} } })),
  { minLength: 1, maxLength: 2 },
);
const inOrder = (model) => fc.record(model, { requiredKeys: Object.keys(model).slice(0, 1), noNullPrototype: true });
const item = inOrder({
  metadata: inOrder({ name: text, annotations: text.map((key) => ({ [key]: key })), managedFields }),
  data: fc.constant({ list: [{ a: 1 }] }),
  spec: inOrder({ note: text, templates: fc.array(inOrder({ metadata: inOrder({ name: text }) }), { maxLength: 3 }) }),
});
const plain = (items) => JSON.stringify(items, (key, value) => (key === 'managedFields' ? undefined : value));

function read(body, chunkSize) {
  const reader = new PageReader();
  const bytes = Buffer.from(body);
  const early = [];
  for (let at = 0; at < bytes.length; at += chunkSize) early.push(...reader.push(bytes.subarray(at, at + chunkSize)));
  return { early, items: [...early, ...reader.end()], metadata: reader.metadata };
}

test('however a page is cut, and whatever its strings hold, it gives the items of one JSON.parse', () => {
  const property = fc.property(
    fc.array(item, { maxLength: 5 }),
    fc.integer({ min: 1, max: 400 }),
    fc.boolean(),
    (items, size, builtIn) => {
      const page = read(
        JSON.stringify(builtIn ? { kind: 'List', metadata, items } : { items, kind: 'List', metadata }),
        size,
      );
      expect([plain(page.items), page.metadata]).toEqual([plain(items), metadata]);
      expect(page.early).toHaveLength(builtIn ? Math.max(0, items.length - 1) : 0);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('a page that is cut short is an error, and never a shorter list', () => {
  const body = JSON.stringify({ metadata, items: [{ metadata: { name: 'a' } }, { metadata: { name: 'b' } }] });
  for (let length = 0; length < body.length; length++)
    expect(() => read(body.slice(0, length), 16)).toThrow('not a whole list');
});
