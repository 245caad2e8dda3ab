import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseSettings } from '@podtender/runtime/settings';
import { afterAll, expect, test } from 'vitest';
import { policySettings } from './settings.ts';

const dir = mkdtempSync(join(tmpdir(), 'podtender-rules-'));
const file = join(dir, 'rules.yaml');
afterAll(() => rmSync(dir, { recursive: true }));

const rulesIn = (path) => parseSettings(policySettings, ['--sidecar-rules-file', path], {}).sidecarRulesFile;
const ruleOf = (content) => (writeFileSync(file, content), rulesIn(file)[0]);
const running = (words) => `name: mine\nstop:\n  - exec: [${words}]\n`;
const selecting = (labels) => `name: mine\nmatch:\n  containers: [a]\n  labels: ${labels}\n`;

test.for(['kill, -0, 1', 'chmod, 0755', 'sleep, 1.10', 'echo, 1e3, 0x1F, +1, .inf', 'echo, True, null, ~, no'])(
  'the words of exec: [%s] are what was typed',
  (words) => expect(ruleOf(running(words)).stop[0].exec).toEqual(words.split(', ')),
);

test('numbers and truth values are still read where a rule has them, and a header keeps its text', () => {
  const rule = ruleOf(
    'name: 007\nenabled: False\norder: 010\nstop: { http: { port: 0x50, path: /, headers: { V: 1.10 } } }',
  );
  expect(rule).toMatchObject({
    name: '007',
    enabled: false,
    order: 10,
    stop: [{ http: { port: 80, headers: { V: '1.10' } } }],
  });
});

test.for([
  [selecting('!debug'), 'line 4: YAML takes !debug for a tag'],
  [selecting('! debug'), 'line 4: YAML takes ! for a tag'],
  [selecting('!debug,team=data'), 'line 4'],
  [selecting('&debug'), 'line 4: YAML takes &debug for an anchor'],
  ['name: mine\nmatch: { images: [*proxy] }', 'line 2: YAML takes *proxy for an alias'],
  [running('sh, -c, say: hello'), 'expected a word'],
])('%j is refused, with the advice to quote it', ([content, message]) => {
  expect(() => ruleOf(content)).toThrow(message);
  expect(() => ruleOf(content)).toThrow(/put (the value|it) in quotes/);
});

test('a quoted selector, anchors and merges work, and a key that is given twice is refused', () => {
  expect(ruleOf(selecting('"!debug"')).match[0].labels).toBe('!debug');
  writeFileSync(file, '- &first { name: a, order: 5 }\n- { <<: *first, name: b }');
  expect(rulesIn(file)[1]).toEqual({ name: 'b', order: 5 });
  expect(() => ruleOf('name: a\nname: b')).toThrow('line 2: the key name is given twice');
});

test('a file of 50 MB, or one without an end, is refused with the limit', () => {
  writeFileSync(file, '');
  truncateSync(file, 50e6);
  for (const path of [file, '/dev/zero']) expect(() => rulesIn(path)).toThrow('it is larger than 1 MiB');
});

test.for([
  ['Latin-1', Buffer.from(running('touch, /tmp/é'), 'latin1'), 'line 3: it has bytes that are not text'],
  ['UTF-16 without its mark', Buffer.from('name: mine', 'utf16le'), 'line 1'],
  ['a program', Buffer.from([0x7f, 0x45, 0x4c, 0x46, 0xff, 0, 0]), 'line 1'],
])('%s is refused with its line', ([, bytes, message]) => expect(() => ruleOf(bytes)).toThrow(message));

test.for([
  ['UTF-16, big-endian', Buffer.from(`\ufeff${running('touch, /tmp/é')}`, 'utf16le').swap16()],
  [
    'Latin-1 in a comment alone',
    Buffer.concat([Buffer.from('# é\n', 'latin1'), Buffer.from(running('touch, /tmp/é'))]),
  ],
])('%s is read', ([, bytes]) => expect(ruleOf(bytes).stop[0].exec).toEqual(['touch', '/tmp/é']));
