// A label selector for some of the input's pods, which leaves out the others.
import { parseSelector, selectorText, type LabelSelector } from '@podtender/kube';
import type { PodSource } from './inventory.ts';

/** Labels whose values change from one release to the next, or that say nothing of the application. */
const UNSTABLE = /(^|[/.-])(version|chart|revision|hash|build|commit|sha|heritage|managed-by)$/i;

/** Labels that a subchart's pods would have too. */
const OF_WHOLE_RELEASE = /(^|\/)(instance|release)$/;

export function stableLabelsOf({ pod }: PodSource): Record<string, string> {
  return Object.fromEntries(Object.entries(pod.metadata.labels).filter(([key]) => !UNSTABLE.test(key)));
}

export function selectedBy(selector: LabelSelector, among: PodSource[]): PodSource[] {
  const matches = parseSelector(selectorText(selector));
  return among.filter(({ pod }) => matches(pod.metadata.labels));
}

/** A selector for `wanted` that matches as few of `others` as possible. Undefined if `wanted` share no label key. */
export function selectorFor(wanted: PodSource[], others: PodSource[]): LabelSelector | undefined {
  const labels = wanted.map(stableLabelsOf);
  const common = Object.keys(labels[0] ?? {})
    .filter((key) => labels.every((each) => Object.hasOwn(each, key)))
    .map((key) => ({ key, operator: 'In', values: [...new Set(labels.flatMap((each) => each[key] ?? []))] }));
  // A workload's own selector cannot change, so its labels are the ones to rely on.
  const isFixed = (key: string): boolean => wanted.every(({ spec }) => spec.selector?.matchLabels[key] !== undefined);
  const chosen = common.filter(({ key, values }) => values.length === 1 && isFixed(key));
  const isTooWide = (): boolean => chosen.every(({ key }) => OF_WHOLE_RELEASE.test(key));
  const strays = (matchExpressions: typeof common): number => selectedBy({ matchExpressions }, others).length;
  for (const candidate of common.toSorted((a, b) => a.values.length - b.values.length))
    if (!chosen.includes(candidate) && (isTooWide() || strays([...chosen, candidate]) < strays(chosen)))
      chosen.push(candidate);
  if (chosen.length === 0) return undefined;
  const exact = chosen.flatMap(({ key, values: [value = '', ...more] }) =>
    more.length > 0 ? [] : [[key, value] as const],
  );
  const sets = chosen.filter(({ values }) => values.length > 1);
  return {
    matchLabels: exact.length > 0 ? Object.fromEntries(exact) : undefined,
    matchExpressions: sets.length > 0 ? sets : undefined,
  };
}
