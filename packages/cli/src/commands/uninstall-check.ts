// What the chart's pre-delete hook runs.
import { keyOf } from '@podtender/contracts';
import { Kube } from '@podtender/kube';
import { listMigrators } from '@podtender/migrations';
import { Command } from 'commander';
import { EXIT, Failure, interruption } from '../exit.ts';

const MAX_NAMED = 50;
const RETRIES = 3;

async function check(namespace: string, release: string, revision: string, namespaces: string[]): Promise<void> {
  // With no kubeconfig, it acts as its pod's ServiceAccount.
  const kube = new Kube({ name: 'podtender', retries: RETRIES });
  const migrators = await listMigrators(kube, namespaces, interruption()).finally(() => kube.close());
  const names = migrators.map(({ metadata }) => keyOf(metadata));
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
  return new Command('check-uninstall').arguments('<namespace> <release> <revision> [namespaces...]').action(check);
}
