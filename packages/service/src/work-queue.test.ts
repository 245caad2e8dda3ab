import { sleep, untilAborted } from '@podtender/async';
import pino from 'pino';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Metrics } from './metrics.ts';
import { WorkQueue } from './work-queue.ts';

let stop;
beforeEach(() => void (stop = new AbortController()));
afterEach(() => stop.abort());

function queueOf(handle, options) {
  const context = { log: pino({ level: 'silent' }), metrics: new Metrics(), signal: stop.signal, addStatus: () => {} };
  return new WorkQueue(context, { handle, concurrency: 1, timeoutMs: 60_000, ...options });
}

test('repeats of a key merge, and a change goes before a sweep', async () => {
  const handled = [];
  const queue = queueOf(async (key) => void handled.push(key));
  const adds = [
    ['first', 'sweep'],
    ['old', 'sweep'],
    ['bumped', 'sweep'],
    ['new', 'change'],
    ['new', 'sweep'],
    ['bumped', 'change'],
  ];
  await Promise.all(adds.map(([key, priority]) => queue.add(key, priority)));
  expect(handled).toEqual(['first', 'new', 'bumped', 'old']);
});

test('a key has one step at a time, a change during it gets another, and concurrency is bounded', async () => {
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
  await Promise.all([queue.add('bad', 'change'), queue.add('good', 'sweep')]);
  await vi.waitFor(() => expect(queue.counts).toEqual({ waiting: 0, active: 0, deferred: 0 }));
  expect(handled).toEqual(['bad', 'good', 'bad', 'bad']);
});

test('a step that takes too long is told to stop', async () => {
  let reason;
  const queue = queueOf((_, signal) => untilAborted(signal).then(() => void (reason = signal.reason.message)), {
    timeoutMs: 5,
  });
  await queue.add('slow', 'change');
  expect(reason).toBe('the step took too long');
});

test('a full queue refuses new keys', async () => {
  const handled = [];
  const queue = queueOf(async (key) => void handled.push(key), { capacity: 2 });
  await Promise.all([...'abc'].map((key) => queue.add(key, 'change')));
  expect(handled).toEqual(['a', 'b']);
});

test('draining finishes the step in hand and starts no other', async () => {
  const finished = [];
  const queue = queueOf((key) => sleep(20).then(() => void finished.push(key)));
  for (const key of 'ab') void queue.add(key, 'change');
  stop.abort();
  await queue.drained();
  await sleep(50);
  expect(finished).toEqual(['a']);
});
