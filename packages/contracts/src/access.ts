// How a service declares its permissions. `@podtender/manifests` turns them into roles and NATS users.
import type { Topic } from './events.ts';

export interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  /** In the chart, `RELEASE` and `NAMESPACE` in a name stand for the release's full name and its namespace. */
  resourceNames?: string[];
}

/** A service gets these permissions and no others, in the chart, in the sandbox and in tests. */
export interface ServiceAccess {
  /** It runs on every node, as root. */
  onEveryNode?: boolean;
  /** Makes the service optional: `run all` starts it only with one of these settings, the chart only if enabled. */
  onlyWith?: string[];
  /** The cluster's resources that it reads from the bus. The watcher watches them on its behalf. */
  reads?: string[];
  /** Resources of its own that it keeps on the bus. `all` is for the watcher, which also creates the streams. */
  writes?: string[] | 'all';
  /** The topics of the events that it publishes. */
  events?: Topic[];
  /** Its replicas share changes through a durable consumer, which has the service's name. */
  sharesWork?: boolean;
  /** Its permissions in every namespace that podtender looks after. */
  workloadRules?: PolicyRule[];
  /** Its permissions in podtender's own namespace. */
  ownRules?: PolicyRule[];
  /** Its permissions on cluster-scoped resources. */
  clusterRules?: PolicyRule[];
}

/** Splits `deployments.apps` into its plural and its group. */
export function splitResource(resource: string): { plural: string; group: string } {
  const [plural = '', ...group] = resource.split('.');
  return { plural, group: group.join('.') };
}

export function rule(resource: string, ...verbs: string[]): PolicyRule {
  const { plural, group } = splitResource(resource);
  return { apiGroups: [group], resources: [plural], verbs };
}

/** What a service that elects a leader needs in podtender's own namespace. */
export const LEADER_ELECTION: PolicyRule = rule('leases.coordination.k8s.io', 'get', 'create', 'update');
