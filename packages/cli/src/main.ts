import { VERSION } from '@podtender/contracts/version';
import { Command, CommanderError } from 'commander';
import { COMMANDS } from './all-commands.ts';
import { commandFirst } from './arguments.ts';
import { EXIT } from './exit.ts';
import { withOverview } from './help.ts';
import { SUMMARIES } from './overview.ts';

function throwInsteadOfExiting(command: Command): void {
  command.exitOverride();
  command.commands.forEach(throwInsteadOfExiting);
}

// The reader has closed the pipe, as `head` does.
process.stdout.on('error', () => process.exit());

const words = commandFirst(process.argv.slice(2));
const [first, second] = words;
// Load only the command that runs, except for completion, which needs them all.
const isNeeded = (name: string): boolean => first === 'completion' || name === (first === 'help' ? second : first);
const program = new Command('podtender')
  .description('Looks after Kubernetes pods from admission to exit.')
  .version(VERSION)
  .enablePositionalOptions();
for (const [name, summary] of Object.entries(SUMMARIES)) {
  const load = isNeeded(name) ? COMMANDS[name] : undefined;
  program.addCommand((load ? await load() : new Command(name)).description(summary));
}
throwInsteadOfExiting(withOverview(program));

try {
  await program.parseAsync(words, { from: 'user' });
} catch (error) {
  process.exitCode =
    error instanceof CommanderError ? error.exitCode && EXIT.usage : (await import('./report.ts')).report(error);
}
// Exits once the output is written, whatever timers the libraries have left.
process.stdout.write('', () => process.exit());
