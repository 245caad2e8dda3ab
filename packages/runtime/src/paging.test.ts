import { expect, test } from 'vitest';
import { paged } from './paging.ts';

const page = (items, paging) => paged({ items, orderOf: (item) => item[0], whyStale: undefined }, paging);

test('the next page goes on after the last item, although earlier ones have come and gone', () => {
  const first = page(['d', 'b', 'c', 'e'], { limit: 2 });
  expect([first.items, page(['a', 'd', 'e'], { limit: 2, continue: first.continue })]).toEqual([
    ['b', 'c'],
    { items: ['d', 'e'], synced: true },
  ]);
});

test('a page is cut short to fit a message, and a made-up token is refused', () => {
  expect(
    page(
      [...'abc'].map((letter) => letter.repeat(200_000)),
      { limit: 3 },
    ),
  ).toMatchObject({ items: { length: 2 }, continue: expect.any(String) });
  expect(() => page([], { limit: 1, continue: 'not a token' })).toThrow('continue:');
});
