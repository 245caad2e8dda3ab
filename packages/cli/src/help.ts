import type { Command } from 'commander';

/** Each example is a command line without `podtender`, and may end in `# what it does`. */
export function withExamples(command: Command, ...examples: string[]): Command {
  const parts = examples.map((example) => example.split(' # '));
  const width = Math.max(...parts.map(([line = '', note]) => (note ? line.length : 0)));
  const lines = parts.map(([line = '', note]) => `  podtender ${note ? `${line.padEnd(width)}   # ${note}` : line}`);
  return command.addHelpText('after', `\nExamples:\n${lines.join('\n')}`);
}

const EXIT_CODES = `
Exit codes:
  0  done
  1  failed, not found, or unhealthy
  2  a bad argument or setting
  3  not synced, or the service asked is not running
  4  something is stuck, for wait and explain --exit-code`;

export function withOverview(program: Command): Command {
  return withExamples(
    program,
    'explain # what is stuck, and why; needs only a kubeconfig',
    'explain -n batch job/etl',
    'install --registry registry.example.com/team',
    '--context prod status',
  ).addHelpText('after', EXIT_CODES);
}
