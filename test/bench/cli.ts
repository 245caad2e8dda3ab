import { execFileSync } from 'node:child_process';
import { cleanEnvironment, PODTENDER } from '../support/test-env.ts';
import { atMost, median, round } from './measure.ts';

const ROUNDS = 21;

export function* cli() {
  const commands = [
    ['-e', '0'],
    [PODTENDER, '--help'],
    [PODTENDER, 'explain', '--help'],
  ];
  const times = commands.map(() => []);
  for (let turn = 0; turn < ROUNDS; turn++) {
    for (const [index, args] of commands.entries()) {
      const began = performance.now();
      execFileSync(process.execPath, args, { env: cleanEnvironment() });
      times[index].push(performance.now() - began);
    }
  }
  const [baseline, help, loaded] = times.map(median).map(round);
  const detail = `${help} against ${baseline} ms; a command, which loads the libraries, takes ${loaded} ms`;
  yield atMost(3, { name: 'podtender --help', value: help / baseline, unit: 'x node -e 0', baseline, detail });
}
