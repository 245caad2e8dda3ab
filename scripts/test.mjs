// Installs, builds, lints, type-checks and tests. Further arguments choose test files, and then nothing is linted.
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CHECKS, install, root, succeeds, turbo } from './checkout.mjs';

/** The projects of `test:full`. The later ones each leave a core idle, so they run as two groups side by side. */
const FIRST = ['unit', 'system'];
const SIDE_BY_SIDE = [
  ['alone', 'recipes'],
  ['platforms', 'models'],
];

const args = process.argv.slice(2);
const filters = args.filter((arg) => arg !== '--full');
if (args.includes('--full')) process.env.TEST_FULL = '1';

const totals = { passed: 0, failed: 0, skipped: 0 };

async function vitest(options) {
  const scratch = mkdtempSync(join(tmpdir(), 'podtender-report-'));
  const file = join(scratch, 'report.json');
  const passed = await succeeds(`${root}node_modules/.bin/vitest`, ['run', ...options], { TEST_REPORT_FILE: file });
  const report = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
  rmSync(scratch, { recursive: true });
  const { numPassedTests = 0, numFailedTests = 0, numPendingTests = 0, numTodoTests = 0 } = report;
  totals.passed += numPassedTests;
  // A run that failed outside any test counts as one failure.
  totals.failed += Math.max(numFailedTests, passed ? 0 : 1);
  totals.skipped += numPendingTests + numTodoTests;
}

async function everyProject() {
  const run = (projects) => vitest(projects.map((name) => `--project=${name}`));
  await run(FIRST);
  await Promise.all(SIDE_BY_SIDE.map(run));
}

await install();
const bundled = await turbo('bundle');
// The checks and the client's types are done while the servers start, and long before a test needs those types.
const checks = filters.length > 0 ? await turbo('build') : turbo('build', ...CHECKS);
if (bundled) await (process.env.TEST_FULL && filters.length === 0 ? everyProject() : vitest(filters));
const checksPassed = await checks;
if (!bundled || !checksPassed) totals.failed++;

const { passed, failed, skipped } = totals;
console.log(`${passed} passed, ${failed} failed, ${skipped} skipped`);
process.exit(failed > 0 || (process.env.CI && skipped > 0) ? 1 : 0);
