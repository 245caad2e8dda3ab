// The flags by which `explain` and `wait` are given a whole release.
import { messageOf } from '@podtender/async';
import { kindOf, type Kind } from '@podtender/diagnosis';
import { parseSelector } from '@podtender/kube';
import type { Command } from 'commander';
import type { ClusterSession } from '../connect.ts';
import { EXIT, Failure } from '../exit.ts';
import { readManifests, type Input } from '../manifest-files.ts';
import { helmRelease } from './helm-release.ts';
import { listedMembers } from './listed.ts';
import { kustomized, membersOf } from './manifests.ts';
import { parseKinds, parseNames, resolveName, type TypedName } from './named.ts';
import { labelOf, type Members, type Selection } from './selection.ts';

export interface SelectionOptions {
  namespace?: string;
  filename?: string[];
  recursive?: boolean;
  kustomize?: string;
  helmRelease?: string;
  selector?: string;
  all?: boolean;
  except?: string[];
}

/** What the command line asks for, once that has been checked and the files have been read. */
export type SelectionRequest =
  | { by: 'name'; names: TypedName[] }
  | { by: 'manifests'; input: Input }
  | { by: 'helm'; name: string }
  | { by: 'labels'; kinds: Kind[] | undefined };

export function withSelectionOptions(command: Command): Command {
  const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  return command
    .option('-f, --filename <path>', 'every object of a file, of a folder, or of standard input with -', collect)
    .option('-R, --recursive', "with -f, a folder's subfolders too")
    .option('-k, --kustomize <folder>', 'every object that `kubectl kustomize` makes of the folder')
    .option('--helm-release <name>', "every object of the release's newest revision, hooks too")
    .option('-l, --selector <labels>', 'the objects with these labels, of the kinds that are named or of all')
    .option('--all', 'the workloads, Jobs, claims and Migrators of the namespace')
    .option('--except <kind/name>', 'leave this object out', collect);
}

async function manifestsOf({ filename = [], recursive = false, kustomize }: SelectionOptions): Promise<Input> {
  const input = await (kustomize === undefined ? readManifests(filename, { recursive }) : kustomized(kustomize));
  if (input.objects.length > 0) return input;
  const problems = input.problems.slice(0, 3).map((problem) => `; ${problem}`);
  throw new Failure(
    `there is no Kubernetes object in ${kustomize ?? filename.join(', ')}${problems.join('')}`,
    EXIT.usage,
  );
}

/** Undefined when nothing is named. `verb` is the command's, for errors. */
export async function parseSelection(
  words: string[],
  options: SelectionOptions,
  verb: string,
): Promise<SelectionRequest | undefined> {
  const { filename, kustomize, helmRelease: name, selector, all } = options;
  const byLabels = selector !== undefined || all;
  const ways = [filename, kustomize, name, byLabels || words.length > 0 || undefined].filter(
    (each) => each !== undefined,
  );
  if (ways.length > 1)
    throw new Failure('give only one of: names, -f, -k, --helm-release, and -l or --all', EXIT.usage);
  try {
    parseSelector(selector ?? '');
  } catch (error) {
    throw new Failure(`-l: ${messageOf(error)}`, EXIT.usage);
  }
  if (byLabels) return { by: 'labels', kinds: words.length > 0 ? parseKinds(words) : undefined };
  if (name !== undefined) return { by: 'helm', name };
  if (words.length > 0) return { by: 'name', names: parseNames(words, verb) };
  return ways.length > 0 ? { by: 'manifests', input: await manifestsOf(options) } : undefined;
}

function remembered(select: Selection): Selection {
  let members: Members | undefined;
  return async (reads) => (members ??= await select(reads));
}

function wholeSelection(
  request: SelectionRequest,
  options: SelectionOptions,
  { kube, defaultNamespace }: ClusterSession,
): Selection {
  const namespace = (): string => options.namespace ?? defaultNamespace();
  switch (request.by) {
    case 'helm':
      return helmRelease(request.name, namespace());
    case 'manifests':
      return remembered((reads) => membersOf(request.input, namespace(), reads));
    case 'labels':
      return remembered(() =>
        listedMembers({ namespace: namespace(), labelSelector: options.selector, kinds: request.kinds }, kube),
      );
    case 'name':
      return remembered(async () => {
        const targets = await Promise.all(request.names.map((each) => resolveName(each, namespace, kube)));
        return { members: targets.map((target) => ({ target, ifAbsent: 'error' })), given: [] };
      });
  }
}

/** A predicate for the objects that `--except` does not exclude. */
export function filterOf({ except = [] }: SelectionOptions): (object: { kind: string; name: string }) => boolean {
  const excluded = except.flatMap((word) => parseNames([word], 'leave out'));
  const labels = excluded.map(({ type, name }) => labelOf({ kind: kindOf(type) ?? type.toLowerCase(), name }));
  return (object) => !labels.includes(labelOf(object));
}

export function selectionOf(request: SelectionRequest, options: SelectionOptions, session: ClusterSession): Selection {
  const [whole, isWanted] = [wholeSelection(request, options, session), filterOf(options)];
  return async (reads) => {
    const { members, given, applyingSince } = await whole(reads);
    return { members: members.filter(({ target }) => isWanted(target)), given: given.filter(isWanted), applyingSince };
  };
}
