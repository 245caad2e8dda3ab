import { expect, test } from 'vitest';
import { playDeploys } from '../../../test/support/deploy-model.ts';

const RUNS = process.env.TEST_FULL ? 10_000 : 150;

test('through deploys, rollbacks and crashes, pods start only on their schema, and post steps run once and alone', () => {
  const ends = playDeploys({ seed: Number(process.env.TEST_SEED ?? 24), runs: RUNS });
  for (const end of ['Serving', 'MigrationsFailed', 'ReleaseFenced', 'postSteps']) expect(ends[end], end).toBeGreaterThan(RUNS / 200);
}, 900_000);
