import { isApiError } from '@podtender/kube';
import { Command } from 'commander';
import { withBusIfThere, withCluster, withConnectionOptions, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { ClusterReader } from '../explain/cluster-reader.ts';
import { withEvidence } from '../explain/evidence.ts';
import type { Sources } from '../explain/finding.ts';
import { discover, Installation } from '../explain/installation.ts';
import { printAnswer, printStuck } from '../explain/render.ts';
import { findStuck } from '../explain/stuck.ts';
import { explainTarget, parseTarget, type Target } from '../explain/target.ts';
import { withExamples } from '../help.ts';
import { isDataFormat, outputOption, printData, warn } from '../output.ts';
import { policyFlags, withPolicyOptions } from './sidecar-rules.ts';

interface ExplainOptions {
  namespace?: string;
  allNamespaces?: boolean;
  exitCode?: boolean;
  output?: string;
}

interface Inquiry {
  session: ClusterSession;
  podtender: Installation;
  options: ExplainOptions;
  notes: string[];
}

function sourcesIn(namespace: string | undefined, { session, podtender }: Inquiry): Sources {
  return { reader: new ClusterReader(session.kube, namespace, session.signal), podtender };
}

/** The fields that only steer the inquiry are no part of the answer. */
function asData(value: object): unknown {
  return JSON.parse(JSON.stringify(value, (key, each: unknown) => (key === 'involves' ? undefined : each)));
}

/** Gives whether it is stuck. */
async function one(target: Target, inquiry: Inquiry): Promise<boolean> {
  const { session, options, notes } = inquiry;
  const sources = sourcesIn(options.namespace ?? session.defaultNamespace(), inquiry);
  const answer = await withEvidence(await explainTarget(target, sources), sources, notes);
  notes.push(...sources.reader.gaps);
  if (isDataFormat(options.output))
    printData(options.output, asData({ ...answer, synced: sources.reader.gaps.size === 0 }));
  else printAnswer(answer);
  return answer.stuck;
}

/** Gives whether anything is stuck. */
async function all(namespace: string | undefined, inquiry: Inquiry, narrowed = false): Promise<boolean> {
  const { session, options, notes, podtender } = inquiry;
  const sources = sourcesIn(namespace, inquiry);
  const found = await findStuck(sources).catch((error: unknown) => {
    if (namespace !== undefined || options.allNamespaces || !isApiError(error, 403)) throw error;
  });
  if (!found) {
    notes.push(`you may not list pods everywhere, so this is the namespace ${session.defaultNamespace()} alone`);
    return all(session.defaultNamespace(), inquiry, true);
  }
  notes.push(...sources.reader.gaps);
  const synced = !narrowed && sources.reader.gaps.size === 0;
  if (isDataFormat(options.output)) printData(options.output, asData({ ...found, synced }));
  else printStuck(found, namespace, podtender.installed);
  return found.items.length > 0;
}

async function explain(words: string[], options: ExplainOptions, command: Command): Promise<void> {
  const target = words.length > 0 ? parseTarget(words) : undefined;
  if (target && options.allNamespaces) throw new Failure('a name needs one namespace; use -n and not -A', EXIT.usage);
  await withCluster(command, async (session) => {
    const found = await discover(session.kube, session.ownNamespace);
    await withBusIfThere(command, session.kube, found.release, async (bus, trouble) => {
      const notes = [
        ...(found.doubt ? [`podtender's own settings are not known, so the defaults are assumed: ${found.doubt}`] : []),
        ...(trouble ? [`the bus cannot be reached, so the history is only Kubernetes' Events: ${trouble}`] : []),
      ];
      const inquiry = { session, options, notes, podtender: new Installation(found, policyFlags(command), bus) };
      const namespace = options.allNamespaces ? undefined : options.namespace;
      const stuck = await (target ? one(target, inquiry) : all(namespace, inquiry));
      for (const note of notes) warn(`Note: ${note}`);
      if (stuck && options.exitCode) process.exitCode = EXIT.stuck;
    });
  });
}

export function explainCommand(): Command {
  const command = new Command('explain')
    .description('say what holds an object and what to do next, or list all that is stuck; it only reads')
    .argument('[object...]', 'a pod, or job/NAME, deployment/NAME, statefulset/NAME or pvc/NAME')
    .option('-n, --namespace <name>', "the namespace (default: the kube context's for an object, and all for the list)")
    .option('-A, --all-namespaces', 'list every namespace, and fail if that is not allowed')
    .option('--exit-code', `exit with ${EXIT.stuck} when something is stuck`)
    .addOption(outputOption());
  withExamples(
    command,
    'explain # all that is stuck, longest first',
    'explain -n batch job/etl',
    'explain --kubeconfig prod.yaml # works where podtender is not installed',
    'explain deploy/web --exit-code -o json',
  );
  return withConnectionOptions(withPolicyOptions(command)).action(explain);
}
