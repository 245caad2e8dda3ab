import { messageOf } from '@podtender/async';
import { explainTarget, findStuck, type Kind, type Target } from '@podtender/diagnosis';
import { isApiError, parseSelector } from '@podtender/kube';
import { Command } from 'commander';
import { withBusIfThere, withCluster, withConnectionOptions, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withEvidence } from '../explain/evidence.ts';
import { discover, Installation } from '../explain/installation.ts';
import { asData, printAnswer, printStuck } from '../explain/render.ts';
import { parseKinds, parseTarget, placed } from '../explain/target.ts';
import { withExamples } from '../help.ts';
import { isDataFormat, outputOption, printData, warn } from '../output.ts';
import { policyFlags, withPolicyOptions } from './sidecar-rules.ts';

interface ExplainOptions {
  namespace?: string;
  allNamespaces?: boolean;
  selector?: string;
  exitCode?: boolean;
  output?: string;
}

interface Inquiry {
  session: ClusterSession;
  podtender: Installation;
  options: ExplainOptions;
  /** Those that `-l` is to look among. */
  kinds: Kind[] | undefined;
  notes: string[];
}

/** Gives whether it is stuck. */
async function one(target: Target, inquiry: Inquiry): Promise<boolean> {
  const { session, options, notes, podtender } = inquiry;
  const scope = target.kind === 'namespace' ? target.name : target.namespace;
  const sources = podtender.sourcesIn(session.kube, scope, session.signal);
  const witnesses = { reader: sources.reader, bus: podtender.bus, notes };
  const answer = await withEvidence(await explainTarget(target, sources), witnesses);
  notes.push(...sources.reader.gaps);
  if (isDataFormat(options.output))
    printData(options.output, asData({ ...answer, synced: sources.reader.gaps.size === 0 }));
  else printAnswer(answer);
  return answer.stuck;
}

/** Gives whether anything is stuck. */
async function all(namespace: string | undefined, inquiry: Inquiry, narrowed = false): Promise<boolean> {
  const { session, options, notes, podtender, kinds } = inquiry;
  const sources = podtender.sourcesIn(session.kube, namespace, session.signal);
  const found = await findStuck(sources, { kinds, labelSelector: options.selector }).catch((error: unknown) => {
    if (namespace !== undefined || options.allNamespaces || !isApiError(error, 403)) throw error;
  });
  if (!found) {
    notes.push(`you may not list pods everywhere, so this is the namespace ${session.defaultNamespace()} alone`);
    return all(session.defaultNamespace(), inquiry, true);
  }
  notes.push(...sources.reader.gaps);
  const synced = !narrowed && sources.reader.gaps.size === 0;
  if (isDataFormat(options.output)) printData(options.output, asData({ items: found.items, held: found.held, synced }));
  else printStuck(found, namespace, podtender.installed);
  return found.items.length > 0;
}

function checkSelector(selector: string): void {
  try {
    parseSelector(selector);
  } catch (error) {
    throw new Failure(`-l: ${messageOf(error)}`, EXIT.usage);
  }
}

async function explain(words: string[], options: ExplainOptions, command: Command): Promise<void> {
  checkSelector(options.selector ?? '');
  const kinds = options.selector !== undefined && words.length > 0 ? parseKinds(words) : undefined;
  const target = words.length > 0 && !kinds ? parseTarget(words) : undefined;
  if (target && options.allNamespaces) throw new Failure('a name needs one namespace; use -n and not -A', EXIT.usage);
  await withCluster(command, async (session) => {
    const found = await discover(session.kube, session.ownNamespace);
    await withBusIfThere(command, session.kube, found.release, async (bus, trouble) => {
      const notes = [
        ...(found.doubt ? [`podtender's own settings are not known, so the defaults are assumed: ${found.doubt}`] : []),
        ...(trouble ? [`the bus cannot be reached, so the history is only Kubernetes' Events: ${trouble}`] : []),
      ];
      const inquiry = { session, options, notes, kinds, podtender: new Installation(found, policyFlags(command), bus) };
      const namespace = options.allNamespaces ? undefined : options.namespace;
      const stuck = await (target
        ? one(
            placed(target, () => options.namespace ?? session.defaultNamespace()),
            inquiry,
          )
        : all(namespace, inquiry));
      for (const note of notes) warn(`Note: ${note}`);
      if (stuck && options.exitCode) process.exitCode = EXIT.stuck;
    });
  });
}

export function explainCommand(): Command {
  const command = new Command('explain')
    .argument('[object...]', 'a pod, or KIND/NAME of a workload, a pvc, a pv, a migrator, a namespace or a node')
    .option('-n, --namespace <name>', "the namespace (default: the kube context's for an object, and all for the list)")
    .option('-A, --all-namespaces', 'list every namespace, and fail if that is not allowed')
    .option('-l, --selector <labels>', 'list only objects with these labels, of the kinds that are named or of all')
    .option('--exit-code', `exit with ${EXIT.stuck} when something is stuck`)
    .addOption(outputOption());
  withExamples(
    command,
    'explain # all that is stuck, longest first',
    'explain -n batch job/etl',
    'explain node/worker-3 # why it does not drain',
    'explain deploy,sts -l team=shop',
    'explain --kubeconfig prod.yaml # works where podtender is not installed',
    'explain deploy/web --exit-code -o json',
  );
  return withConnectionOptions(withPolicyOptions(command)).action(explain);
}
