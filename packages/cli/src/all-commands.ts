import type { Command } from 'commander';
import type { SUMMARIES } from './overview.ts';

/** Each is loaded only when it is needed, since loading them all would slow every start. */
export const COMMANDS: Record<string, () => Promise<Command>> = {
  explain: async () => (await import('./commands/explain.ts')).explainCommand(),
  wait: async () => (await import('./commands/wait.ts')).waitCommand(),
  status: async () => (await import('./commands/status.ts')).statusCommand(),
  get: async () => (await import('./commands/get.ts')).getCommand(),
  events: async () => (await import('./commands/events.ts')).eventsCommand(),
  apps: async () => (await import('./commands/apps.ts')).appsCommand(),
  'runtime-class': async () => (await import('./commands/runtime-class.ts')).runtimeClassCommand(),
  migrations: async () => (await import('./commands/migrations.ts')).migrationsCommand(),
  disks: async () => (await import('./commands/disks.ts')).disksCommand(),
  install: async () => (await import('./commands/install.ts')).installCommand(),
  check: async () => (await import('./commands/check.ts')).checkCommand(),
  image: async () => (await import('./commands/image.ts')).imageCommand(),
  cleanup: async () => (await import('./commands/cleanup.ts')).cleanupCommand(),
  run: async () => (await import('./commands/run.ts')).runCommand(),
  sandbox: async () => (await import('./commands/sandbox.ts')).sandboxCommand(),
  nats: async () => (await import('./commands/nats.ts')).natsCommand(),
  example: async () => (await import('./commands/example.ts')).exampleCommand(),
  'sidecar-rules': async () => (await import('./commands/sidecar-rules.ts')).sidecarRulesCommand(),
  completion: async () => (await import('./commands/completion.ts')).completionCommand(),
} satisfies Record<keyof typeof SUMMARIES, unknown>;
