import { readdirSync, readFileSync } from 'node:fs';
import { VERSION } from '@podtender/contracts';
import { expect, test } from 'vitest';

const read = (file) => readFileSync(file, 'utf8');

test("the changelog begins with this version's upgrade steps, and the README names its tarball", () => {
  expect(read('CHANGELOG.md').match(/^##.*/gm).slice(0, 2)).toEqual([`## ${VERSION}`, '### Upgrade steps']);
  expect(new Set(read('README.md').match(/podtender-\S+\.tgz/g))).toEqual(new Set([`podtender-${VERSION}.tgz`]));
});

test("no page or message has npm fetch podtender by name, which would run a stranger's package", () => {
  const workspaces = ['packages', 'services'].flatMap((dir) => readdirSync(dir).map((name) => `${dir}/${name}/src`));
  const files = ['docs', 'deploy', '.github', ...workspaces].flatMap((dir) =>
    readdirSync(dir, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => `${parentPath}/${name}`),
  );
  const byName = /\b(npx|npm (install|i|exec))( -\S+)* podtender(?![-.\w])/;
  // That page is about the checkout, where npx finds the project's own command.
  const others = ['README.md', 'CHANGELOG.md', ...files].filter((file) => file !== 'docs/reference/sandbox.md');
  expect(others.filter((file) => byName.test(read(file)))).toEqual([]);
});
