// Installs, builds, lints, type-checks and tests. Further arguments choose test files, and then nothing is linted.
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BUILD, CHECKS, install, root, succeeds, turbo } from './checkout.mjs';

const args = process.argv.slice(2);
const scratch = mkdtempSync(join(tmpdir(), 'podtender-report-'));
const reportFile = join(scratch, 'report.json');
if (args.includes('--full')) process.env.TEST_FULL = '1';

install();
const filters = args.filter((arg) => arg !== '--full');
const checksPassed = turbo(...BUILD, ...(filters.length > 0 ? [] : CHECKS));
const reporters = ['--reporter=default', '--reporter=json', `--outputFile.json=${reportFile}`];
const built = checksPassed || turbo(...BUILD);
const testsPassed = built && succeeds(`${root}node_modules/.bin/vitest`, ['run', ...reporters, ...filters]);

const report = existsSync(reportFile) ? JSON.parse(readFileSync(reportFile, 'utf8')) : {};
rmSync(scratch, { recursive: true });
const { numPassedTests = 0, numFailedTests = 0, numPendingTests = 0, numTodoTests = 0 } = report;
const skipped = numPendingTests + numTodoTests;
// Failed checks count as one failure, and so does a run that failed outside any test.
const failed = Math.max(numFailedTests, testsPassed ? 0 : 1) + (checksPassed ? 0 : 1);
console.log(`${numPassedTests} passed, ${failed} failed, ${skipped} skipped`);
process.exit(failed > 0 || (process.env.CI && skipped > 0) ? 1 : 0);
