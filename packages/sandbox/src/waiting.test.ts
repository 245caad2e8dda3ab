import { expect, test } from 'vitest';
import { waitWhileProgressing } from './waiting.ts';

/** Succeeds at the eighth probe, by when several stall timeouts have passed. */
function wait(optionsAt) {
  let probes = 0;
  const probe = () => ++probes === 8 || Promise.reject(new Error('not yet'));
  return waitWhileProgressing('it', probe, { stallTimeoutMs: 60, isBusy: () => false, ...optionsAt(() => probes) });
}

test('a step is waited for while its log says something new', async () => {
  expect(await wait((probes) => ({ log: () => `step ${'x'.repeat(probes())}` }))).toBe(true);
});

test('a step is waited for while the processors are saturated', async () => {
  expect(await wait(() => ({ isBusy: () => true }))).toBe(true);
});

test('a retry that logs the same error is no progress', async () => {
  await expect(wait((probes) => ({ log: () => `10:0${probes()} cannot start 3f${probes()}a` }))).rejects.toThrow(
    'gave up waiting for it, after 60ms without progress: not yet',
  );
});

test('progress does not lift the overall limit', async () => {
  await expect(wait(() => ({ isBusy: () => true, timeoutMs: 100 }))).rejects.toThrow('gave up after 100ms');
});
