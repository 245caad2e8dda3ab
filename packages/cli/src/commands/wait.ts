import { formatDuration } from '@podtender/async';
import { KIND_NAMES, mayBeAwaited } from '@podtender/diagnosis';
import { Command, Option } from 'commander';
import { withCluster, withClusterOptions, withPatience, type ClusterSession } from '../connect.ts';
import { EXIT } from '../exit.ts';
import { withEvidence, type Answer } from '../explain/evidence.ts';
import { discover, Installation } from '../explain/installation.ts';
import { asData, printAnswer } from '../explain/render.ts';
import { parseTarget, placed } from '../explain/target.ts';
import { withExamples } from '../help.ts';
import { harmless, isDataFormat, outputOption, print, printData, warn } from '../output.ts';
import { followRollouts, type Ending } from '../rollouts.ts';

interface WaitOptions {
  namespace?: string;
  timeout: number;
  for: string;
  output?: string;
}

async function answerFor(
  { target, verdict }: Ending,
  podtender: Installation,
  session: ClusterSession,
): Promise<Answer> {
  const { reader } = podtender.sourcesIn(session.kube, target.namespace, session.signal);
  const answer = await withEvidence(
    { explanation: verdict.explanation, podUids: [] },
    { reader, bus: undefined, notes: [] },
  );
  for (const gap of reader.gaps) warn(`Note: ${gap}`);
  return answer;
}

function printEnding({ target: { kind, name }, outcome }: Ending, answer: Answer, timeoutMs: number): void {
  if (outcome === 'done' || outcome === 'abandoned') return;
  print();
  if (outcome === 'superseded')
    return print(`${kind}/${name} has been changed or replaced since the wait began, so that rollout will not end.`);
  if (outcome === 'timed-out') print(`Gave up on ${kind}/${name} after ${formatDuration(timeoutMs)}.`);
  if (answer.findings.length > 0) printAnswer(answer);
}

async function wait(words: string[], options: WaitOptions, command: Command): Promise<void> {
  const isOne = words.length === 2 && !words.some((word) => word.includes('/'));
  const named = (isOne ? [words] : words.map((word) => [word])).map((each) =>
    parseTarget(each, 'wait for', KIND_NAMES.filter(mayBeAwaited)),
  );
  await withCluster(command, async (session) => {
    const { kube, signal } = session;
    const podtender = new Installation(await discover(kube, session.ownNamespace), []);
    const targets = named.map((target) => placed(target, () => options.namespace ?? session.defaultNamespace()));
    const tell = options.output ? warn : (line: string) => print(harmless(line));
    const endings = await followRollouts(targets, {
      kube,
      podtender,
      signal,
      tell,
      timeoutMs: options.timeout,
      withPost: options.for === 'post',
    });
    const items = [];
    for (const ending of endings.filter(({ outcome }) => options.output ?? outcome !== 'done')) {
      const answer = await answerFor(ending, podtender, session);
      if (!options.output) printEnding(ending, answer, options.timeout);
      items.push({ ...answer, outcome: ending.outcome });
    }
    if (isDataFormat(options.output)) printData(options.output, asData({ items }));
    if (endings.some(({ outcome }) => outcome !== 'done')) process.exitCode = EXIT.stuck;
  });
}

export function waitCommand(): Command {
  const command = new Command('wait')
    .argument('<object...>', 'KIND/NAME of a deployment, a statefulset, a daemonset, a job or a pod')
    .option('-n, --namespace <name>', "the namespace (default: the kube context's)")
    .addOption(
      new Option('--for <what>', "`post` also waits for a Migrator's post step")
        .choices(['rollout', 'post'])
        .default('rollout'),
    )
    .addOption(outputOption());
  withExamples(command, 'wait deploy/web job/etl --timeout 10m', 'wait deploy/web --for post');
  return withClusterOptions(withPatience(command, '10m')).action(wait);
}
