import { messageOf } from '@podtender/async';
import { BadRequest, NotSynced, VERSION } from '@podtender/contracts';
import { BadSetting } from '@podtender/runtime/settings';
import { Command, CommanderError } from 'commander';
import { commandFirst } from './arguments.ts';
import { appsCommand } from './commands/apps.ts';
import { checkCommand } from './commands/check.ts';
import { cleanupCommand } from './commands/cleanup.ts';
import { completionCommand } from './commands/completion.ts';
import { disksCommand } from './commands/disks.ts';
import { eventsCommand } from './commands/events.ts';
import { exampleCommand } from './commands/example.ts';
import { explainCommand } from './commands/explain.ts';
import { getCommand } from './commands/get.ts';
import { imageCommand } from './commands/image.ts';
import { installCommand } from './commands/install.ts';
import { migrationsCommand } from './commands/migrations.ts';
import { natsCommand } from './commands/nats.ts';
import { runCommand } from './commands/run.ts';
import { runtimeClassCommand } from './commands/runtime-class.ts';
import { sandboxCommand } from './commands/sandbox.ts';
import { sidecarRulesCommand } from './commands/sidecar-rules.ts';
import { statusCommand } from './commands/status.ts';
import { waitCommand } from './commands/wait.ts';
import { EXIT, Failure } from './exit.ts';
import { withOverview } from './help.ts';
import { harmless } from './output.ts';

function throwInsteadOfExiting(command: Command): void {
  command.exitOverride();
  command.commands.forEach(throwInsteadOfExiting);
}

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.usage;
  const lines = error instanceof Error && error.message ? error.message.split('\n') : [messageOf(error)];
  process.stderr.write(`podtender: ${lines.map(harmless).join('\n')}\n`);
  if (error instanceof Failure) return error.exitCode;
  if (error instanceof NotSynced) return EXIT.notSynced;
  return error instanceof BadSetting || error instanceof BadRequest ? EXIT.usage : EXIT.failed;
}

// The reader of a pipe has seen enough, as `head` does.
process.stdout.on('error', () => process.exit());

const program = new Command('podtender')
  .description('Looks after Kubernetes pods from admission to exit.')
  .version(VERSION)
  .enablePositionalOptions();
for (const command of [
  explainCommand,
  waitCommand,
  statusCommand,
  getCommand,
  eventsCommand,
  appsCommand,
  runtimeClassCommand,
  migrationsCommand,
  disksCommand,
  installCommand,
  checkCommand,
  imageCommand,
  cleanupCommand,
  runCommand,
  sandboxCommand,
  natsCommand,
  exampleCommand,
  sidecarRulesCommand,
  completionCommand,
])
  program.addCommand(command());
throwInsteadOfExiting(withOverview(program));

try {
  await program.parseAsync(commandFirst(process.argv.slice(2)), { from: 'user' });
} catch (error) {
  process.exitCode = exitCodeFor(error);
}
// Exits once the output is written, whatever timers the libraries have left.
process.stdout.write('', () => process.exit());
