import { expect, test } from 'vitest';
import { formatDuration, parseDuration, RetryLater, sleep, supervise, together, waitFor, Wake } from './index.ts';

const never = new AbortController().signal;

test('together ends the other tasks, waits for them, and rejects with the first failure', async () => {
  let cleanedUp = false;
  const slow = (signal) =>
    sleep(60_000, signal)
      .then(() => sleep(10))
      .then(() => (cleanedUp = true));
  await expect(together(never, [slow, () => Promise.reject(new Error('first'))])).rejects.toThrow('first');
  expect(cleanedUp).toBe(true);
});

test('supervise retries failures, waits as long as asked, and stops at the signal', async () => {
  const stop = new AbortController();
  const failures = [];
  const times = [];
  await supervise(
    { signal: stop.signal, onFailure: (reason) => failures.push(reason), backoff: { firstMs: 1, maxMs: 2 } },
    async () => {
      if (times.push(performance.now()) === 3) stop.abort();
      throw new RetryLater(`failure ${times.length}`, 50);
    },
  );
  expect(failures).toEqual(['failure 1', 'failure 2']);
  expect(times[1] - times[0]).toBeGreaterThanOrEqual(48);
});

test('a wake that comes before the wait is not lost, and counts once', async () => {
  const wake = new Wake();
  wake.call();
  expect([await wake.wait(60_000, never), await wake.wait(1, never)]).toEqual([true, false]);
});

test('a wait that times out says for what, and why', async () => {
  const waiting = waitFor('the door', () => Promise.reject(new Error('locked')), { timeoutMs: 20, intervalMs: 1 });
  await expect(waiting).rejects.toThrow('gave up after 20ms waiting for the door: locked');
});

test('durations are read with their units, and printed as kubectl prints ages', () => {
  expect(['500ms', '1.5s', '1H30m', '30', '', '5 s', '-1s'].map(parseDuration)).toEqual([
    500,
    1500,
    5_400_000,
    ...Array(4),
  ]);
  expect([0, 1000, 90_000, 300_000, 3_600_000].map(formatDuration)).toEqual(['0s', '1s', '90s', '5m', '1h']);
});
