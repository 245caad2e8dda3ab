import {
  anyObjectSchema,
  counted,
  explainTarget,
  findStuck,
  type AnyTarget,
  type Kind,
  type StuckObjects,
} from '@podtender/diagnosis';
import { isApiError, NAMESPACES, pathOf } from '@podtender/kube';
import { Command } from 'commander';
import { withBusIfThere, withCluster, withConnectionOptions, type ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { withEvidence } from '../explain/evidence.ts';
import { discover, Installation, type ApiSources } from '../explain/installation.ts';
import { causesIn, explainMembers, unhealthyMembers } from '../explain/release.ts';
import { asData, nothingStuck, printAnswer, printCauses, printStuck } from '../explain/render.ts';
import { withExamples } from '../help.ts';
import { isDataFormat, outputOption, printData, warn } from '../output.ts';
import {
  filterOf,
  selectionOf,
  parseSelection,
  withSelectionOptions,
  type SelectionOptions,
  type SelectionRequest,
} from '../selection/options.ts';
import type { Members } from '../selection/selection.ts';
import { policyFlags, withPolicyOptions } from './sidecar-rules.ts';

interface ExplainOptions extends SelectionOptions {
  allNamespaces?: boolean;
  exitCode?: boolean;
  output?: string;
}

/** One run of `explain`. Each method that prints an answer returns whether anything is stuck. */
class ExplainRun {
  readonly #sources = new Map<string | undefined, ApiSources>();
  #isNarrowed = false;

  constructor(
    private readonly session: ClusterSession,
    private readonly podtender: Installation,
    private readonly options: ExplainOptions,
    readonly notes: string[],
  ) {}

  /** What could not be read. */
  get gaps(): string[] {
    return [...new Set([...this.#sources.values()].flatMap(({ reader }) => [...reader.gaps]))];
  }

  get isComplete(): boolean {
    return !this.#isNarrowed && this.gaps.length === 0;
  }

  async answer(request: SelectionRequest | undefined): Promise<boolean> {
    if (!request) return this.#list();
    if (request.by === 'labels') return this.#byLabels(request.kinds);
    const members = await selectionOf(request, this.options, this.session)(this.session.kube);
    const [first, another] = members.members;
    return request.by === 'name' && first && !another ? this.#one(first.target) : this.#release(members);
  }

  #sourcesIn(namespace: string | undefined): ApiSources {
    const { kube, signal } = this.session;
    const sources = this.#sources.get(namespace) ?? this.podtender.sourcesIn(kube, namespace, signal);
    this.#sources.set(namespace, sources);
    return sources;
  }

  async #one(target: AnyTarget): Promise<boolean> {
    const sources = this.#sourcesIn(target.kind === 'namespace' ? target.name : target.namespace);
    const evidenceSources = { reader: sources.reader, bus: this.podtender.bus, notes: this.notes };
    const answer = await withEvidence(await explainTarget(target, sources), evidenceSources);
    if (!this.#printData(answer)) printAnswer(answer, this.isComplete);
    return answer.stuck;
  }

  /** Explains several objects by root cause. For `-l` and `--all`, `listed` supplies the output's `items`. */
  async #release(members: Members, listed?: StuckObjects): Promise<boolean> {
    const objects = await explainMembers(members, (namespace) => this.#sourcesIn(namespace));
    const causes = await causesIn(objects, this.#sourcesIn(this.options.namespace).reader);
    const scope = listed ? '' : ` among ${counted(objects.length, 'object')}`;
    const isPrinted = this.#printData({ items: listed?.items ?? objects, held: listed?.held, causes });
    if (!isPrinted && causes.length > 0) printCauses(causes);
    else if (!isPrinted) warn(nothingStuck(scope, 0, this.isComplete));
    return causes.some(({ stuck }) => stuck);
  }

  async #byLabels(kinds: Kind[] | undefined): Promise<boolean> {
    const { namespace, all, allNamespaces } = this.options;
    const scope = all && !allNamespaces ? (namespace ?? this.session.defaultNamespace()) : this.#scope;
    const { found, sources } = await this.#find(scope, kinds);
    const { members, given } = await unhealthyMembers(found, sources);
    const isWanted = filterOf(this.options);
    return this.#release({ members: members.filter(({ target }) => isWanted(target)), given }, found);
  }

  async #list(): Promise<boolean> {
    const { found, sources } = await this.#find(this.#scope);
    const { items, waiting, held } = found;
    const { namespace } = sources.reader;
    if (this.#printData({ items, held })) return items.length > 0;
    if (items.length > 0) printStuck(found, this.podtender.installed);
    else warn(nothingStuck(namespace ? ` in the namespace ${namespace}` : '', waiting.length, this.isComplete));
    return items.length > 0;
  }

  get #scope(): string | undefined {
    return this.options.allNamespaces ? undefined : this.options.namespace;
  }

  async #find(namespace: string | undefined, kinds?: Kind[]): Promise<{ found: StuckObjects; sources: ApiSources }> {
    const sources = this.#sourcesIn(namespace);
    try {
      const found = await findStuck(sources, { kinds, labelSelector: this.options.selector });
      if (namespace && found.items.length === 0) await this.#assertExists(namespace);
      return { found, sources };
    } catch (error) {
      if (namespace !== undefined || this.options.allNamespaces || !isApiError(error, 403)) throw error;
      const own = this.session.defaultNamespace();
      this.notes.push(`you may not list pods everywhere, so this is the namespace ${own} alone`);
      this.#isNarrowed = true;
      this.#sources.delete(namespace);
      return this.#find(own, kinds);
    }
  }

  /** Listing a namespace that does not exist succeeds with no items, so check for it separately. */
  async #assertExists(name: string): Promise<void> {
    const found = await this.session.kube
      .get(pathOf(NAMESPACES, undefined, name), anyObjectSchema)
      .catch((error: unknown) => {
        if (!isApiError(error, 403)) throw error;
        return 'unknown';
      });
    if (!found) throw new Error(`there is no namespace "${name}"; see: kubectl get namespaces`);
  }

  /** Prints the answer as JSON or YAML if `--output` asks for it. Returns whether it did. */
  #printData(answer: object): boolean {
    const { output } = this.options;
    if (isDataFormat(output)) printData(output, asData({ ...answer, synced: this.isComplete }));
    return isDataFormat(output);
  }
}

async function explain(words: string[], options: ExplainOptions, command: Command): Promise<void> {
  const request = await parseSelection(words, options, 'explain');
  if (request && request.by !== 'labels' && options.allNamespaces)
    throw new Failure('a name needs one namespace; use -n and not -A', EXIT.usage);
  await withCluster(command, async (session) => {
    const found = await discover(session.kube, session.ownNamespace);
    await withBusIfThere(command, session.kube, found.release, async (bus, trouble) => {
      const notes = [
        ...(found.doubt ? [`podtender's own settings are not known, so the defaults are assumed: ${found.doubt}`] : []),
        ...(trouble ? [`the bus cannot be reached, so the history is only Kubernetes' Events: ${trouble}`] : []),
      ];
      const explainRun = new ExplainRun(session, new Installation(found, policyFlags(command), bus), options, notes);
      const stuck = await explainRun.answer(request);
      for (const note of [...notes, ...explainRun.gaps]) warn(`Note: ${note}`);
      if (options.exitCode && (stuck || explainRun.gaps.length > 0))
        process.exitCode = stuck ? EXIT.stuck : EXIT.notSynced;
    });
  });
}

export function explainCommand(): Command {
  const command = new Command('explain')
    .argument('[object...]', 'a pod, or KIND/NAME of any kind')
    .option('-n, --namespace <name>', "the namespace (default: the kube context's, but all for the list and for -l)")
    .option('-A, --all-namespaces', 'list every namespace, and fail if that is not allowed');
  withSelectionOptions(command)
    .option(
      '--exit-code',
      `exit with ${EXIT.stuck} when something is stuck, and ${EXIT.notSynced} when that is not known`,
    )
    .addOption(outputOption());
  withExamples(
    command,
    'explain # all that is stuck, longest first',
    'explain -n shop --helm-release shop # one entry for each root cause',
    'explain -n batch job/etl',
    'explain node/worker-3 # why it does not drain',
    'explain deploy,sts -l team=shop',
    'explain --kubeconfig prod.yaml # works where podtender is not installed',
    'explain deploy/web --exit-code -o json',
  );
  return withConnectionOptions(withPolicyOptions(command)).action(explain);
}
