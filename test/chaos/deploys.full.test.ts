import { expect, test } from 'vitest';
import { playDeploys } from '../support/deploy-model.ts';

test.for(Array.from({ length: 10 }, (_, index) => index + 1))(
  '1,000 sequences of deploys, rollbacks and crashes hold with the seed %d',
  { timeout: 900_000 },
  (seed) => {
    const ends = playDeploys({ seed, runs: 1000 });
    for (const end of ['Serving', 'MigrationsFailed', 'ReleaseFenced', 'postSteps'])
      expect(ends[end], end).toBeGreaterThan(2);
  },
);
