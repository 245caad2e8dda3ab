import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { VERSION } from '@podtender/contracts';
import { describe, expect, test } from 'vitest';
import { nodeTest } from '../support/fixtures.ts';
import { gitUrl, install, run, tarball } from '../support/package.ts';
import { eventually, execute } from '../support/test-env.ts';

describe('the package', { timeout: 600_000 }, () => {
  test("the README's steps give the command, from the git URL through a tarball", async ({ onTestFinished }) => {
    const dir = mkdtempSync(join(tmpdir(), 'podtender-global-'));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    const [, steps] = /## Get the command[^]*?```sh\n([^]*?)```/.exec(readFileSync('README.md', 'utf8'));
    const script = `export npm_config_prefix="$PWD/global" npm_config_prefer_offline=true PATH="$PWD/global/bin:$PATH"
      ${steps.replace('git+REPOSITORY_URL', await gitUrl(dir))}
      cd "$(npm root --global)/podtender"; test -f deploy/chart/Chart.yaml; test -f CHANGELOG.md`;
    expect((await run(dir, 'sh', '-ec', script)).trim().split('\n').at(-1)).toBe(VERSION);
  });

  // Each starts a cluster of its own.
  nodeTest.for(Object.entries({ 'its tarball': tarball, git: gitUrl }))(
    "installed from %s finishes the hung Job, and runs the README's subscriber",
    async ([, source], { onTestFinished }) => {
      const { project, podtender } = await install(source, onTestFinished);
      onTestFinished(() => podtender('sandbox', 'down', '--dir', 'sandbox').catch(() => {}));
      await podtender('sandbox', 'up', '--dir', 'sandbox');
      const script =
        'podtender example fuse-job | kubectl apply -f -; kubectl wait job/fuse-job --for=condition=Complete --timeout=120s';
      await run(project, 'sh', '-ec', `. sandbox/env; ${script}`);

      const stop = new AbortController();
      const running = execute('sh', ['-c', '. sandbox/env; exec node subscriber.js >output'], {
        cwd: project,
        signal: stop.signal,
      });
      const output = () => readFileSync(join(project, 'output'), 'utf8');
      await eventually('its output', () => output().includes('has stopped'));
      stop.abort();
      await running;
      expect(output()).toMatch(/default\/fuse-job-\w+ Succeeded/);
    },
  );
});
