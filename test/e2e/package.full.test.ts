import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect } from 'vitest';
import { nodeTest } from '../support/fixtures.ts';
import { gitUrl, install, run, tarball } from '../support/package.ts';
import { eventually, execute } from '../support/test-env.ts';

describe('the package', { timeout: 600_000 }, () => {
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
