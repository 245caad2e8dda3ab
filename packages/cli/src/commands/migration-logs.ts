import { keyOf, podSchema, type Pod } from '@podtender/contracts';
import { JOBS, listAll, pathOf, PODS, unless } from '@podtender/kube';
import { getMigrator, JOB_CONTAINER, jobName, jobSchema, postJobName, type Migrator } from '@podtender/migrations';
import type { Command } from 'commander';
import { withCluster, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { harmless, isDataFormat, outputOption, print, printData, warn } from '../output.ts';
import { migratorCommand, noSuchMigrator } from './migration-command.ts';

interface Options {
  namespace?: string;
  output?: string;
  post?: boolean;
}

interface Log {
  step: string;
  release: string | undefined;
  result: string | undefined;
  pod: string;
  container: string;
  lines: string[];
}

const MAX_LINES = 10_000;
const MAX_BYTES = 10_000_000;

/** The container whose log to show: the migration's, unless an init container failed before it. */
function containerOf({ status }: Pod): string {
  const own = status?.containerStatuses?.find(({ name }) => name === JOB_CONTAINER);
  const failed = status?.initContainerStatuses?.find(({ state }) => state?.terminated?.exitCode);
  return own?.state?.waiting && failed ? failed.name : JOB_CONTAINER;
}

/** A log for each pod of the step's Job that has run. */
async function logsOf({ kube, signal }: ClusterSession, { metadata, status }: Migrator, step: string): Promise<Log[]> {
  const { namespace, name } = metadata;
  const job = await kube.get(
    pathOf(JOBS, namespace, (step === 'post' ? postJobName : jobName)(name)),
    jobSchema,
    signal,
  );
  if (!job?.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid)) return [];
  const list = { path: pathOf(PODS, namespace), labelSelector: `controller-uid=${job.metadata.uid}` };
  const pods = await listAll(kube, list, (item) => podSchema.safeParse(item).data, signal);
  const { release, result } = status.runs?.find(({ jobUID }) => jobUID === job.metadata.uid) ?? {};
  const logs = pods
    .sort((a, b) => (a.metadata.creationTimestamp ?? '').localeCompare(b.metadata.creationTimestamp ?? ''))
    .map(async (found) => {
      const [pod, container] = [found.metadata.name, containerOf(found)];
      const query = { container, tailLines: MAX_LINES, limitBytes: MAX_BYTES };
      // 400: the container has not started.
      const text = await unless(kube.send({ path: `${pathOf(PODS, namespace, pod)}/log`, query, signal }), 400, 404);
      if (text === undefined) return [];
      return [{ step, release, result, pod, container, lines: text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : [] }];
    });
  return (await Promise.all(logs)).flat();
}

async function show(session: ClusterSession, name: string, { namespace, output, post }: Options): Promise<void> {
  const named = { namespace: namespace ?? session.defaultNamespace(), name };
  const migrator = await getMigrator(session.kube, named, session.signal);
  if (!migrator) throw noSuchMigrator(named);
  const items = await logsOf(session, migrator, post ? 'post' : 'migration');
  if (items.length === 0) {
    const causes = 'it has not begun, or its Job or pod has been deleted, as after spec.job.keep';
    const remedy = `podtender migrations history -n ${named.namespace} ${name}`;
    throw new Failure(
      `the ${post ? 'post step' : 'migration'} of ${keyOf(named)} has no log: ${causes}; see: ${remedy}`,
      EXIT.failed,
    );
  }
  if (isDataFormat(output)) return printData(output, { items, synced: true });
  for (const { release = 'an unknown release', result = 'not recorded', pod, container, lines } of items) {
    warn(`Pod ${pod}, container ${container}, for ${release} (${result}):`);
    for (const line of lines) print(line.split('\t').map(harmless).join('\t'));
  }
}

export function logsCommand(): Command {
  const command = migratorCommand('logs', 'print the output of the last run');
  return command
    .option('--post', 'of the step after the rollout')
    .addOption(outputOption())
    .action((name: string) =>
      withCluster(command, (session) => show(session, name, command.optsWithGlobals<Options>())),
    );
}
