import { killDuring, OPERATIONS } from './crash-matrix.ts';
import { test } from './fixtures.ts';

test.concurrent.for(Object.keys(OPERATIONS))(
  '%s: a kill after any write leaks nothing and loses nothing',
  { timeout: 1_800_000 },
  (what, { diskEnv }) => killDuring(what, diskEnv),
);
