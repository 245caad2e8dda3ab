import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { OLDEST_KUBERNETES } from '../../../packages/cli/src/install/capabilities.ts';
import { OLDEST_HELM } from '../../../packages/cli/src/install/helm-program.ts';
import { HELM_VERSIONS, KUBERNETES_VERSIONS } from '../../support/versions.ts';

const rows = readFileSync('docs/operations/supported.md', 'utf8')
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim()));

test.for([
  ['Kubernetes', OLDEST_KUBERNETES, KUBERNETES_VERSIONS],
  ['Helm', `${OLDEST_HELM.major}.${OLDEST_HELM.minor}`, HELM_VERSIONS],
])('the table gives the oldest %s that install accepts, and the versions that are run', ([name, oldest, versions]) => {
  const [, , supported, run, by] = rows.find((cells) => cells[1] === name);
  expect([supported, run.match(/\d+(\.\d+)+/g), by]).toEqual([
    `${oldest} or later`,
    versions,
    '`npm run test:versions`',
  ]);
  expect(versions[0].replace(/\.\d+$/, '')).toBe(oldest);
});

test('the chart asks for the same Kubernetes as install', () => {
  expect(parse(readFileSync('deploy/chart/Chart.yaml', 'utf8')).kubeVersion).toBe(`>=${OLDEST_KUBERNETES}.0-0`);
});
