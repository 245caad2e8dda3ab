import { hash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { run } from './run.ts';
import { installFromRelease } from './installers.ts';

async function install(checksumsFor) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-release-'));
  for (const folder of ['tool-v1', 'scratch']) mkdirSync(join(dir, folder));
  writeFileSync(join(dir, 'tool-v1', 'tool'), '#!/bin/sh\necho works\n');
  await run(['tar', '-czf', 'tool.tar.gz', 'tool-v1'], { cwd: dir });
  const archive = readFileSync(join(dir, 'tool.tar.gz'));
  const server = createServer(({ url }, response) =>
    response.end(url === '/SUMS' ? checksumsFor(hash('sha256', archive)) : archive),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
    rmSync(dir, { recursive: true });
  });
  const base = `http://127.0.0.1:${server.address().port}`;
  const release = { url: `${base}/tool.tar.gz`, checksums: `${base}/SUMS` };
  const done = installFromRelease('tool', release, { target: join(dir, 'set'), scratch: join(dir, 'scratch') });
  return { done, program: join(dir, 'set', 'bin', 'tool') };
}

test.for([
  ['alone', (sum) => sum],
  ['in a list', (sum) => `${'0'.repeat(64)}  other.tar.gz\n${sum}  tool.tar.gz\n`],
])('a release whose checksum is published %s is installed', async ([, checksumsFor]) => {
  const { done, program } = await install(checksumsFor);
  await done;
  expect(await run([program])).toBe('works\n');
});

test('a release that does not match its checksum is not installed', async () => {
  const { done, program } = await install(() => '0'.repeat(64));
  await expect(done).rejects.toThrow('does not match its published checksum');
  expect(existsSync(program)).toBe(false);
});
