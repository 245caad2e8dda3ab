// Builds the patch that holds a pod. The webhook may be called again for the same pod, patched or not.
import {
  GATE,
  RELEASES,
  releaseOf,
  revisionOf,
  startsAtOnce,
  waiterName,
  wayToWaitOf,
  type Migrator,
} from '@podtender/migrations';
import type { Settings } from './config.ts';
import type { Addition, NewPod } from './review.ts';

export type Policy = Pick<
  Settings,
  'waitWith' | 'holdMigrated' | 'waiterImage' | 'waiterAddress' | 'waiterCpu' | 'waiterMemory'
>;

type InitContainer = NonNullable<NewPod['spec']['initContainers']>[number];

const WAITER_USER = 65_532;

/** Restricted Pod Security wants a profile on the pod or on each container, and OpenShift's `anyuid` allows none. */
function needsOwnSeccomp({ securityContext, containers }: NewPod['spec']): boolean {
  return !securityContext?.seccompProfile && containers.some((each) => each.securityContext?.seccompProfile);
}

function waiterFor({ metadata }: Migrator, release: string, pod: NewPod, policy: Policy): InitContainer {
  const { spec } = pod;
  const revision = revisionOf(pod);
  // Requests equal limits, so that a Guaranteed pod keeps its QoS class.
  const resources = { cpu: policy.waiterCpu, memory: policy.waiterMemory };
  return {
    name: waiterName(metadata.name),
    image: policy.waiterImage,
    imagePullPolicy: 'IfNotPresent',
    // The kubelet would expand $(NAME).
    args: [
      'wait-for-migration',
      release.replaceAll('$', () => '$$'),
      metadata.namespace,
      metadata.name,
      policy.waiterAddress,
      ...(revision ? [revision] : []),
    ],
    resources: { requests: resources, limits: resources },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: spec.securityContext?.runAsUser === 0 ? WAITER_USER : undefined,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      seccompProfile: needsOwnSeccomp(spec) ? { type: 'RuntimeDefault' } : undefined,
    },
  };
}

/**
 * Waiters go last, or before a mesh's init container, which cuts off the network unless its proxy is a native sidecar.
 */
function placeForWaiters(containers: InitContainer[]): number {
  const redirection = containers.findIndex(({ name }) => /^(istio|linkerd)-init$/.test(name));
  const hasProxy = containers.some(({ name }) => /^(istio|linkerd)-proxy$/.test(name));
  return redirection === -1 || hasProxy ? containers.length : redirection;
}

function addWaiters(present: InitContainer[] | undefined, waiters: InitContainer[]): Addition[] {
  const path = '/spec/initContainers';
  if (!present) return waiters.length > 0 ? [{ op: 'add', path, value: waiters }] : [];
  const place = placeForWaiters(present);
  const wrong = present.filter((container, index) => {
    const wanted = waiters.find(({ name }) => name === container.name);
    return wanted && (index > place || String(wanted.args) !== String(container.args));
  });
  const kept = present.filter((container) => !wrong.includes(container));
  const missing = waiters.filter((waiter) => !kept.some(({ name }) => name === waiter.name));
  if (wrong.length > 0) return [{ op: 'add', path, value: kept.toSpliced(placeForWaiters(kept), 0, ...missing) }];
  return missing.map((value, index) => ({ op: 'add', path: `${path}/${place + index}`, value }));
}

function addGate({ spec }: NewPod): Addition[] {
  if (!spec.schedulingGates) return [{ op: 'add', path: '/spec/schedulingGates', value: [{ name: GATE }] }];
  return [{ op: 'add', path: '/spec/schedulingGates/-', value: { name: GATE } }];
}

export function addAnnotation({ metadata: { annotations } }: NewPod, key: string, value: string): Addition[] {
  if (!annotations) return [{ op: 'add', path: '/metadata/annotations', value: { [key]: value } }];
  return annotations[key] === value
    ? []
    : [{ op: 'add', path: `/metadata/annotations/${key.replace('/', '~1')}`, value }];
}

/** Whether the pod can run a waiter, which needs Linux and cluster DNS, and might not fit pod-level resources. */
function suitsWaiter({ spec }: NewPod): boolean {
  const lacksClusterDns = spec.dnsPolicy === 'Default' || (spec.hostNetwork && spec.dnsPolicy === 'ClusterFirst');
  const os = spec.os?.name ?? spec.nodeSelector?.['kubernetes.io/os'];
  return !lacksClusterDns && os !== 'windows' && !spec.resources;
}

function usesGate(migrator: Migrator, pod: NewPod, policy: Policy): boolean {
  // The API server refuses a gate on a pod that already has a node.
  if (pod.spec.nodeName) return false;
  // A pod that waits on a node would take the claim that the Job needs.
  if (migrator.status.exclusiveClaim) return true;
  return !suitsWaiter(pod) || (wayToWaitOf(migrator) ?? policy.waitWith) === 'scheduling-gate';
}

/** `migrators` are those that select the pod. */
export function injection(pod: NewPod, migrators: Migrator[], policy: Policy): Addition[] {
  const { initContainers, schedulingGates } = pod.spec;
  const gated = schedulingGates?.some(({ name }) => name === GATE) ?? false;
  // What an earlier call or a copied manifest left on the pod must be made to wait for the right release.
  const marked = gated || pod.metadata.annotations?.[RELEASES] !== undefined;
  const holds = migrators.flatMap((migrator) => {
    const release = releaseOf(pod, migrator.spec);
    const hasWaiter = initContainers?.some(({ name }) => name === waiterName(migrator.metadata.name));
    if (!hasWaiter && !marked && !policy.holdMigrated && startsAtOnce(pod, migrator)) return [];
    return { migrator, release, byGate: !hasWaiter && usesGate(migrator, pod, policy) };
  });
  if (holds.length === 0) return [];
  const releases = holds.map(({ migrator, release }) => [migrator.metadata.name, release]);
  const waiters = holds.flatMap(({ migrator, release, byGate }) =>
    byGate ? [] : waiterFor(migrator, release, pod, policy),
  );
  return [
    ...addAnnotation(pod, RELEASES, JSON.stringify(Object.fromEntries(releases))),
    ...addWaiters(initContainers, waiters),
    ...(!gated && holds.some(({ byGate }) => byGate) ? addGate(pod) : []),
  ];
}
