import { defineConfig } from 'vitest/config';
import LongFirst from './test/support/sequencer.ts';

const FULL = Boolean(process.env.TEST_FULL);
/** Each takes minutes, or holds the rest of a matrix of which `npm test` runs a sample. */
const FULL_ONLY = FULL ? [] : ['**/*.full.test.ts'];
/** These need the whole node, or all of the cores. */
const ALONE = ['test/e2e/{crowd,upgrade}.full.test.ts', 'test/chaos/registration.full.test.ts'];
/** It starts a cluster of its own, and leaves enough of the cores for the unit tests and the checks. */
const CHAOS = ['test/chaos/short.test.ts'];

// A worker loads the libraries once, and not for each file.
const project = (name, groupOrder, more) => ({ test: { name, isolate: false, sequence: { groupOrder }, ...more } });
const slow = { testTimeout: 180_000, hookTimeout: 180_000 };
const onCluster = { ...slow, globalSetup: 'test/support/shared-cluster.ts' };

export default defineConfig({
  test: {
    sequence: { sequencer: LongFirst },
    projects: [
      project('chaos', 1, { ...slow, include: CHAOS, maxWorkers: 2 }),
      project('unit', 1, {
        include: ['{packages,services}/*/src/**/*.test.ts', 'test/generated/*.test.ts', 'test/chaos/guards.test.ts'],
        testTimeout: 30_000,
        maxWorkers: 2,
      }),
      project('system', 2, {
        ...onCluster,
        include: ['test/{integration,e2e,chaos}/**/*.test.ts'],
        exclude: ['test/chaos/guards.test.ts', ...ALONE, ...CHAOS, ...FULL_ONLY],
        // More than the cores, since most of such a test is waiting.
        maxWorkers: 5,
      }),
      project('alone', 3, { ...onCluster, include: ALONE, exclude: FULL_ONLY, maxWorkers: 1 }),
    ],
  },
});
