import { hash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { run } from './run.ts';
import { installFromRelease } from './installers.ts';

async function install(checksumsFor, { proxied = false } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-release-'));
  for (const folder of ['tool-v1', 'scratch']) mkdirSync(join(dir, folder));
  writeFileSync(join(dir, 'tool-v1', 'tool'), '#!/bin/sh\necho works\n');
  await run(['tar', '-czf', 'tool.tar.gz', 'tool-v1'], { cwd: dir });
  const archive = readFileSync(join(dir, 'tool.tar.gz'));
  const server = createServer(({ url }, response) =>
    response.end(url.endsWith('/SUMS') ? checksumsFor(hash('sha256', archive)) : archive),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
    rmSync(dir, { recursive: true });
  });
  const address = `http://127.0.0.1:${server.address().port}`;
  if (proxied) {
    vi.stubEnv('HTTP_PROXY', address).stubEnv('NO_PROXY', 'example.com');
    onTestFinished(() => void vi.unstubAllEnvs());
  }
  // Nothing listens there, so only the proxy can answer.
  const base = proxied ? 'http://0.0.0.0:2' : address;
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

test('a release is downloaded through the proxy that the environment names', async () => {
  const { done, program } = await install((sum) => sum, { proxied: true });
  await done;
  expect(await run([program])).toBe('works\n');
});
