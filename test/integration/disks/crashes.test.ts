import { killDuring, sampledCases } from './crash-matrix.ts';
import { test } from './fixtures.ts';

test.for(['create', 'grow', 'clone', 'delete'])(
  '%s: a kill after a sample of its writes leaks nothing and loses nothing',
  (what, { diskEnv }) => killDuring(what, diskEnv, sampledCases),
);
