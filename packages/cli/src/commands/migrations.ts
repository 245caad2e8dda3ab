import { randomUUID } from 'node:crypto';
import { waitFor } from '@podtender/async';
import { keyOf, type ObjectName } from '@podtender/contracts';
import { pathOf, type Kube } from '@podtender/kube';
import { MIGRATOR_CRD } from '@podtender/manifests';
import {
  getMigrator,
  isMigrated,
  keepsHistory,
  listMigrators,
  membersOf,
  MIGRATOR_TYPE,
  progressOf,
  readSituation,
  REQUEST,
  runOf,
  whyRefused,
  type Migrator,
  type Request,
} from '@podtender/migrations';
import { Command } from 'commander';
import * as z from 'zod';
import { withCluster, withClusterOptions, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withExamples } from '../help.ts';
import { age, harmless, isDataFormat, outputOption, print, printData, Table, warn } from '../output.ts';

interface Options {
  namespace?: string;
  allNamespaces?: boolean;
  output?: string;
  release?: string;
}

function summaryOf(migrator: Migrator): Record<string, unknown> {
  const { metadata, status: { release, lastSuccessfulMigration, history = [], lastRequest } = {} } = migrator;
  const { status, reason, message, lastTransitionTime: since } = progressOf(migrator) ?? {};
  const { namespace, name } = metadata;
  return {
    namespace,
    name,
    ready: status === 'True',
    reason,
    message,
    since,
    release,
    lastSuccessfulMigration,
    history,
    lastRequest,
  };
}

function printMigrators(migrators: Migrator[], showNamespace: boolean): void {
  const rows = migrators.map((migrator) => {
    const {
      status = 'Unknown',
      reason = '-',
      message = 'The migration-runner has not seen it yet',
      lastTransitionTime,
    } = progressOf(migrator) ?? {};
    const { namespace, name } = migrator.metadata;
    return [namespace, name, status, reason, migrator.status?.release ?? '-', age(lastTransitionTime) || '-', message];
  });
  const shown = (row: string[]): string[] => row.slice(showNamespace ? 0 : 1);
  new Table(shown(['NAMESPACE', 'NAME', 'READY', 'REASON', 'RELEASE', 'SINCE', 'MESSAGE'])).print(rows.map(shown));
}

async function list(
  session: ClusterSession,
  { namespace = session.defaultNamespace(), allNamespaces = false, output }: Options,
): Promise<void> {
  const migrators = await listMigrators(session.kube, allNamespaces ? [] : [namespace], session.signal);
  if (isDataFormat(output)) return printData(output, { items: migrators.map(summaryOf), synced: true });
  if (migrators.length === 0)
    warn(allNamespaces ? 'No Migrators found.' : `No Migrators found in the namespace ${namespace}.`);
  printMigrators(migrators, allNamespaces);
}

const selfSchema = z.object({ status: z.object({ userInfo: z.object({ username: z.string() }) }) });

async function whoAmI(kube: Kube): Promise<string> {
  const call = { method: 'POST', path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body: {} };
  return (await kube.read(call, selfSchema)).status.userInfo.username.slice(0, 256);
}

/** Checks the request as the runner will, so that a hopeless one is never written. */
async function requestFor(
  session: ClusterSession,
  named: ObjectName,
  action: Request['action'],
  given?: string,
): Promise<Request> {
  const situation = await readSituation(session.kube, named, session.signal);
  if (!situation)
    throw new Failure(`there is no Migrator ${keyOf(named)}; \`podtender migrations -A\` lists them`, EXIT.failed);
  const { migrator, job, pods, jobPods } = situation;
  const run = job && runOf(job, jobPods);
  const members = membersOf(pods, migrator);
  const open = members.findLast((member) => !isMigrated(migrator.status, member.release))?.release;
  const current = progressOf(migrator)?.status === 'True' ? undefined : migrator.status?.release;
  const release = given ?? current ?? open;
  if (release === undefined)
    throw new Failure(`nothing to ${action}: no pod of ${keyOf(named)} waits for a migration`, EXIT.failed);
  const jobUID = action === 'retry' && run?.release === release ? run.uid : undefined;
  const request = { id: randomUUID(), action, release, jobUID, by: await whoAmI(session.kube) };
  const refusal = whyRefused(request, migrator.status ?? {}, { migrator, run, members });
  if (refusal) throw new Failure(`cannot ${action} ${keyOf(named)}: ${refusal}`, EXIT.failed);
  return request;
}

async function ask(session: ClusterSession, action: Request['action'], name: string, options: Options): Promise<void> {
  const { kube, timeoutMs, signal } = session;
  const named = { namespace: options.namespace ?? session.defaultNamespace(), name };
  const request = await requestFor(session, named, action, options.release);
  const body = { metadata: { annotations: { [REQUEST]: JSON.stringify(request) } } };
  await kube.send({ method: 'PATCH', path: pathOf(MIGRATOR_TYPE, named.namespace, name), body });
  const answer = await waitFor(
    'the migration-runner to answer; the request stands, and `podtender status` shows whether it runs',
    async () => {
      const migrator = await getMigrator(kube, named, signal);
      // Such a CRD drops the answer too.
      if (migrator && !keepsHistory(migrator)) return { accepted: true, message: '' };
      return migrator?.status?.lastRequest?.id === request.id && migrator.status.lastRequest;
    },
    { timeoutMs, intervalMs: 200, signal },
  );
  if (!answer.accepted) throw new Failure(answer.message, EXIT.failed);
  const outcome = action === 'retry' ? 'runs again' : 'is skipped, and its pods start';
  print(harmless(`${keyOf(named)}: the migration of ${request.release} ${outcome}.`));
}

function requestCommand(action: Request['action'], description: string): Command {
  const command = new Command(action)
    .description(description)
    .argument('<name>', 'the Migrator')
    .option('-n, --namespace <name>', "its namespace; by default the context's")
    .option('--release <image>', 'a release other than the one that its status names');
  return withClusterOptions(command).action((name: string) =>
    withCluster(command, (session) => ask(session, action, name, command.optsWithGlobals<Options>())),
  );
}

export function migrationsCommand(): Command {
  const command = new Command('migrations')
    .aliases(['migrators', 'migration'])
    .description('list Migrators, and retry or skip a migration, with your own Kubernetes rights')
    .enablePositionalOptions()
    .allowExcessArguments(false)
    .option('-n, --namespace <name>', "the namespace; by default the context's")
    .option('-A, --all-namespaces', 'in every namespace')
    .addOption(outputOption())
    .addCommand(requestCommand('retry', 'run a failed migration again'))
    .addCommand(requestCommand('skip', 'let the waiting pods start without their migration'))
    .addCommand(new Command('crd').description("print the Migrator's CRD").action(() => print(MIGRATOR_CRD.trimEnd())));
  withExamples(
    command,
    'migrations -A',
    'migrations retry db -n shop # once the cause is mended',
    'migrations skip db # let its pods start unmigrated',
  );
  return withClusterOptions(command).action((options: Options) =>
    withCluster(command, (session) => list(session, options)),
  );
}
