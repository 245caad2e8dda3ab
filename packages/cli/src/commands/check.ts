import { Command } from 'commander';
import { hasFailed, printResults, type Result } from '../check/result.ts';
import { withCluster, withClusterOptions, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withExamples } from '../help.ts';
import { refuseOnWindows } from '../install/windows.ts';
import { isDataFormat, outputOption, printData } from '../output.ts';
import { valueFlags, withChartOptions, type ChartOptions } from './chart-options.ts';

interface CheckOptions extends ChartOptions {
  pre?: boolean;
  output?: string;
}

async function resultsOf(options: CheckOptions, session: ClusterSession): Promise<Result[]> {
  if (!options.pre)
    return (await import('../check/installed.ts')).installedChecks(options.namespace ?? session.ownNamespace, session);
  const [{ planRelease }, { preChecks }] = await Promise.all([
    import('../install/plan.ts'),
    import('../check/pre-checks.ts'),
  ]);
  return preChecks(await planRelease(options, session), session);
}

export function checkCommand(): Command {
  const command = new Command('check')
    .option('--pre', 'say whether `install` would work, with the same values')
    .addOption(outputOption());
  withExamples(command, 'check --pre -f values.yaml', 'check -o json');
  return withClusterOptions(withChartOptions(command)).action((options: CheckOptions) => {
    if (!options.pre && valueFlags(options).length > 0)
      throw new Failure('values are for --pre; an installed release has its own', EXIT.usage);
    if (options.pre) refuseOnWindows('check --pre');
    return withCluster(command, async (session) => {
      const items = await resultsOf(options, session);
      if (isDataFormat(options.output)) printData(options.output, { passed: !hasFailed(items), items });
      else printResults(items);
      if (hasFailed(items)) process.exitCode = EXIT.failed;
    });
  });
}
