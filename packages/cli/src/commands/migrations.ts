import { messageOf } from '@podtender/async';
import { MIGRATOR_CRD } from '@podtender/manifests';
import {
  conditionOf,
  CRD_OUTDATED,
  listMigrators,
  postProgressOf,
  progressOf,
  type Condition,
  type Migrator,
} from '@podtender/migrations';
import { Command } from 'commander';
import { withBusIfThere, withCluster, withClusterOptions, type ClusterSession } from '../connect.ts';
import { discover, Installation } from '../explain/installation.ts';
import { withExamples } from '../help.ts';
import { age, isDataFormat, outputOption, print, printData, Table, warn } from '../output.ts';
import { historyCommand } from './migration-history.ts';
import { initCommand } from './migration-init.ts';
import { logsCommand } from './migration-logs.ts';
import { requestCommand } from './migration-requests.ts';
import { uninstallCheckCommand } from './uninstall-check.ts';

interface Options {
  namespace?: string;
  allNamespaces?: boolean;
  output?: string;
}

function conditionSummary({ status, reason, message, lastTransitionTime: since }: Partial<Condition> = {}): object {
  return { ready: status === 'True', reason, message, since };
}

/** `Ready`, with the reason of the step that decides it. */
function readinessOf(migrator: Migrator): Condition | undefined {
  const progress = progressOf(migrator);
  const postHasFailed = progress?.status === 'True' && conditionOf(migrator, 'Ready')?.status === 'False';
  return postHasFailed ? postProgressOf(migrator) : progress;
}

function summaryOf(migrator: Migrator): Record<string, unknown> {
  const {
    metadata,
    status: { release, lastSuccessfulMigration, history = [], migrations, lastRequest },
  } = migrator;
  const { namespace, name } = metadata;
  const post = postProgressOf(migrator);
  return {
    namespace,
    name,
    ...conditionSummary(readinessOf(migrator)),
    post: post && conditionSummary(post),
    release,
    lastSuccessfulMigration,
    migrations,
    history,
    lastRequest,
  };
}

function printMigrators(migrators: Migrator[], showNamespace: boolean): void {
  const rows = migrators.map((migrator) => {
    const { status = 'Unknown', reason = '-', lastTransitionTime } = readinessOf(migrator) ?? {};
    const { message = 'The migration-runner has not seen it yet' } = progressOf(migrator) ?? {};
    const { namespace, name } = migrator.metadata;
    const told = [message, postProgressOf(migrator)?.message].filter(Boolean).join('. ');
    return [namespace, name, status, reason, migrator.status.release ?? '-', age(lastTransitionTime) || '-', told];
  });
  const shown = (row: string[]): string[] => row.slice(showNamespace ? 0 : 1);
  new Table(shown(['NAMESPACE', 'NAME', 'READY', 'REASON', 'RELEASE', 'SINCE', 'MESSAGE'])).print(rows.map(shown));
}

/** A Migrator keeps its last status when no runner updates it, as after an uninstall. */
async function warnIfNotRun(
  command: Command,
  { kube, ownNamespace }: ClusterSession,
  namespace: string,
): Promise<void> {
  const found = await discover(kube, ownNamespace);
  // The sandbox has no release, only NATS_URL.
  await withBusIfThere(command, kube, undefined, async (bus) => {
    const why = await new Installation(found, [], bus).whyIdle('migration-runner', namespace);
    if (why) warn(`Warning: no migration will run, and this status may be out of date: ${why}`);
  });
}

async function list(
  command: Command,
  session: ClusterSession,
  { namespace = session.defaultNamespace(), allNamespaces = false, output }: Options,
): Promise<void> {
  const migrators = await listMigrators(session.kube, allNamespaces ? [] : [namespace], session.signal);
  if (migrators.some(({ crd }) => crd !== 'current')) warn(`Warning: ${CRD_OUTDATED}`);
  if (isDataFormat(output)) printData(output, { items: migrators.map(summaryOf), synced: true });
  else if (migrators.length > 0) printMigrators(migrators, allNamespaces);
  else warn(allNamespaces ? 'No Migrators found.' : `No Migrators found in the namespace ${namespace}.`);
  if (migrators.length === 0) return;
  // This only adds a warning, so it must neither delay nor fail the list.
  await warnIfNotRun(command, session, allNamespaces ? '' : namespace).catch((error: unknown) =>
    warn(`Warning: cannot tell whether podtender is running: ${messageOf(error)}`),
  );
}

export function migrationsCommand(): Command {
  const command = new Command('migrations')
    .aliases(['migrators', 'migration'])
    .enablePositionalOptions()
    .allowExcessArguments(false)
    .option('-n, --namespace <name>', "the namespace; by default the context's")
    .option('-A, --all-namespaces', 'in every namespace')
    .addOption(outputOption())
    .addCommand(historyCommand())
    .addCommand(logsCommand())
    .addCommand(requestCommand('retry', 'run a failed migration again'))
    .addCommand(requestCommand('skip', 'let the waiting pods start without their migration'))
    .addCommand(requestCommand('rerun', "run the current release's migration again, as after a restore"))
    .addCommand(requestCommand('approve', 'let a post step with `approval: Manual` run'))
    .addCommand(requestCommand('allow', 'let pods of a release start although a post step has fenced it'))
    .addCommand(initCommand())
    .addCommand(uninstallCheckCommand(), { hidden: true })
    .addCommand(new Command('crd').description("print the Migrator's CRD").action(() => print(MIGRATOR_CRD.trimEnd())));
  withExamples(
    command,
    'migrations -A',
    'migrations init -f k8s/ # write a Migrator in place of a hook',
    'migrations retry db -n shop # once the cause is fixed',
    'migrations skip db # let its pods start unmigrated',
    'migrations allow db --release web:v1 # roll back past a post step',
  );
  return withClusterOptions(command).action((options: Options) =>
    withCluster(command, (session) => list(command, session, options)),
  );
}
