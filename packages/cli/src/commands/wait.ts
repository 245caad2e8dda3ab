import { formatDuration } from '@podtender/async';
import { fewAtATime, withNextHops, type Goal } from '@podtender/diagnosis';
import { Command, Option } from 'commander';
import { durationOption, withCluster, withClusterOptions, withTimeoutOption, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withEvidence, type Answer } from '../explain/evidence.ts';
import { discover, Installation } from '../explain/installation.ts';
import { causesIn } from '../explain/release.ts';
import { asData, printAnswer, printCauses, some } from '../explain/render.ts';
import { withExamples } from '../help.ts';
import { harmless, isDataFormat, outputOption, print, printData, warn } from '../output.ts';
import { selectionOf, parseSelection, withSelectionOptions, type SelectionOptions } from '../selection/options.ts';
import { labelOf } from '../selection/selection.ts';
import { follow, type Ending } from '../waiting/follow.ts';
import { printChanges, redraw, type Progress } from '../waiting/progress.ts';

interface WaitOptions extends SelectionOptions {
  timeout: number;
  stableFor: number;
  for: Goal['until'];
  output?: string;
}

/** Logs and history cost requests, so only the first few objects get them. */
const MAX_DETAILED = 5;

function progressFor({ output }: WaitOptions): Progress {
  const stream = output ? process.stderr : process.stdout;
  return stream.isTTY && process.env.TERM !== 'dumb' ? redraw(stream) : printChanges(output ? warn : print);
}

async function report(
  endings: Ending[],
  podtender: Installation,
  options: WaitOptions,
  session: ClusterSession,
): Promise<void> {
  const sources = podtender.sourcesIn(session.kube, options.namespace ?? session.defaultNamespace(), session.signal);
  const { reader } = sources;
  const unhealthy = endings.filter(({ outcome, explanation }) => outcome !== 'done' && explanation.findings.length > 0);
  const failedFirst = [...unhealthy.filter(({ outcome }) => outcome === 'failed'), ...unhealthy];
  const detailed = [...new Set(failedFirst)].slice(0, endings.length === 1 ? 1 : MAX_DETAILED);
  const items = await fewAtATime(endings, async (ending): Promise<Answer & Pick<Ending, 'outcome'>> => {
    const { outcome } = ending;
    if (endings.length > 1 && !detailed.includes(ending)) return { ...ending.explanation, history: [], outcome };
    const explanation = await withNextHops(ending.explanation, sources, { withLogs: true });
    return { ...(await withEvidence({ explanation, podUids: [] }, { reader, bus: undefined, notes: [] })), outcome };
  });
  const told = items.filter(({ outcome }) => outcome !== 'done' && outcome !== 'superseded');
  const causes = await causesIn(told, reader);
  for (const gap of reader.gaps) warn(`Note: ${gap}`);
  if (isDataFormat(options.output)) return printData(options.output, asData({ items, causes }));
  const having = (outcome: Ending['outcome']): string[] =>
    items.flatMap((each) => (each.outcome === outcome ? labelOf(each) : []));
  print();
  for (const label of having('superseded'))
    print(harmless(`${label} has been changed or replaced since the wait began, so that rollout will not end.`));
  if (having('timed-out').length > 0)
    print(harmless(`Gave up on ${some(having('timed-out'))} after ${formatDuration(options.timeout)}.`));
  const [only] = told;
  if (endings.length === 1 && only?.findings.length) printAnswer(only);
  else printCauses(causes);
}

async function wait(words: string[], options: WaitOptions, command: Command): Promise<void> {
  const request = await parseSelection(words, options, 'wait for');
  if (!request) throw new Failure('say what to wait for: KIND/NAME, -f, -k, --helm-release, -l or --all', EXIT.usage);
  await withCluster(command, async (session) => {
    const { kube, signal } = session;
    const podtender = new Installation(await discover(kube, session.ownNamespace), []);
    let gaps: string[] = [];
    const endings = await follow(selectionOf(request, options, session), {
      ...{ kube, podtender, signal, progress: progressFor(options), onGaps: (found) => (gaps = found) },
      ...{ timeoutMs: options.timeout, stableForMs: options.stableFor, goal: { until: options.for } },
    });
    const isDone = endings.every(({ outcome }) => outcome === 'done');
    if (isDone) for (const gap of gaps) warn(`Note: ${gap}`);
    if (!isDone || options.output) await report(endings, podtender, options, session);
    if (!isDone) process.exitCode = EXIT.stuck;
  });
}

export function waitCommand(): Command {
  const command = new Command('wait')
    .argument('[object...]', 'a pod, or KIND/NAME of any kind')
    .option('-n, --namespace <name>', "the namespace (default: the kube context's)");
  withSelectionOptions(command)
    .addOption(
      new Option('--for <what>', "also wait until the old pods have stopped, or for a Migrator's post step")
        .choices(['rollout', 'old-pods-gone', 'post'])
        .default('rollout'),
    )
    .addOption(durationOption('--stable-for', 'how long pods must stay ready, with no restart', '10s'))
    .addOption(outputOption());
  withExamples(
    command,
    'wait --helm-release shop -n shop',
    'wait -f k8s/ --stable-for 30s',
    'wait deploy/web job/etl --timeout 10m',
    'wait deploy/web --for post',
  );
  return withClusterOptions(withTimeoutOption(command, '10m')).action(wait);
}
