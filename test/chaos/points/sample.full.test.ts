import { expect } from 'vitest';
import { cluster, test } from '../../support/fixtures.ts';
import { runPlan, seeded } from './runs.ts';

const [SEED, RUNS] = [Number(process.env.TEST_SEED ?? 1), 8];

test(
  'a sample of the seeded runs with faults at writes ends as the undisturbed ones do',
  { timeout: 600_000 },
  async ({ azurite }) => {
    const { failures, met } = await runPlan({ cluster, azurite }, seeded(SEED, RUNS), { maxLanes: 1 });
    expect(failures).toEqual([]);
    expect(Object.keys(met).length).toBeGreaterThan(2);
  },
);
