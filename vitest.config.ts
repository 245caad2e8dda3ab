import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import LongFirst from './test/support/sequencer.ts';

const FULL = Boolean(process.env.TEST_FULL);
const REPORT_FILE = process.env.TEST_REPORT_FILE;
/** Each takes minutes, or holds the rest of a matrix of which `npm test` runs a sample. */
const FULL_ONLY = FULL ? [] : ['**/*.full.test.ts'];
/** These need the whole node, or are too heavy to share it, or start a second cluster. */
const ALONE = [
  'test/integration/disks/crashes.full.test.ts',
  'test/integration/attach/{interruptions,server-kills}.full.test.ts',
  'test/e2e/{crowd,images,sandbox,scenarios,upgrade}.full.test.ts',
  'test/chaos/{registration,short}.full.test.ts',
];
/** These need only a core, and take a long time. */
const MODELS = ['test/chaos/deploys.full.test.ts'];

// The suite is bound by the processor. The servers, which are Go programs, use less of it with more memory and fewer threads.
Object.assign(process.env, { GOGC: '400', GOMAXPROCS: String(Math.max(1, availableParallelism() >> 1)) });
/** Most of what a test runs is run too briefly to repay V8's optimising compiler. */
const execArgv = ['--interrupt-budget=2000000', '--min-semi-space-size=16'];

// A worker loads the libraries once, and not for each file.
const project = (name, groupOrder, more) => ({
  test: { name, isolate: false, execArgv, sequence: { groupOrder }, ...more },
});
const onCluster = { testTimeout: 180_000, hookTimeout: 180_000, globalSetup: 'test/support/shared-cluster.ts' };

export default defineConfig({
  test: {
    // Two runs that share a terminal cannot both redraw a summary.
    reporters: [['default', { summary: !FULL }], ...(REPORT_FILE ? [['json', { outputFile: REPORT_FILE }]] : [])],
    sequence: { sequencer: LongFirst },
    // A new project must also be named in scripts/test.mjs.
    projects: [
      project('unit', 1, {
        include: ['{packages,services}/*/src/**/*.test.ts', 'test/generated/*.test.ts', 'test/chaos/guards.test.ts'],
        testTimeout: 30_000,
        maxWorkers: 2,
      }),
      project('system', 2, {
        ...onCluster,
        include: ['test/{integration,e2e,chaos}/**/*.test.ts'],
        exclude: ['test/chaos/guards.test.ts', ...ALONE, ...MODELS, ...FULL_ONLY],
        // More than the cores, since much of such a test is waiting. Still more would spend the cores on polling.
        maxWorkers: 5,
      }),
      project('alone', 3, { ...onCluster, include: ALONE, exclude: FULL_ONLY, maxWorkers: 1 }),
      // Each starts clusters of its own.
      project('platforms', 4, { include: ['test/platforms/*.test.ts'], exclude: FULL_ONLY, maxWorkers: 1 }),
      // These need PostgreSQL, and no cluster.
      project('recipes', 5, {
        include: ['test/recipes/*.test.ts'],
        exclude: FULL_ONLY,
        testTimeout: 600_000,
        hookTimeout: 900_000,
      }),
      project('models', 6, { include: MODELS, exclude: FULL_ONLY, maxWorkers: 1 }),
    ],
  },
});
