import { rule, type PolicyRule } from '@podtender/contracts';
import { SERVICES } from './catalog.ts';

export const WATCH_VERBS = ['list', 'watch'];

/** A service's permissions in a release named podtender that looks after the whole cluster. The chart grants the same. */
export function rulesOf(
  service: string,
  { ownNamespace, watched }: { ownNamespace: string; watched: string[] },
): { clusterWide: PolicyRule[]; own: PolicyRule[] } {
  const { workloadRules = [], clusterRules = [], ownRules = [] } = SERVICES.find(({ name }) => name === service) ?? {};
  const watching = service === 'watcher' ? watched.map((resource) => rule(resource, ...WATCH_VERBS)) : [];
  const named = (name: string): string => name.replace('RELEASE', 'podtender').replace('NAMESPACE', ownNamespace);
  const resolved = (rules: PolicyRule[]): PolicyRule[] =>
    rules.map((each) => ({ ...each, resourceNames: each.resourceNames?.map(named) }));
  return { clusterWide: resolved([...workloadRules, ...clusterRules, ...watching]), own: resolved(ownRules) };
}
