import { EXAMPLE_NAMES, exampleManifest, type ExampleName } from '@podtender/sandbox';
import { Argument, Command } from 'commander';
import { print } from '../output.ts';

export function exampleCommand(): Command {
  return new Command('example')
    .description('print an example manifest, to pipe into `kubectl apply -f -`')
    .addArgument(new Argument('<name>').choices(EXAMPLE_NAMES))
    .action((name: ExampleName) => print(exampleManifest(name, false).trimEnd()));
}
