import { Command } from 'commander';

export function runCommand(): Command {
  return new Command('run')
    .argument('[arguments...]')
    .helpOption(false)
    .allowUnknownOption()
    .action(async (words: string[]) => (await import('../run.ts')).run(words));
}
