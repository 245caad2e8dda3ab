import { EXAMPLE_NAMES, exampleManifest, type ExampleName } from '@podtender/manifests';
import { Argument, Command } from 'commander';
import { withExamples } from '../help.ts';
import { print } from '../output.ts';

export function exampleCommand(): Command {
  return withExamples(new Command('example'), 'example fuse-job | kubectl apply -f -')
    .description('print an example manifest, to pipe into `kubectl apply -f -`')
    .addArgument(new Argument('<name>').choices(EXAMPLE_NAMES))
    .action((name: ExampleName) => print(exampleManifest(name, process.env.PODTENDER_IN_SANDBOX === 'true').trimEnd()));
}
