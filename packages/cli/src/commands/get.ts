import { every, messageOf, together } from '@podtender/async';
import { readCheckpoints, View, type Change } from '@podtender/bus';
import { isSilent, keyOf, kubeObjectSchema, NotSynced, type Checkpoint, type KubeObject } from '@podtender/contracts';
import { parseSelector, type Selector } from '@podtender/kube';
import { Command } from 'commander';
import { withConnectionOptions, withSession, type Session } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withExamples } from '../help.ts';
import { listingFor, type Listing } from '../listing.ts';
import { isDataFormat, outputOption, printData, warn } from '../output.ts';
import { printList } from '../pages.ts';
import { resolveResource } from '../resource-names.ts';

interface GetOptions {
  namespace?: string;
  allNamespaces?: boolean;
  selector?: string;
  watch?: boolean;
  output?: string;
  showLabels?: boolean;
}

interface Query extends GetOptions {
  feed: Checkpoint;
  names: string[];
  list: Listing;
}

type ObjectView = View<KubeObject, KubeObject>;

/** A feed that is only starting is given this long before its answer is printed as not synced. */
const GRACE_MS = 3000;

function sorted(view: ObjectView): KubeObject[] {
  const order = ({ metadata }: KubeObject): string => `${metadata.namespace ?? ''} ${metadata.name}`;
  return view.lastKnown().sort((a, b) => (order(a) < order(b) ? -1 : 1));
}

function printOnce(view: ObjectView, { feed, names, namespace, output, list }: Query): void {
  const items = sorted(view);
  const reason = view.whyStale();
  const page = { items, synced: reason === undefined, reason };
  if (isDataFormat(output) && names.length === 1)
    printList(page, undefined, ([only]) => only && printData(output, only));
  else printList(page, output, list);
  if (!page.synced) return;
  for (const [key, why] of view.unknown) {
    const message = `${feed.resource} "${key}" is not known: ${why}`;
    if (names.length === 0) warn(message);
    else if (names.some((name) => keyOf({ namespace, name }) === key)) throw new NotSynced(message);
  }
  const missing = names.filter((name) => !items.some(({ metadata }) => metadata.name === name));
  if (missing.length > 0) {
    throw new Error(
      `${feed.resource} ${missing.map((name) => `"${keyOf({ namespace, name })}"`).join(', ')} not found`,
    );
  }
  if (items.length === 0 && !isDataFormat(output))
    warn(`No ${feed.resource} found${namespace ? ` in the namespace ${namespace}` : ''}.`);
}

function printChange({ key, before, after, state, unknown }: Change<KubeObject, KubeObject>, list: Listing): void {
  if (unknown) warn(`${key} is not known: ${unknown}`);
  else if (before && before.metadata.uid !== after?.metadata.uid) {
    list([state?.object.metadata.uid === before.metadata.uid ? state.object : before], 'DELETED');
    if (after) list([after], 'ADDED');
  } else if (after && JSON.stringify(before) !== JSON.stringify(after)) {
    list([after], before ? 'MODIFIED' : 'ADDED');
  }
}

async function tellFreshness(view: ObjectView, signal: AbortSignal): Promise<void> {
  let wasFresh = true;
  await every(1000, signal, () => {
    const stale = view.whyStale();
    if ((stale === undefined) !== wasFresh) warn(stale === undefined ? 'synced again' : `not synced: ${stale}`);
    wasFresh = stale === undefined;
  });
}

async function show({ bus, signal, timeoutMs }: Session, query: Query, matches: Selector): Promise<void> {
  const { feed, namespace, names, list } = query;
  let following = false;
  const view: ObjectView = new View(bus, {
    resource: feed.resource,
    namespace,
    schema: kubeObjectSchema,
    select: (object) =>
      (names.length === 0 || names.includes(object.metadata.name)) && matches(object.metadata.labels)
        ? object
        : undefined,
    onChange: (change) => (following ? printChange(change, list) : undefined),
  });
  const present = async (scope: AbortSignal): Promise<void> => {
    await view.whenReplayed(timeoutMs, scope);
    if (!feed.synced && !isSilent(feed, Date.now())) await view.whenFresh(GRACE_MS, scope).catch(() => undefined);
    if (!query.watch) return printOnce(view, query);
    list(sorted(view));
    following = true;
    return tellFreshness(view, scope);
  };
  await together(signal, [(scope) => view.run(scope), present]);
}

function selectorOf(text = ''): Selector {
  try {
    return parseSelector(text);
  } catch (error) {
    throw new Failure(`--selector: ${messageOf(error)}`, EXIT.usage);
  }
}

async function get(session: Session, [first = '', ...rest]: string[], options: GetOptions): Promise<void> {
  const matches = selectorOf(options.selector);
  const feeds = (await readCheckpoints(session.bus, session.signal)).map(({ checkpoint }) => checkpoint);
  const [type = '', ...inline] = first.split('/');
  const feed = resolveResource(type, feeds);
  const names = [...inline, ...rest.map((each) => (each.startsWith(`${type}/`) ? each.slice(type.length + 1) : each))];
  const namespaced = feed.names?.namespaced ?? true;
  const everywhere = namespaced && options.allNamespaces === true;
  if (everywhere && names.length > 0) throw new Failure('a name needs one namespace; use -n and not -A', EXIT.usage);
  const namespace = namespaced && !everywhere ? (options.namespace ?? session.defaultNamespace()) : undefined;
  const list = listingFor(feed, { ...options, showNamespace: everywhere });
  await show(session, { ...options, feed, names, namespace, list }, matches);
}

export function getCommand(): Command {
  const command = new Command('get')
    .argument('<resource>', 'as for kubectl: pods, po, pod/NAME, deployments.apps')
    .argument('[names...]')
    .option('-n, --namespace <name>', "the namespace (default: the kube context's)")
    .option('-A, --all-namespaces', 'every namespace')
    .option('-l, --selector <selector>', 'only objects with these labels: app=web,tier in (a,b)')
    .option('-w, --watch', 'go on to show changes')
    .option('--show-labels', 'add a column of labels')
    .addOption(outputOption('name', 'wide'));
  withExamples(command, 'get pods -A', 'get po -n batch -l job-name=etl -w');
  return withConnectionOptions(command).action((resource: string, names: string[], options: GetOptions) =>
    withSession(command, (session) => get(session, [resource, ...names], options)),
  );
}
