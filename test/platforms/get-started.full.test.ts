// Runs the commands of docs/get-started.md as they stand, but for the folder, and compares their output with the page's.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { shellQuote } from '@podtender/async';
import { whyNoNode } from '@podtender/sandbox';
import { expect, test } from 'vitest';
import { execute, podtender, PODTENDER } from '../support/test-env.ts';

const timeout = 900_000;

function stepsOf(page) {
  const blocks = [...page.matchAll(/^```console\n([^]*?)^```/gm)].map(([, block]) => block);
  return blocks.flatMap((block) => block.split(/^\$ /m).slice(1)).map((step) => step.trimEnd().split('\n'));
}

/** `…` stands for any text in a line, and alone for any number of lines. */
function patternOf(lines) {
  const literal = (text) => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replace(/ +/g, ' +');
  const each = (line) => (line === '…' ? '(.*\\n)*' : `${line.split('…').map(literal).join('.*')} *\\n`);
  return new RegExp(`^${lines.map(each).join('')}\\s*$`);
}

test.skipIf(!process.env.CI && whyNoNode(tmpdir()) !== undefined)(
  'the walk-through prints what its page shows',
  { timeout },
  async ({ onTestFinished }) => {
    const home = mkdtempSync(join(tmpdir(), 'podtender-tour-'));
    const dir = join(home, 'tour');
    onTestFinished(async () => {
      await podtender(['sandbox', 'down', '--dir', dir]);
      rmSync(home, { recursive: true, force: true });
    }, timeout);
    const launcher = `#!/bin/sh\nexec ${[process.execPath, resolve(PODTENDER)].map(shellQuote).join(' ')} "$@"\n`;
    writeFileSync(join(home, 'podtender'), launcher, { mode: 0o755 });
    const steps = stepsOf(readFileSync('docs/get-started.md', 'utf8').replaceAll('/tmp/tour', dir));
    expect(steps.length).toBeGreaterThan(10);

    let shell = `PATH=${shellQuote(home)}:$PATH; exec 2>&1`;
    for (const [command, ...shown] of steps) {
      const { code, stdout } = await execute('sh', ['-c', `${shell}; ${command}`], { timeout });
      expect.soft(`${stdout.trimEnd()}\n`, command).toMatch(patternOf(shown));
      expect(code, `${command}\n${stdout}`).toBe(0);
      if (command.startsWith('. ')) shell += `; ${command}`;
    }
  },
);
