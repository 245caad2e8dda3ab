import { expect, test } from 'vitest';
import { playDeploys } from '../../../test/support/deploy-model.ts';

test('through deploys, rollbacks and crashes, pods start only on their schema, and post steps run once and alone', () => {
  const ends = playDeploys({ seed: Number(process.env.TEST_SEED ?? 1), runs: 100 });
  for (const end of ['Serving', 'MigrationsFailed', 'postSteps']) expect(ends[end], end).toBeGreaterThan(2);
}, 120_000);
