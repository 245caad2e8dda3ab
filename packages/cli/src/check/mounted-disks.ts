// Whether an upgrade would end the processes that hold mounted disks.
import { DISK_DRIVER, volumeSchema } from '@podtender/contracts';
import { listed } from '@podtender/diagnosis';
import { isApiError, listAll, pathOf, PODS, PVS, type Kube } from '@podtender/kube';
import * as z from 'zod';
import type { ReleaseName } from '../install/helm.ts';
import { nodesSelectedBy } from '../install/nodes.ts';
import { COMPONENT, podsOfRelease, type ReleasePod } from '../install/release-pods.ts';
import { podsIn, type Manifest } from './manifests.ts';
import { failed, passed, type Outcome } from './result.ts';

const MAX_NAMED = 10;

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

/** As `namespace/pod on node`. A pod that is starting or stopping may have its disk mounted, so it counts. */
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

/** Judged by the pod, which can be older than its DaemonSet and the rest of the release. */
function holdsDisksItself({ metadata: { labels, annotations } }: ReleasePod): boolean {
  return labels[COMPONENT] === 'disk-server' && annotations?.['podtender.io/resumes-volumes'] !== 'true';
}

async function nodesLosingHolder(kube: Kube, pods: ReleasePod[], objects: Manifest[]): Promise<string[]> {
  const nodes = nodesOf(pods.filter(isHolder));
  const holder = podsIn(objects).find(({ metadata }) => metadata.labels?.[COMPONENT] === 'disk-holder');
  if (!holder || nodes.length === 0) return nodes;
  const selected = await nodesSelectedBy(kube, holder.spec.nodeSelector);
  return selected ? nodes.filter((node) => !selected.some(({ name }) => name === node)) : [];
}

export async function checkMountedDisks(kube: Kube, objects: Manifest[], release: ReleaseName): Promise<Outcome> {
  const pods = await podsOfRelease(kube, release);
  const risks = [
    { nodes: nodesOf(pods.filter(holdsDisksItself)), change: 'replace a disk-server that has no disk-holder' },
    { nodes: await nodesLosingHolder(kube, pods, objects), change: 'remove the disk-holder' },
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

/** Names the pods whose disks would break if the release's disk-holders were removed. Empty when there are none. */
export async function podsNeedingHolders(kube: Kube, release: ReleaseName): Promise<string> {
  return named(await podsWithDisks(kube, nodesOf((await podsOfRelease(kube, release)).filter(isHolder))));
}
