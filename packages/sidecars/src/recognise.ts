// Which of a pod's containers are sidecars, and under which rule.
import type { Container, Pod } from '@podtender/contracts';
import { NAMED, ORDER } from './rules/built-in.ts';
import type { Rule } from './rules/resolve.ts';

export const SIDECARS_ANNOTATION = 'podtender.io/sidecars';
const NAMING_ANNOTATIONS = ['nrmitchi.com/sidecars', 'lemonade.com/sidecars', SIDECARS_ANNOTATION];

/** The containers that a pod names, each with the rule that it asks for, if any: `logs,proxy=istio`. */
export function namedBy({ metadata }: Pod): Map<string, string | undefined> {
  const entries = NAMING_ANNOTATIONS.flatMap((key) =>
    (metadata.annotations?.[key] ?? '')
      .toLowerCase()
      .replace(/\s+/g, ' ')
      .replace(/ ?= ?/g, '=')
      .split(/[ ,;]/)
      .filter(Boolean),
  );
  return new Map(entries.map((entry) => entry.split('=')).map(([container = '', rule]) => [container, rule]));
}

/** A placeholder for a rule that a pod asks for but that does not exist. Its hint never echoes the pod's annotation. */
function missingRule(rules: Rule[]): Rule {
  const hint = `${SIDECARS_ANNOTATION} asks for a rule that does not exist; there are ${rules.map(({ name }) => name).join(', ')}`;
  return { name: 'unknown', order: ORDER.usual, matchers: [], stop: [], hint };
}

/** Undefined for a container that does the pod's work. */
export function ruleFor(pod: Pod, container: Container, rules: Rule[]): Rule | undefined {
  const { metadata } = pod;
  const matched = rules.find(({ matchers }) =>
    matchers.some(
      (each) =>
        each.container(container) &&
        each.pod(metadata) &&
        each.annotations(metadata.annotations) &&
        each.command(container),
    ),
  );
  const named = namedBy(pod);
  if (!named.has(container.name) || matched?.stoppedBy) return matched;
  const wanted = named.get(container.name);
  if (wanted) return rules.find(({ name }) => name === wanted) ?? missingRule(rules);
  return matched ?? rules.find(({ name }) => name === NAMED);
}

/** For the bus's copy of a pod, which lacks commands and most annotations. True of every container that `ruleFor` has a rule for. */
export function maybeSidecar(pod: Pod, container: Container, rules: Rule[]): boolean {
  return (
    rules.some(({ matchers }) => matchers.some((each) => each.container(container) && each.pod(pod.metadata))) ||
    namedBy(pod).has(container.name)
  );
}
