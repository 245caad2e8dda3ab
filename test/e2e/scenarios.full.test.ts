import { expect } from 'vitest';
import { scoreScenarios } from '../scenarios/score.ts';
import { nodeTest as test } from '../support/fixtures.ts';

test(
  'explain names the root cause of at least 95% of the faults, blames nothing wrongly, and raises no false alarm',
  { timeout: 900_000 },
  async ({ testEnv }) => {
    const { faults, healthy } = await scoreScenarios(testEnv);
    const unnamed = faults.filter(({ result }) => result !== 'named');
    console.log(faults.map(({ result, name, line }) => `${result} ${name}: ${line}`).join('\n'));
    expect.soft(healthy.filter(({ result }) => result !== 'quiet')).toEqual([]);
    expect.soft(unnamed.filter(({ result }) => result !== 'vague')).toEqual([]);
    expect(unnamed.length / faults.length).toBeLessThanOrEqual(0.05);
  },
);
