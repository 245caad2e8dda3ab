import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { Credentials } from './credentials.ts';

const dir = mkdtempSync(join(tmpdir(), 'podtender-kubeconfig-'));
afterAll(() => rmSync(dir, { recursive: true }));

function save(name, text) {
  writeFileSync(join(dir, name), text);
  return join(dir, name);
}

const kubeconfig = (name, port) => `current-context: ${name}
clusters: [{ name: ${name}, cluster: { server: 'https://127.0.0.1:${port}' } }]
contexts: [{ name: ${name}, context: { cluster: ${name}, user: shared, namespace: in-${name} } }]
users: [{ name: shared, user: { token: of-${name} } }]
`;

test('several kubeconfigs merge as in kubectl: missing ones are skipped, and the first wins', async () => {
  const files = [join(dir, 'missing'), save('a', kubeconfig('a', 1)), save('b', kubeconfig('b', 2))].join(':');
  expect(new Credentials({ kubeconfig: files })).toMatchObject({ server: 'https://127.0.0.1:1', namespace: 'in-a' });
  const chosen = new Credentials({ kubeconfig: files, context: 'b' });
  expect([chosen.server, (await chosen.requestOptions()).headers.Authorization]).toEqual([
    'https://127.0.0.1:2',
    'Bearer of-a',
  ]);
  expect(() => new Credentials({ kubeconfig: files, context: 'c' })).toThrow('no usable context "c"');
});

test('a kubeconfig with a byte order mark and CRLF works like a clean one', () => {
  const file = save('windows', `\ufeff${kubeconfig('w', 3).replaceAll('\n', '\r\n')}`);
  expect(new Credentials({ kubeconfig: file }).server).toBe('https://127.0.0.1:3');
});

test('the error for a broken kubeconfig does not quote it', () => {
  const file = save('broken', 'users:\n- user: { token: hunter2\n  oops');
  expect(() => new Credentials({ kubeconfig: file })).toThrow(/^cannot use the kubeconfig (?![^]*hunter2)/);
});
