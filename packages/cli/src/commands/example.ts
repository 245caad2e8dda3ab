import { EXAMPLE_NAMES, exampleManifest, type ExampleName } from '@podtender/manifests';
import { Argument, Command } from 'commander';
import { withExamples } from '../help.ts';
import { print } from '../output.ts';

export function exampleCommand(): Command {
  return withExamples(new Command('example'), 'example fuse-job | kubectl apply -f -')
    .addArgument(new Argument('<name>').choices(EXAMPLE_NAMES))
    .action(async (name: ExampleName) => {
      const { PODTENDER_IN_SANDBOX, PODTENDER_SANDBOX_DIR: dir } = process.env;
      // Load the database images only for this example, since they are large.
      if (name === 'shop' && dir) await (await import('../sandbox/actions.ts')).databaseImages(dir);
      print(exampleManifest(name, PODTENDER_IN_SANDBOX === 'true').trimEnd());
    });
}
