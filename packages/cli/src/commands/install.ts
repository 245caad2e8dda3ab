import { Command } from 'commander';
import { withCluster, withClusterOptions, withTimeoutOption } from '../connect.ts';
import { withExamples } from '../help.ts';
import type { InstallOptions } from '../install/install.ts';
import { refuseOnWindows } from '../install/windows.ts';
import { withChartOptions } from './chart-options.ts';
import { withImageOptions } from './image.ts';

export function installCommand(): Command {
  const command = new Command('install')
    .option('--registry <name>', "where you can push and the cluster can pull (default: the installed release's)")
    .option('--export', 'push the image, and print the YAML in place of installing it')
    .option('--no-rollback', 'leave a release that does not come up, to look into it');
  withExamples(
    command,
    'install --registry registry.example.com/team',
    'install --set mode=compact # changes one value, and keeps the rest',
    'install --registry registry.example.com/team -f values.yaml --export > podtender.yaml',
  );
  return withClusterOptions(withTimeoutOption(withImageOptions(withChartOptions(command)), '5m')).action(
    async (options: InstallOptions & { export?: boolean }) => {
      refuseOnWindows('install');
      const { exportManifests, install } = await import('../install/install.ts');
      return options.export
        ? exportManifests(options)
        : withCluster(command, (session) => install(options, session), { cleansUp: true });
    },
  );
}
