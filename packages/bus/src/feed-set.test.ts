import { expect, test } from 'vitest';
import { FeedSet } from './feed-set.ts';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const beat = (more = {}) => ({
  resource: 'pods',
  synced: true,
  phase: 'watching',
  time: new Date(NOW).toISOString(),
  staleAfterSeconds: 15,
  sequence: 1,
  epoch: 1,
  ...more,
});
const heard = (namespace, ...beats) => beats.reduce((feeds, each) => feeds.with(each), new FeedSet('pods', namespace));
const split = (namespace, more) => beat({ namespace, namespaces: ['a', 'b'], ...more });

test.for([
  ['nothing heard', heard(undefined), 'nothing has published pods yet'],
  ['a synced feed', heard('a', beat()), undefined],
  ['a feed that lists', heard('a', beat({ synced: false, phase: 'listing' })), 'the feed of pods is listing'],
  ['one feed of two', heard(undefined, split('a')), 'nothing has published pods in b yet'],
  ['the one feed that is needed', heard('a', split('a'), split('b', { synced: false })), undefined],
  ['a namespace with no feed', heard('c', split('a')), 'podtender does not watch the namespace c'],
  ['a feed left from other settings', heard(undefined, split('a', { synced: false }), beat()), undefined],
])('freshness with %s', ([, feeds, why]) => expect(feeds.whyStale(NOW)).toBe(why));

test('a feed goes stale when its writer is silent', () => {
  expect(heard('a', beat()).whyStale(NOW + 15_001)).toContain('silent');
});

test('a new epoch or another set of namespaces is a new start, and a sibling feed is not', () => {
  const before = heard(undefined, split('a'));
  const next = [split('a', { sequence: 9 }), split('b', { epoch: 7 }), split('a', { epoch: 2 }), beat()];
  expect(next.map((each) => before.with(each).startedOverSince(before))).toEqual([false, false, true, true]);
});
