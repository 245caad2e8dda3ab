import { describe, expect, test } from 'vitest';
import { install, SUBSCRIBER, tarball } from '../support/package.ts';

describe('the package', { timeout: 600_000 }, () => {
  test("has the command, the examples, and types for the README's ten-line subscriber", async ({ onTestFinished }) => {
    const { podtender } = await install(tarball, onTestFinished);
    expect(await podtender('example', 'fuse-job')).toContain('kind: Job');
    expect(SUBSCRIBER.trim().split('\n').length).toBeLessThanOrEqual(10);
  });
});
