import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const read = (file) => readFileSync(file, 'utf8');
const filesOf = (...patterns) =>
  execFileSync('git', ['ls-files', '-co', '--exclude-standard', ...patterns], { encoding: 'utf8' })
    .split('\n')
    .filter((file) => existsSync(file));
const proseOf = (file) => read(file).replace(/^ *```[^]*?^ *```/gm, '');
const linksOf = (file) => [...proseOf(file).matchAll(/\]\(([^)\s]+)\)/g)].map(([, link]) => link);
const anchorsOf = (file) =>
  [...proseOf(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^-\w ]/g, '')
      .replaceAll(' ', '-'),
  );

const PAGES = filesOf('*.md');
const PRODUCT = filesOf('packages', 'services', 'deploy').filter((file) => !file.endsWith('.test.ts'));

test('every link of the manual leads to a file, and to a heading of it', () => {
  const leadsSomewhere = (page, link) => {
    const [path, anchor] = link.split('#');
    const target = path ? join(dirname(page), path) : page;
    return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor));
  };
  const links = PAGES.flatMap((page) => linksOf(page).flatMap((link) => (/^https?:/.test(link) ? [] : [[page, link]])));
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(([page, link]) => !leadsSomewhere(page, link))).toEqual([]);
});

test("the manual's index has every page", () => {
  const listed = linksOf('docs/README.md').map((link) => join('docs', link));
  expect(PAGES.filter((page) => page.startsWith('docs/') && !listed.includes(page))).toEqual(['docs/README.md']);
});

test('every page that the product or its chart names exists', () => {
  const named = PRODUCT.flatMap((file) => read(file).match(/\bdocs\/[-\w/]+\.md/g) ?? []);
  expect(named.length).toBeGreaterThan(5);
  expect(named.filter((page) => !existsSync(page))).toEqual([]);
});

test('every message that the troubleshooting page quotes is in the product', () => {
  const quoted = [...read('docs/troubleshooting.md').matchAll(/^### `(.+)`$/gm)].map(([, message]) => message);
  const source = PRODUCT.map(read).join('\n');
  expect(quoted.length).toBeGreaterThan(20);
  expect(quoted.filter((message) => !source.includes(message))).toEqual([]);
});
