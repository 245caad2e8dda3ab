// The words that could come next on a command line, from the commands' own definitions and from the cluster.
import { isNamespaced, kindOf, TYPES } from '@podtender/diagnosis';
import { contextsIn, defaultKubeconfig, Kube, listAll, NAMESPACES, pathOf, type ResourceType } from '@podtender/kube';
import { SERVICE_NAMES } from '@podtender/manifests';
import type { Command, Option } from 'commander';
import * as z from 'zod';
import { commandFirst } from './arguments.ts';

const TIMEOUT_MS = 5000;
/** Text from a cluster must never reach a shell that would expand it. */
const PLAIN = /^[\w@=:./-]+$/;
const namedSchema = z.object({ metadata: z.object({ name: z.string() }) });

interface Place {
  command: Command;
  /** The words so far that are neither commands nor flags. */
  operands: string[];
  values: Map<string, string>;
  /** The option whose value comes next. */
  open?: Option | undefined;
}

function optionOf({ options }: Command, flag: string): Option | undefined {
  return options.find(({ long, short }) => flag === long || flag === short);
}

function placeAfter(program: Command, words: string[]): Place {
  const place: Place = { command: program, operands: [], values: new Map() };
  for (const word of words) {
    const [flag = '', value] = word.split(/=(.*)/);
    const option = place.open ?? optionOf(place.command, flag);
    const given = place.open ? word : value;
    const below = place.command.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
    if (option && given !== undefined) place.values.set(option.name(), given);
    else if (below) place.command = below;
    else if (!word.startsWith('-')) place.operands.push(word);
    place.open = option?.required && given === undefined ? option : undefined;
  }
  return place;
}

const kubeconfigOf = ({ values }: Place): string => values.get('kubeconfig') ?? defaultKubeconfig();

async function namesOf(type: ResourceType, place: Place): Promise<string[]> {
  const choice = { kubeconfig: kubeconfigOf(place), context: place.values.get('context') };
  const kube = new Kube({ ...choice, name: 'podtender', timeoutMs: TIMEOUT_MS });
  const namespace = place.values.get('namespace') ?? kube.credentials.namespace ?? 'default';
  const path = pathOf(type, isNamespaced(kindOf(type.plural) ?? 'pod') ? namespace : undefined);
  return listAll(kube, { path }, (item) => namedSchema.parse(item).metadata.name, AbortSignal.timeout(TIMEOUT_MS));
}

async function valuesOf(option: Option, place: Place): Promise<string[]> {
  if (option.name() === 'context') return contextsIn(kubeconfigOf(place));
  if (option.name().endsWith('namespace')) return namesOf(NAMESPACES, place);
  return option.argChoices ?? [];
}

async function objectsFor(place: Place, current: string): Promise<string[]> {
  const [type = '', name] = current.split('/');
  const kind = kindOf(name === undefined ? (place.operands[0] ?? '') : type);
  if (kind) return (await namesOf(TYPES[kind], place)).map((each) => (name === undefined ? each : `${type}/${each}`));
  if (place.operands.length > 0) return [];
  return [...Object.keys(TYPES).map((each) => `${each}/`), ...(await namesOf(TYPES.pod, place).catch(() => []))];
}

async function wordsFor(place: Place, current: string): Promise<string[]> {
  const { command, open, operands } = place;
  if (open) return valuesOf(open, place);
  const help = command.createHelp();
  const [flag = '', value] = current.split('=');
  const option = value === undefined ? undefined : optionOf(command, flag);
  if (option) return (await valuesOf(option, place)).map((each) => `${flag}=${each}`);
  if (current.startsWith('-')) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (['explain', 'wait'].includes(command.name())) return objectsFor(place, current);
  if (command.name() === 'run') return ['all', ...SERVICE_NAMES];
  const below = operands.length === 0 ? help.visibleCommands(command).map((each) => each.name()) : [];
  return [...below, ...(command.registeredArguments[operands.length]?.argChoices ?? [])];
}

/** Never rejects: a cluster that cannot be asked offers nothing. */
export async function candidatesFor(program: Command, line: string): Promise<string[]> {
  const words = line.trimStart().split(/\s+/).slice(1);
  const current = words.pop() ?? '';
  const found = await wordsFor(placeAfter(program, commandFirst(words)), current).catch(() => []);
  return found.filter((word) => word.startsWith(current) && PLAIN.test(word));
}
