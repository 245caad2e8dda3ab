import { Command, Option } from 'commander';
import { withExamples } from '../help.ts';
import type { StartOptions } from '../sandbox/actions.ts';

type InDir = { dir: string };

/** Imported lazily: the sandbox is a large part of the bundle, and no other command needs it. */
const actions = () => import('../sandbox/actions.ts');

function withStartOptions(command: Command): Command {
  return command
    .option('--services <names>', 'the services to run, with commas, or none', 'all')
    .option('--resources <names>', 'further resources to watch, with commas')
    .option('--node', 'fail unless the real kubelet can run')
    .option('--no-node', 'run the control plane alone')
    .addOption(
      new Option('--nodes <count>', 'how many real kubelets to run; it implies --node')
        .choices(['1', '2'])
        .conflicts('kubeconfig'),
    )
    .option('--kubeconfig <file>', 'use this cluster, and start only NATS and the services')
    .option('--examples', 'show the example Job hanging and then finishing');
}

export function sandboxCommand(): Command {
  const sandbox = new Command('sandbox');
  const dir = (): Option => new Option('--dir <folder>', "the sandbox's folder").makeOptionMandatory();
  withStartOptions(sandbox.command('up').description('start one in the background').addOption(dir())).action(
    async (options: StartOptions & InDir) => (await actions()).up(options),
  );
  sandbox
    .command('down')
    .description('stop it')
    .addOption(dir())
    .action(async (options: InDir) => (await actions()).down(options));
  withStartOptions(sandbox.command('start').description('run one in the foreground, until Ctrl-C'))
    .option('--dir <folder>', "the sandbox's folder (default: a temporary one)")
    .addOption(new Option('--detached').hideHelp())
    .action(async (options: StartOptions) => (await actions()).start(options));
  sandbox
    .command('image')
    .description('load a folder into its nodes as an image')
    .argument('<name>')
    .argument('<rootfs>')
    .addOption(dir())
    .option('--entrypoint <words...>', "the image's command")
    .action(async (name: string, rootfs: string, options: InDir) => (await actions()).image(name, rootfs, options));
  sandbox
    .command('chart-images')
    .description("build the chart's images from local files, and load them into its nodes")
    .addOption(dir())
    .action(async (options: InDir) => (await actions()).chartImages(options));
  return withExamples(sandbox, 'sandbox up --dir /tmp/box # then: . /tmp/box/env', 'sandbox down --dir /tmp/box');
}
