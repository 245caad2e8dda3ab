import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { settings } from './config.ts';

const dir = mkdtempSync(join(tmpdir(), 'podtender-config-'));
afterAll(() => rmSync(dir, { recursive: true }));

function watchedWith(content) {
  writeFileSync(join(dir, 'resources.yaml'), content);
  return settings.read(['--resources=pods', '--resources-file', join(dir, 'resources.yaml')], {}).watched;
}

const CLEAN = '- resource: deployments.apps\n  fields: [spec.replicas]\n  labelSelector: a=b\n- resource: services\n';

test.for([
  ['CRLF and a byte order mark', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['CR alone, and spaces that do not break', CLEAN.replaceAll('\n', '\r').replaceAll(': ', ':\u00a0')],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  [
    'several documents',
    '---\nresource: deployments.apps\nfields: [spec.replicas]\nlabelSelector: a=b\n---\n# nothing\n---\n- resource: services\n',
  ],
  [
    'other letter case',
    '- Resource: Deployments.Apps\n  FIELDS: [spec.replicas]\n  label_selector: a=b\n- resource: Services\n  fields:\n',
  ],
  [
    'JSON',
    '[{"resource":"deployments.apps","fields":["spec.replicas"],"labelSelector":"a=b"},{"resource":"services"}]',
  ],
])('a resources file with %s reads like a clean one', ([, content]) => {
  expect(watchedWith(content)).toEqual(watchedWith(CLEAN));
  expect(watchedWith(content).map(({ resource }) => resource)).toEqual(['pods', 'deployments.apps', 'services']);
});

test.for([
  ['- resource: pods\n- resource: secrets', 'entry 2: resource: Secrets are refused'],
  ['resource: pods\nfeilds: [spec]', 'entry 1: Unrecognized key: "feilds"'],
  ['resource: pods\nfields: [spec.containers.env.value]', 'could carry secrets to the bus'],
  ['resource: pods\nfields: [metadata.annotations]', 'list their keys under `annotations`'],
  ['resource: apps/v1/deployments', 'expected a plural with its group'],
  ['resource: [pods', 'at line 1'],
  ['- resource: pods\n\tfields: [spec]', 'indent with spaces'],
  ['resource: pods\nlabelSelector: tier web', 'labelSelector: "tier web" is not a label requirement'],
])('%j is refused', ([content, message]) => {
  expect(() => watchedWith(content)).toThrow(/^--resources-file \(PODTENDER_RESOURCES_FILE\)[^\n]*$/);
  expect(() => watchedWith(content)).toThrow(message);
});
