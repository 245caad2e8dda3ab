import { existsSync } from 'node:fs';
import { messageOf } from '@podtender/async';
import { DISK_DRIVER } from '@podtender/contracts';
import { KUBELET_DIR, placesIn } from '@podtender/node-disks';
import * as z from 'zod';
import { apply, type Manifest } from '../identities.ts';
import type { NodeSpec } from '../node/addresses.ts';
import { DISK_PROGRAMS } from '../node/node-image.ts';
import { reachHost } from '../node/reach-host.ts';
import type { Preparation } from './launch.ts';

export { DISK_PROGRAMS, loadNodeImage, NODE_TOOLS } from '../node/node-image.ts';

/** The same CSIDriver as in the chart. */
export const CSI_DRIVER: Manifest = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'CSIDriver',
  metadata: { name: DISK_DRIVER },
  spec: {
    attachRequired: false,
    volumeLifecycleModes: ['Persistent'],
    fsGroupPolicy: 'File',
    podInfoOnMount: true,
    requiresRepublish: true,
  },
};

const csiNodeSchema = z.object({ spec: z.object({ drivers: z.array(z.object({ name: z.string() })).nullish() }) });

export const prepareDiskServer: Preparation = async ({ workDir }, starting) => {
  if (!starting) return {};
  await workDir.programs
    .ensure(DISK_PROGRAMS)
    .catch((error: unknown) => workDir.progress(`disks cannot be mounted here: ${messageOf(error)}`));
  const socket = placesIn(KUBELET_DIR.fallback).controlSocket;
  return {
    env: workDir.programs.environment(),
    isReady: ({ folder }) => Promise.resolve(existsSync(workDir.data(folder, 'root', socket))),
  };
};

export const prepareDiskAttacher: Preparation = async ({ workDir, kube, nats }, starting) => {
  if (!starting) return {};
  await apply(kube, CSI_DRIVER);
  await reachHost(workDir.processes, workDir.dir, nats.port);
  const isReady = async (node: NodeSpec): Promise<boolean> => {
    const { spec } = await kube.read({ path: `/apis/storage.k8s.io/v1/csinodes/${node.name}` }, csiNodeSchema);
    return spec.drivers?.some(({ name }) => name === DISK_DRIVER) ?? false;
  };
  return { env: workDir.programs.environment(), isReady };
};
