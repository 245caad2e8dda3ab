import { Command } from 'commander';

export function runCommand(): Command {
  return new Command('run')
    .description('run services against a cluster and NATS; `run --help` lists their settings')
    .argument('[arguments...]')
    .helpOption(false)
    .allowUnknownOption()
    .action(async (words: string[]) => (await import('../run.ts')).run(words));
}
