import { sleep } from '@podtender/async';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WorkQueue } from './work-queue.ts';

let stop;
beforeEach(() => void (stop = new AbortController()));
afterEach(() => stop.abort());

function queueOf(handle, options) {
  return new WorkQueue(
    { idOf: String, handle, onFailure() {}, onRefused() {}, concurrency: 1, ...options },
    stop.signal,
  );
}

test('repeats of a key merge, and a change goes before a resync', async () => {
  const handled = [];
  const queue = queueOf(async (key) => void handled.push(key));
  const adds = [
    ['first', 'resync'],
    ['old', 'resync'],
    ['bumped', 'resync'],
    ['new', 'change'],
    ['new', 'resync'],
    ['bumped', 'change'],
  ];
  await Promise.all(adds.map(([key, priority]) => queue.add(key, priority)));
  expect(handled).toEqual(['first', 'new', 'bumped', 'old']);
});

test('a key has one call at a time, a change during it gets another, and concurrency is bounded', async () => {
  const active = [];
  const seen = [];
  const handle = async (key) => {
    seen.push([...active, key].join(''));
    active.push(key);
    await sleep(5);
    active.splice(active.indexOf(key), 1);
  };
  const queue = queueOf(handle, { concurrency: 2 });
  await Promise.all([...'aaabc'].map((key) => queue.add(key, 'change')));
  expect(seen).toHaveLength(4);
  expect(seen.filter((keys) => keys.length > 2 || keys === 'aa')).toEqual([]);
});

test('a failing key backs off without holding up others, and is forgotten once it succeeds', async () => {
  const handled = [];
  const handle = async (key) => {
    if (handled.push(key) < 4 && key === 'bad') throw new Error('no');
  };
  const queue = queueOf(handle, { backoff: { firstMs: 10, maxMs: 20 } });
  await Promise.all([queue.add('bad', 'change'), queue.add('good', 'resync')]);
  await vi.waitFor(() => expect(queue.counts).toEqual({ waiting: 0, active: 0, deferred: 0 }));
  expect(handled).toEqual(['bad', 'good', 'bad', 'bad']);
});

test('a full queue refuses new keys', async () => {
  const handled = [];
  const queue = queueOf(async (key) => void handled.push(key), { capacity: 2 });
  await Promise.all([...'abc'].map((key) => queue.add(key, 'change')));
  expect(handled).toEqual(['a', 'b']);
});

test('draining finishes the call in flight and starts no other', async () => {
  const finished = [];
  const queue = queueOf((key) => sleep(20).then(() => void finished.push(key)));
  for (const key of 'ab') void queue.add(key, 'change');
  stop.abort();
  await queue.drained();
  await sleep(50);
  expect(finished).toEqual(['a']);
});

test('while new keys keep every worker busy, a retry and a resync each get their turn', async () => {
  const handled = [];
  const queue = queueOf(
    async (key) => {
      if (handled.push(key) === 1) throw new Error('no');
      await sleep(1);
      if (typeof key === 'number') for (const next of [key * 2, key * 2 + 1]) void queue.add(next, 'change');
    },
    { backoff: { firstMs: 20, maxMs: 20 } },
  );
  for (const [key, lane] of [
    ['failing', 'change'],
    [1, 'change'],
    ['old', 'resync'],
  ])
    void queue.add(key, lane);
  await vi.waitFor(() => expect([handled.lastIndexOf('failing') > 0, handled.includes('old')]).toEqual([true, true]));
  expect([handled.lastIndexOf('failing') < 40, handled.indexOf('old') < 20, queue.counts.waiting > 0]).toEqual([
    true,
    true,
    true,
  ]);
});

test('delayed adds of one key count as one', async () => {
  const handled = [];
  const queue = queueOf(async ({ name }) => void handled.push(name), { idOf: ({ name }) => name });
  for (const name of 'aab') queue.addAfter({ name }, 5);
  await vi.waitFor(() => expect(handled).toEqual(['a', 'b']));
});
