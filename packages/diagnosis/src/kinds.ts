// The kinds that can be explained, and how kubectl spells them.
import { splitResource } from '@podtender/contracts';
import { DEPLOYMENTS, JOBS, NAMESPACES, NODES, PODS, PVCS, PVS, SERVICES, type ResourceType } from '@podtender/kube';
import { MIGRATOR_TYPE } from '@podtender/migrations';

export const TYPES = {
  pod: PODS,
  deployment: DEPLOYMENTS,
  statefulset: { apiVersion: 'apps/v1', plural: 'statefulsets' },
  daemonset: { apiVersion: 'apps/v1', plural: 'daemonsets' },
  replicaset: { apiVersion: 'apps/v1', plural: 'replicasets' },
  replicationcontroller: { apiVersion: 'v1', plural: 'replicationcontrollers' },
  job: JOBS,
  cronjob: { apiVersion: 'batch/v1', plural: 'cronjobs' },
  service: SERVICES,
  pvc: PVCS,
  pv: PVS,
  migrator: MIGRATOR_TYPE,
  namespace: NAMESPACES,
  node: NODES,
} satisfies Record<string, ResourceType>;
export type Kind = keyof typeof TYPES;

/** The kinds that create pods. */
export const WORKLOAD_KINDS = [
  'deployment',
  'statefulset',
  'daemonset',
  'replicaset',
  'replicationcontroller',
  'job',
] as const;
export type WorkloadKind = (typeof WORKLOAD_KINDS)[number];

export const KIND_NAMES: Kind[] = [
  'pod',
  ...WORKLOAD_KINDS,
  'cronjob',
  'service',
  'pvc',
  'pv',
  'migrator',
  'namespace',
  'node',
];

export interface Target {
  kind: Kind;
  name: string;
  /** Undefined for a cluster-scoped kind. */
  namespace: string | undefined;
  type?: undefined;
}

/** An object of a kind that is judged by its conditions alone. */
export interface OtherTarget extends Omit<Target, 'kind' | 'type'> {
  /** In lower case. */
  kind: string;
  type: ResourceType;
}

export type AnyTarget = Target | OtherTarget;

export function typeOf(target: AnyTarget): ResourceType {
  return target.type ? target.type : TYPES[target.kind];
}

/** Such as `deployments.apps`. */
export function resourceOf({ plural, apiVersion }: ResourceType): string {
  return apiVersion.includes('/') ? `${plural}.${apiVersion.split('/')[0] ?? ''}` : plural;
}

const SHORT_NAMES: Partial<Record<Kind, string>> = {
  pod: 'po',
  deployment: 'deploy',
  statefulset: 'sts',
  daemonset: 'ds',
  replicaset: 'rs',
  replicationcontroller: 'rc',
  cronjob: 'cj',
  service: 'svc',
  pvc: 'pvcs',
  pv: 'pvs',
  namespace: 'ns',
  node: 'no',
};

export function isWorkload(kind: Kind): kind is WorkloadKind {
  return WORKLOAD_KINDS.some((each) => each === kind);
}

export function isNamespaced(kind: Kind): boolean {
  return !['pv', 'namespace', 'node'].includes(kind);
}

/** Takes `deploy`, `Deployment`, `deployments.apps` and `deployment.v1.apps`. */
export function kindOf(spelling: string): Kind | undefined {
  const { plural: word, group: suffix } = splitResource(spelling.toLowerCase());
  return KIND_NAMES.find((kind) => {
    const { plural, apiVersion } = TYPES[kind];
    const [version = '', group = ''] = apiVersion.split('/').reverse();
    const names = [kind, plural, plural.slice(0, -1), SHORT_NAMES[kind]];
    return names.includes(word) && ['', group, group ? `${version}.${group}` : version].includes(suffix);
  });
}
