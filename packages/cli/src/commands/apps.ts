import { formatDuration, untilAborted } from '@podtender/async';
import { allPages, ask, lastReports, waitUntilRecovered } from '@podtender/bus';
import { APPLICATION_STATES, RECOVERY_LOOK_UPS, type Application, type RecoveryReport } from '@podtender/contracts';
import { Command } from 'commander';
import { withConnectionOptions, withSession, type Session } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withExamples } from '../help.ts';
import { age, isDataFormat, outputOption, print, printData, Table, warn } from '../output.ts';
import { pairs, printList } from '../pages.ts';

interface AppsOptions {
  namespace?: string;
  allNamespaces?: boolean;
  queue?: string;
  state?: string;
  output?: string;
  last?: string;
}

function printApplications(applications: Application[], showNamespace: boolean): void {
  const rows = applications.map(({ namespace, id, queue, state, pods, requests, createdAt }) => {
    const counts = Object.entries(pods).flatMap(([name, count]) => (count ? `${Number(count)} ${name}` : []));
    return [
      ...(showNamespace ? [namespace] : []),
      id,
      queue || '-',
      state,
      counts.join(', ') || '-',
      pairs(requests),
      age(createdAt),
    ];
  });
  new Table([...(showNamespace ? ['NAMESPACE'] : []), 'ID', 'QUEUE', 'STATE', 'PODS', 'REQUESTS', 'AGE']).print(rows);
}

async function list(
  session: Session,
  { allNamespaces = false, queue, output, ...options }: AppsOptions,
): Promise<void> {
  const namespace = allNamespaces ? undefined : (options.namespace ?? session.defaultNamespace());
  const state = APPLICATION_STATES.find((known) => known.toLowerCase() === options.state?.toLowerCase());
  if (options.state && !state)
    throw new Failure(`--state: expected one of ${APPLICATION_STATES.join(', ')}`, EXIT.usage);
  const page = await allPages((paging) =>
    ask(session.bus, RECOVERY_LOOK_UPS.applications, { namespace, queue, state, ...paging }),
  );
  printList(page, output, (items) => {
    if (items.length === 0) warn(`No applications found${namespace ? ` in the namespace ${namespace}` : ''}.`);
    printApplications(items, allNamespaces);
  });
}

async function describe(
  session: Session,
  id: string,
  { allNamespaces, output, ...options }: AppsOptions,
): Promise<void> {
  if (allNamespaces) throw new Failure('an id needs one namespace; use -n and not -A', EXIT.usage);
  const namespace = options.namespace ?? session.defaultNamespace();
  const application = await ask(session.bus, RECOVERY_LOOK_UPS.application, { namespace, id });
  if (isDataFormat(output)) return printData(output, application);
  const { items } = await allPages((paging) =>
    ask(session.bus, RECOVERY_LOOK_UPS.pods, { namespace, id: application.id, ...paging }),
  );
  printApplications([application], false);
  print();
  const noteOn = (name: string, exists: boolean): string =>
    !exists ? 'no longer exists' : name === application.originator ? 'originator' : '';
  new Table(['POD', 'STATE', 'AGE', 'NOTE']).print(
    items.map(({ name, state, createdAt, exists }) => [name, state, age(createdAt), noteOn(name, exists)]),
  );
}

function printReport({ to, gapSeconds, compared, totals, applications }: RecoveryReport, index: number): void {
  const { lost, found, finished } = totals;
  const changes = `a gap of ${formatDuration(gapSeconds * 1000)}: ${lost} pods lost, ${found} found, ${finished} finished`;
  if (index > 0) print();
  print(
    `Recovered ${totals.applications} applications ${age(to)} ago, ${compared ? `after ${changes}` : 'with no earlier state to compare'}.`,
  );
  const rows = applications.map((each) => [
    each.namespace,
    each.id,
    ...[each.lost, each.found, each.finished].map((names) => names.join() || '-'),
  ]);
  new Table(['NAMESPACE', 'ID', 'LOST', 'FOUND', 'FINISHED']).print(rows);
}

async function report({ bus }: Session, { last, output }: AppsOptions): Promise<void> {
  if (!/^[1-9]\d*$/.test(last ?? '')) throw new Failure('--last: expected a whole number from 1', EXIT.usage);
  printList(await lastReports(bus, Number(last)), output, (reports) =>
    reports.length > 0 ? reports.forEach(printReport) : warn('No reports.'),
  );
}

async function wait({ bus, timeoutMs, signal }: Session): Promise<void> {
  const count = await Promise.race([waitUntilRecovered(bus, timeoutMs, signal), untilAborted(signal)]);
  signal.throwIfAborted();
  print(`Recovered: ${Number(count)} applications.`);
}

export function appsCommand(): Command {
  const apps = new Command('apps')
    .argument('[id]')
    .option('-n, --namespace <name>', "the namespace (default: the kube context's)")
    .option('-A, --all-namespaces', 'every namespace')
    .option('--queue <name>', 'only this queue')
    .option('--state <state>', `only one of ${APPLICATION_STATES.join(', ')}`)
    .addOption(outputOption());
  withExamples(apps, 'apps -A --state running', 'apps -n batch job:etl', 'apps wait --timeout 2m');
  withConnectionOptions(apps).action((id: string | undefined, options: AppsOptions) =>
    withSession(apps, (session) => (id === undefined ? list(session, options) : describe(session, id, options))),
  );
  const reports = apps
    .command('report')
    .description('show what the last gap changed')
    .option('--last <count>', 'how many reports', '1')
    .addOption(outputOption());
  withExamples(reports, 'apps report --last 3');
  withConnectionOptions(reports).action(() =>
    withSession(reports, (session) => report(session, reports.optsWithGlobals())),
  );
  const waiting = apps.command('wait').description('wait until every application is published; exit 3 at --timeout');
  withExamples(waiting, 'apps wait --timeout 2m');
  withConnectionOptions(waiting).action(() => withSession(waiting, wait));
  return apps;
}
