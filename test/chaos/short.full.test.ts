import { expect } from 'vitest';
import { test } from './own-cluster.ts';
import { runChaos } from './run.ts';

test('a short run of faults, on a cluster of its own, breaks no guarantee', { timeout: 800_000 }, async () => {
  const faults = ['kill', 'lose-nats-server', 'expire-watches', 'repeat-messages', 'azure-errors'];
  const { failure, story, took, done } = await runChaos({
    seed: 1,
    minutes: 0.4,
    pauseMs: 4000,
    faults,
    withPost: false,
  });
  expect(failure, `seed 1:\n${story.join('\n')}\n`).toBeUndefined();
  expect(Object.keys(took).sort()).toEqual(faults.toSorted());
  expect(Object.keys(done).filter((work) => done[work] === 0)).toEqual([]);
});
