import { messageOf } from '@podtender/async';
import { BadRequest, NotSynced } from '@podtender/contracts';
import { BadSetting } from '@podtender/runtime/settings';
import type { Command } from 'commander';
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
import { harmless } from './output.ts';
import type { SUMMARIES } from './overview.ts';

export const COMMANDS: Record<string, () => Command> = {
  explain: explainCommand,
  wait: waitCommand,
  status: statusCommand,
  get: getCommand,
  events: eventsCommand,
  apps: appsCommand,
  'runtime-class': runtimeClassCommand,
  migrations: migrationsCommand,
  disks: disksCommand,
  install: installCommand,
  check: checkCommand,
  image: imageCommand,
  cleanup: cleanupCommand,
  run: runCommand,
  sandbox: sandboxCommand,
  nats: natsCommand,
  example: exampleCommand,
  'sidecar-rules': sidecarRulesCommand,
  completion: completionCommand,
} satisfies Record<keyof typeof SUMMARIES, unknown>;

/** Prints why a command has failed, and gives its exit code. */
export function report(error: unknown): number {
  const lines = error instanceof Error && error.message ? error.message.split('\n') : [messageOf(error)];
  process.stderr.write(`podtender: ${lines.map(harmless).join('\n')}\n`);
  if (error instanceof Failure) return error.exitCode;
  if (error instanceof NotSynced) return EXIT.notSynced;
  return error instanceof BadSetting || error instanceof BadRequest ? EXIT.usage : EXIT.failed;
}
