// What the chart's hooks run before Helm removes something that is still needed.
import { keyOf } from '@podtender/contracts';
import { Kube, placementSchema } from '@podtender/kube';
import { listMigrators } from '@podtender/migrations';
import { Command } from 'commander';
import { podsNeedingHolders } from '../check/mounted-disks.ts';
import { EXIT, Failure, interruption } from '../exit.ts';

const MAX_NAMED = 50;
const RETRIES = 3;

/** With no kubeconfig, it acts as its pod's ServiceAccount. */
function inCluster<T>(read: (kube: Kube) => Promise<T>): Promise<T> {
  const kube = new Kube({ name: 'podtender', retries: RETRIES });
  return read(kube).finally(() => kube.close());
}

function howToKeep(namespace: string, release: string, revision: string): string {
  return `Nothing was removed, but Helm now lists the release as uninstalling. To keep it: helm rollback -n ${namespace} ${release} ${revision}`;
}

async function checkDisks(
  namespace: string,
  name: string,
  revision: string,
  options: { upgrade?: boolean; placement?: string },
): Promise<void> {
  const placement = options.placement ? placementSchema.parse(JSON.parse(options.placement)) : undefined;
  const pods = await inCluster((kube) => podsNeedingHolders(kube, { namespace, name }, placement));
  if (!pods) return;
  const upgrade = placement ? "diskServer's new nodeSelector, affinity or tolerations" : 'switching the disks off';
  const lines = [
    `${options.upgrade ? upgrade : 'uninstalling'} would break the mounted disks of ${pods}.`,
    'Stop those pods first. To go ahead and let their disks fail, repeat the Helm command with --no-hooks.',
    options.upgrade ? 'Nothing was changed.' : howToKeep(namespace, name, revision),
  ];
  throw new Failure(lines.join('\n'), EXIT.failed);
}

async function check(namespace: string, release: string, revision: string, namespaces: string[]): Promise<void> {
  const migrators = await inCluster((kube) => listMigrators(kube, namespaces, interruption()));
  const names = migrators.map(({ metadata }) => keyOf(metadata));
  if (names.length === 0) return;
  const lines = [
    'nothing would run these Migrators any more, so deploys would skip their migrations:',
    ...names.slice(0, MAX_NAMED).map((name) => `  ${name}`),
    ...(names.length > MAX_NAMED ? [`  and ${names.length - MAX_NAMED} more`] : []),
    `Delete them first, or uninstall anyway: helm uninstall -n ${namespace} ${release} --no-hooks`,
    howToKeep(namespace, release, revision),
  ];
  throw new Failure(lines.join('\n'), EXIT.failed);
}

export function uninstallCheckCommand(): Command {
  return new Command('check-uninstall').arguments('<namespace> <release> <revision> [namespaces...]').action(check);
}

export function removalCheckCommand(): Command {
  return new Command('check-removal')
    .arguments('<namespace> <release> <revision>')
    .option('--upgrade')
    .option('--placement <json>')
    .action(checkDisks);
}
