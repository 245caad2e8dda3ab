// Every service and its permissions. `npm run generate` makes the file from each service's `access`, and the chart
// reads it too.
import type { PolicyRule } from '@podtender/contracts';
import catalog from '../../../deploy/chart/access.json' with { type: 'json' };
import type { BusPermissions } from './nats-users.ts';

export interface CatalogEntry {
  name: string;
  onEveryNode?: boolean;
  onlyWith?: string[];
  reads: string[];
  workloadRules: PolicyRule[];
  ownRules: PolicyRule[];
  clusterRules: PolicyRule[];
  bus: BusPermissions;
}

export const SERVICES: CatalogEntry[] = catalog.services;
export const SERVICE_NAMES: string[] = SERVICES.map(({ name }) => name);

export function isNodeService(name: string): boolean {
  return SERVICES.some((service) => service.name === name && service.onEveryNode);
}

/** The services that need no node privileges and no extra setting. */
export const CLUSTER_SERVICES: string[] = SERVICES.flatMap(({ name, onEveryNode, onlyWith }) =>
  onEveryNode || onlyWith ? [] : name,
);

/** The resources that the watcher must watch for these services. */
export function resourcesReadBy(names: readonly string[]): string[] {
  return [...new Set(SERVICES.flatMap(({ name, reads }) => (names.includes(name) ? reads : [])))];
}

/** The users that podtender needs on a NATS server. */
export const NATS_USERS: { user: string; permissions: BusPermissions }[] = [
  ...SERVICES.map(({ name, bus }) => ({ user: name, permissions: bus })),
  { user: 'reader', permissions: catalog.ownReader },
];

/** NATS user names that are reserved, because they are keys in the Secret of NATS passwords. */
export const RESERVED_USERS: string[] = catalog.reservedUsers;
