// Installs, builds, lints, type-checks and tests. Further arguments choose test files, and then nothing is linted.
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CHECKS, install, root, succeeds, turbo } from './checkout.mjs';

const args = process.argv.slice(2);
const scratch = mkdtempSync(join(tmpdir(), 'podtender-report-'));
const reportFile = join(scratch, 'report.json');
if (args.includes('--full')) process.env.TEST_FULL = '1';

await install();
const filters = args.filter((arg) => arg !== '--full');
const reporters = ['--reporter=default', '--reporter=json', `--outputFile.json=${reportFile}`];
const bundled = await turbo('bundle');
// The checks and the client's types are done while the servers start, and long before a test needs those types.
const checks = filters.length > 0 ? await turbo('build') : turbo('build', ...CHECKS);
const testsPassed = bundled && (await succeeds(`${root}node_modules/.bin/vitest`, ['run', ...reporters, ...filters]));
const checksPassed = await checks;

const report = existsSync(reportFile) ? JSON.parse(readFileSync(reportFile, 'utf8')) : {};
rmSync(scratch, { recursive: true });
const { numPassedTests = 0, numFailedTests = 0, numPendingTests = 0, numTodoTests = 0 } = report;
const skipped = numPendingTests + numTodoTests;
// Failed checks count as one failure, and so does a run that failed outside any test.
const failed = Math.max(numFailedTests, testsPassed ? 0 : 1) + (checksPassed ? 0 : 1);
console.log(`${numPassedTests} passed, ${failed} failed, ${skipped} skipped`);
process.exit(failed > 0 || (process.env.CI && skipped > 0) ? 1 : 0);
