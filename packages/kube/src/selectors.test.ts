import { expect, test } from 'vitest';
import { parseSelector } from './selectors.ts';

const labels = { app: 'web', 'example.com/tier': 'front', shard: '3', empty: '' };

test.for([
  ['', true],
  ['app=web', true],
  ['app == web, example.com/tier != back', true],
  ['app!=web', false],
  ['other!=x', true],
  ['app in (db, web),shard', true],
  ['app notin (web)', false],
  ['!app', false],
  ['!constructor', true],
  ['empty=', true],
  ['other=', false],
  ['shard>2,shard<4', true],
])('"%s" gives %s', ([selector, matches]) => expect(parseSelector(selector)(labels)).toBe(matches));

test.for(['a b', 'a=b,', 'a in (b', '=b'])('"%s" is refused', (selector) => {
  expect(() => parseSelector(selector)).toThrow('is not a label requirement');
});

test('a selector of 400,000 values, or of as many requirements, is read', () => {
  const values = Array.from({ length: 400_000 }, (_, index) => `v${index}`);
  expect(parseSelector(`app in (${values.join()},web),shard`)(labels)).toBe(true);
  expect(parseSelector(values.map((value) => `!${value}`).join())(labels)).toBe(true);
});
