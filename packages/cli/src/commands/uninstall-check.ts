// What the chart's pre-delete hook runs.
import { keyOf } from '@podtender/contracts';
import { listMigrators } from '@podtender/migrations';
import { Command } from 'commander';
import { withCluster, withClusterOptions, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';

const MAX_NAMED = 50;

async function check(
  { kube, signal }: ClusterSession,
  [namespace, release, revision, ...namespaces]: string[],
): Promise<void> {
  const names = (await listMigrators(kube, namespaces, signal)).map(({ metadata }) => keyOf(metadata));
  if (names.length === 0) return;
  const lines = [
    'nothing would run these Migrators any more, so deploys would skip their migrations:',
    ...names.slice(0, MAX_NAMED).map((name) => `  ${name}`),
    ...(names.length > MAX_NAMED ? [`  and ${names.length - MAX_NAMED} more`] : []),
    `Delete them first, or uninstall all the same: helm uninstall -n ${namespace} ${release} --no-hooks`,
    `Nothing was removed, but Helm now lists the release as uninstalling. To keep it: helm rollback -n ${namespace} ${release} ${revision}`,
  ];
  throw new Failure(lines.join('\n'), EXIT.failed);
}

export function uninstallCheckCommand(): Command {
  const command = new Command('check-uninstall').arguments('<namespace> <release> <revision> [namespaces...]');
  return withClusterOptions(command).action(() => withCluster(command, (session) => check(session, command.args)));
}
