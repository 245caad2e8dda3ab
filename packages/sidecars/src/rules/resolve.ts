// Merges the operator's rules with the built-in ones.
import type { Container, KubeObject } from '@podtender/contracts';
import { parseSelector, type Selector } from '@podtender/kube';
import { wordsOf } from '../live-pod.ts';
import { BUILT_IN_NAMES, BUILT_IN_RULES, ORDER } from './built-in.ts';
import type { Match, RuleEntry } from './schema.ts';

/** One compiled entry of a rule's `match`. `container` and `pod` also work on the bus's trimmed copy of a pod. */
export interface Matcher {
  container(container: Container): boolean;
  pod(metadata: KubeObject['metadata']): boolean;
  annotations: Selector;
  command(container: Container): boolean;
}

export interface Rule extends RuleEntry {
  order: number;
  matchers: Matcher[];
}

function anyOf(patterns: string[] = ['*']): (text: string) => boolean {
  const sources = patterns.map((each) => each.replaceAll('.', '\\.').replace(/\*+/g, '.*').replaceAll('<n>', '\\d+'));
  const whole = new RegExp(`^(${sources.join('|')})$`);
  return (text) => whole.test(text);
}

function matcherOf(match: Match): Matcher {
  const [named, made, placed] = [anyOf(match.containers), anyOf(match.images), anyOf(match.namespaces)];
  const worded = anyOf(match.words);
  const labelled = parseSelector(match.labels ?? '');
  const spellings = (image: string): string[] => {
    const tagged = image.replace(/@.*/, '');
    return [image, tagged, tagged.replace(/:[^/]*$/, '')];
  };
  return {
    container: ({ name, image = '' }) => named(name) && spellings(image).some(made),
    pod: ({ namespace = '', labels }) => placed(namespace) && labelled(labels),
    annotations: parseSelector(match.annotations ?? ''),
    command: (container) => !match.words || wordsOf(container).some(worded),
  };
}

/** An entry with a built-in rule's name replaces the fields that it gives. */
function completed(entry: RuleEntry): RuleEntry {
  const builtIn = BUILT_IN_RULES.find(({ name }) => name === entry.name);
  const ownWay = entry.stop ?? entry.stoppedBy;
  if (!builtIn && !ownWay) {
    const remedy = `give it \`stop\`, or name a built-in rule: ${BUILT_IN_NAMES.join(', ')}`;
    throw new Error(`rule ${entry.name}: it does not say how to stop a sidecar; ${remedy}`);
  }
  return { ...builtIn, ...(ownWay && { stop: undefined, stoppedBy: undefined, hint: undefined }), ...entry };
}

/** The rules in force. The first match wins, so the operator's come first. Throws if an entry is invalid. */
export function resolveRules(entries: RuleEntry[] = [], builtIn: string[] = BUILT_IN_NAMES): Rule[] {
  const names = entries.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new Error(`rule ${repeated}: two rules have this name`);
  const untouched = BUILT_IN_RULES.filter(({ name }) => builtIn.includes(name) && !names.includes(name));
  return [...entries.map(completed), ...untouched]
    .filter(({ enabled }) => enabled !== false)
    .map((rule) => ({ ...rule, order: rule.order ?? ORDER.usual, matchers: (rule.match ?? []).map(matcherOf) }));
}
