import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect } from 'vitest';
import { succeeds } from './helm.ts';
import { execute } from './test-env.ts';

export const [, SUBSCRIBER] = /```ts\n([^]*?)```/.exec(readFileSync('README.md', 'utf8'));
// npm may need it to reach its registry.
const { NODE_EXTRA_CA_CERTS } = process.env;
export const run = (cwd, program, ...args) =>
  succeeds(execute(program, args, { cwd, env: { NODE_EXTRA_CA_CERTS }, timeout: 500_000 }));

export async function tarball(dir) {
  // The build has run; `prepare` would replace dist/ under the other tests.
  await run('.', 'npm', 'pack', '--ignore-scripts', '--pack-destination', dir);
  return join(
    dir,
    readdirSync(dir).find((name) => name.endsWith('.tgz')),
  );
}

/** A repository of the files as they are now, committed or not. */
export async function gitUrl(dir) {
  const repository = join(dir, 'repository');
  const files = (await run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')).split('\0');
  for (const file of files.filter((each) => existsSync(each))) cpSync(file, join(repository, file));
  await run(
    repository,
    'sh',
    '-ec',
    'git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm test',
  );
  return `git+file://${repository}`;
}

/** An empty project that has installed the package, with the README's subscriber compiled in it. */
export async function install(source, onTestFinished) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-package-'));
  const project = join(dir, 'project');
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  await run(project, 'npm', 'install', '--prefer-offline', await source(dir));
  expect(readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual([
    'podtender',
    'zod',
  ]);
  for (const file of ['deploy/chart/values.yaml', 'CHANGELOG.md'])
    expect(existsSync(join(project, 'node_modules', 'podtender', file)), file).toBe(true);

  writeFileSync(join(project, 'subscriber.ts'), SUBSCRIBER);
  writeFileSync(join(project, 'wrong.ts'), `${SUBSCRIBER}\npods.list()[0]?.spec.containers[0]?.name.toFixed();`);
  const flags = ['--strict', '--module', 'nodenext', '--target', 'es2022', 'subscriber.ts', 'wrong.ts'];
  const { stdout } = await execute(resolve('node_modules/.bin/tsc'), flags, { cwd: project });
  expect(stdout).toMatch(/^wrong\.ts.*'toFixed' does not exist on type 'string'.*\n$/);
  const podtender = (...args) => run(project, join(project, 'node_modules', '.bin', 'podtender'), ...args);
  return { project, podtender };
}
