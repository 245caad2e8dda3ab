import { mkdirSync, mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { MAX_INPUT_MIB, parseManifests, readManifests } from './manifest-files.ts';

const yaml = (kind, name) => `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n`;
const json = (kind, name) => ({ apiVersion: 'v1', kind, metadata: { name } });
const TWO = `${yaml('Service', 'a')}---\n${yaml('Job', 'b')}`;
const ITEMS = [json('Service', 'a'), json('Job', 'b')];

const parsed = (content) => parseManifests(Buffer.from(content), 'f.yaml');
const namesIn = ({ objects }) => objects.map(({ kind, name }) => `${kind}/${name}`);

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'podtender-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

test.for([
  ['empty documents', `---\n# nothing\n---\n${TWO}---\n`],
  ['CRLF', TWO.replaceAll('\n', '\r\n')],
  ['a byte order mark in each file that was joined', `\uFEFF${yaml('Service', 'a')}\uFEFF---\n${yaml('Job', 'b')}`],
  ['UTF-16', Buffer.from(`\uFEFF${TWO}`, 'utf16le')],
  ['spaces that do not break', TWO.replaceAll(' ', '\u00a0')],
  ['a Markdown fence', `\`\`\`yaml\n${TWO}\`\`\`\n`],
  ['a List', JSON.stringify({ kind: 'List', items: ITEMS }, null, '\t')],
  ['a JSON array', JSON.stringify(ITEMS)],
  ['JSON objects in a row', ITEMS.map((item) => JSON.stringify(item, null, 2)).join('\n')],
  ['other letter case', TWO.replaceAll('kind', 'Kind').replaceAll('name', 'NAME').replace('Job', 'JOB')],
  ['keys with no value', TWO.replaceAll('  name', '  annotations:\n  name')],
])('a file with %s is read like a clean one', ([, content]) => {
  const input = parsed(content);
  expect([namesIn(input), input.problems]).toEqual([['service/a', 'job/b'], []]);
});

test.for([
  ['data: "hunter2', 'is not valid YAML'],
  ['data: *hunter2', 'has an alias'],
  ['data: &hunter2 [*hunter2]', 'has an alias'],
  ['data: hunter2', 'is not a Kubernetes object'],
  ['kind: Job.\nmetadata: { name: hunter2 }', 'expected a word such as'],
  ['kind: Secret\nmetadata: {}\ndata: hunter2', 'has no metadata.name'],
  ['{{- if .Values.hunter2 }}\nkind: Job\n{{- end }}', 'helm template'],
])('the bad document %j is named by its line, is not quoted, and does not stop the others', ([bad, problem]) => {
  const input = parsed(TWO.replace('---', () => `---\n${bad}\n---`));
  expect(namesIn(input)).toEqual(['service/a', 'job/b']);
  expect(input.problems).toEqual([expect.stringMatching(`^f.yaml: the document at line 6 .*${problem}`)]);
  expect(input.problems[0]).not.toContain('hunter2');
});

test("an object's source is the template that Helm names, or else its file", () => {
  const { objects } = parsed(
    `---\n# Source: shop/templates/a.yaml\n${TWO}---\n# Source: shop/c.yaml\n${yaml('Job', 'c')}`,
  );
  expect(objects.map(({ source }) => source)).toEqual(['shop/templates/a.yaml', 'f.yaml', 'shop/c.yaml']);
});

test('a folder is read with its subfolders, less hidden ones and files that are no manifests', async () => {
  const folder = folderWith({
    'a.YML': yaml('Service', 'a'),
    'jobs/b.json': JSON.stringify(json('Job', 'b')),
    '.github/c.yaml': yaml('Job', 'c'),
    'README.md': '# Shop',
  });
  const input = await readManifests([folder]);
  expect([namesIn(input), input.problems]).toEqual([['service/a', 'job/b'], []]);
});

test('a chart, a missing file and too much input are refused with the remedy', async () => {
  const folder = folderWith({ 'chart/Chart.yaml': 'name: shop', 'large.yaml': '' });
  truncateSync(join(folder, 'large.yaml'), MAX_INPUT_MIB * 2 ** 20 + 1);
  await expect(readManifests([join(folder, 'chart')])).rejects.toThrow(/is a Helm chart.*helm template/);
  await expect(readManifests([join(folder, 'none.yaml')])).rejects.toThrow(/cannot read .*none.yaml: ENOENT/);
  await expect(readManifests([join(folder, 'large.yaml')])).rejects.toThrow('larger than 16 MiB');
});
