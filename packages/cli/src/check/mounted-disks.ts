// Whether an upgrade would end the processes that hold mounted disks.
import { DISK_DRIVER, volumeSchema } from '@podtender/contracts';
import { listed } from '@podtender/diagnosis';
import {
  isApiError,
  listAll,
  NODES,
  pathOf,
  placementSchema,
  PODS,
  PVS,
  schedulingNodeSchema,
  selectsNode,
  tolerates,
  unless,
  type Kube,
  type Placement,
  type SchedulingNode,
} from '@podtender/kube';
import * as z from 'zod';
import type { ReleaseName } from '../install/helm.ts';
import { COMPONENT, podsOfRelease, type ReleasePod } from '../install/release-pods.ts';
import { podsIn, type Manifest } from './manifests.ts';
import { failed, passed, type Outcome } from './result.ts';

const MAX_NAMED = 10;
/** Kubernetes adds tolerations for these to every pod of a DaemonSet. */
const ALWAYS_TOLERATED = new Set(['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable']);

const podSchema = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({
    nodeName: z.string().default(''),
    volumes: z
      .array(
        z.object({
          name: z.string(),
          persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
          ephemeral: z.object({}).optional(),
        }),
      )
      .default([]),
  }),
});

/** The pods on these nodes that use podtender's disks, as `namespace/pod on node`. Starting and stopping pods count. */
async function podsWithDisks(kube: Kube, nodes: string[]): Promise<string[]> {
  if (nodes.length === 0) return [];
  const claims = await listAll(kube, { path: pathOf(PVS) }, (item) => {
    const { csi, claimRef } = volumeSchema.parse(item).spec;
    return csi?.driver === DISK_DRIVER ? (claimRef ?? undefined) : undefined;
  });
  const keys = new Set(claims.map(({ namespace, name }) => `${namespace}/${name}`));
  const found = [];
  for (const namespace of new Set(claims.map((claim) => claim.namespace))) {
    const running = { path: pathOf(PODS, namespace), fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed' };
    const users = await listAll(kube, running, (item) => {
      const { metadata, spec } = podSchema.parse(item);
      const mounts = spec.volumes.some(({ name, persistentVolumeClaim, ephemeral }) =>
        keys.has(`${namespace}/${ephemeral ? `${metadata.name}-${name}` : persistentVolumeClaim?.claimName}`),
      );
      return mounts && nodes.includes(spec.nodeName) ? `${namespace}/${metadata.name} on ${spec.nodeName}` : undefined;
    });
    found.push(...users);
  }
  return found;
}

function named(pods: string[]): string {
  return listed([...pods.slice(0, MAX_NAMED), ...(pods.length > MAX_NAMED ? [`${pods.length - MAX_NAMED} more`] : [])]);
}

function nodesOf(pods: ReleasePod[]): string[] {
  return pods.flatMap(({ spec }) => spec.nodeName ?? []);
}

function isHolder({ metadata }: ReleasePod): boolean {
  return metadata.labels[COMPONENT] === 'disk-holder';
}

/** Whether this is a disk-server that holds its disks without a disk-holder. Checks the pod, as it may be outdated. */
function holdsDisksItself({ metadata: { labels, annotations } }: ReleasePod): boolean {
  return labels[COMPONENT] === 'disk-server' && annotations?.['podtender.io/resumes-volumes'] !== 'true';
}

/** Whether a DaemonSet keeps a pod that is already on this node. */
function staysOn(node: SchedulingNode, placement: Placement): boolean {
  const evicting = node.spec.taints.filter(({ key, effect }) => effect === 'NoExecute' && !ALWAYS_TOLERATED.has(key));
  return selectsNode(placement, node) && evicting.every((taint) => tolerates(placement, taint));
}

/** The nodes whose disk-holder `placement` would remove. With no `placement`, every disk-holder is removed. */
async function nodesLosingHolder(kube: Kube, pods: ReleasePod[], placement?: Placement): Promise<string[]> {
  const nodes = nodesOf(pods.filter(isHolder));
  if (!placement || nodes.length === 0) return nodes;
  const excluded = listAll(kube, { path: pathOf(NODES) }, (item) => {
    const node = schedulingNodeSchema.parse(item);
    return nodes.includes(node.metadata.name) && !staysOn(node, placement) ? node.metadata.name : undefined;
  });
  // If the user may not list nodes, the chart's hook still checks a changed placement.
  return (await unless(excluded, 403)) ?? [];
}

export async function checkMountedDisks(kube: Kube, objects: Manifest[], release: ReleaseName): Promise<Outcome> {
  const pods = await podsOfRelease(kube, release);
  const holder = podsIn(objects).find(({ metadata }) => metadata.labels?.[COMPONENT] === 'disk-holder');
  const placement = holder && placementSchema.parse(holder.spec);
  const risks = [
    { nodes: nodesOf(pods.filter(holdsDisksItself)), change: 'replace a disk-server that has no disk-holder' },
    { nodes: await nodesLosingHolder(kube, pods, placement), change: 'remove the disk-holder' },
  ];
  for (const { nodes, change } of risks) {
    try {
      const users = await podsWithDisks(kube, nodes);
      if (users.length > 0)
        return failed(
          `the upgrade would ${change}, which breaks the mounted disks of ${named(users)}`,
          'Stop those pods, for example by scaling their workloads to zero. Then run `podtender install` again, and start them afterwards.',
        );
    } catch (error) {
      // Unlike other checks, this one may not be left out for lack of permissions.
      if (!isApiError(error, 403)) throw error;
      return failed(
        `the upgrade would ${change} on ${named(nodes)}, and you may not see whether disks are mounted there: ${error.status.message ?? ''}`,
        'Ask for the permission to list PersistentVolumes and pods.',
      );
    }
  }
  return passed('no mounted disk is put at risk');
}

export async function hasHolders(kube: Kube, release: ReleaseName): Promise<boolean> {
  return (await podsOfRelease(kube, release)).some(isHolder);
}

/**
 * Names the pods whose disks would break if the release's disk-holders were removed, or given this placement.
 * Empty when there are none.
 */
export async function podsNeedingHolders(kube: Kube, release: ReleaseName, placement?: Placement): Promise<string> {
  return named(await podsWithDisks(kube, await nodesLosingHolder(kube, await podsOfRelease(kube, release), placement)));
}
