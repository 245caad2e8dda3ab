import { DEMO_IMAGE } from '@podtender/manifests';
import type { ProgramName } from '@podtender/programs';
import { flags, type ControlPlane } from '../control-plane.ts';
import type { WorkDir } from '../work-dir.ts';
import { FIRST_NODE, NODE_ADDRESS, SECOND_NODE } from './addresses.ts';
import { nodeEnvironment, PAUSE_IMAGE } from './config.ts';
import { explained } from './failures.ts';
import { copyBusyBox, copyProgram, importImage } from './images.ts';
import type { Namespaces } from './namespaces.ts';
import { Node } from './node.ts';
import { SecondNode } from './second-node.ts';

export const NODE_PROGRAMS: ProgramName[] = [
  ...(['kubelet', 'kube-scheduler', 'kube-proxy', 'coredns', 'containerd', 'ctr', 'runc', 'host-local'] as const),
  ...(['xtables-nft-multi', 'conntrack', 'ip', 'busybox', 'bindfs'] as const),
];

export type NodeCount = 1 | 2;

/** BusyBox serves as the pause image, and with bindfs as the image of the examples. */
async function loadImages(workDir: WorkDir): Promise<void> {
  const rootfs = workDir.data('node', 'rootfs');
  await copyProgram(workDir.programs.path('busybox'), rootfs);
  await importImage(workDir.dir, { name: PAUSE_IMAGE, rootfs, entrypoint: ['/bin/busybox', 'sleep', '2147483647'] });
  await copyProgram(workDir.programs.path('bindfs'), rootfs);
  await copyBusyBox(workDir.programs, rootfs);
  await importImage(workDir.dir, { name: DEMO_IMAGE, rootfs, entrypoint: ['/bin/sh'] });
}

/** Starts the nodes, the scheduler and DNS. Returns once a pod has run on each node. */
export async function startNodes(
  workDir: WorkDir,
  controlPlane: ControlPlane,
  namespaces: Namespaces,
  count: NodeCount,
): Promise<SecondNode | undefined> {
  const { kubeconfig } = controlPlane;
  const context = { workDir, controlPlane, env: nodeEnvironment(workDir) };
  workDir.progress('starting containerd, kubelet, kube-scheduler, kube-proxy and DNS');
  const first = await explained(workDir, FIRST_NODE, () => Node.boot(context, FIRST_NODE, namespaces));
  first.start('kube-scheduler', flags({ kubeconfig, 'leader-elect': false, 'secure-port': 0 }));
  const corefile = `.:53 {\n bind ${NODE_ADDRESS}\n kubernetes cluster.local {\n  kubeconfig "${kubeconfig}" podtender-sandbox\n }\n}\n`;
  first.start('coredns', ['-conf', workDir.write('node/Corefile', corefile)]);
  const secondNode = count === 2 ? new SecondNode(context, namespaces) : undefined;
  const nodes = secondNode ? [first, await explained(workDir, SECOND_NODE, () => secondNode.boot())] : [first];
  await explained(workDir, FIRST_NODE, () => loadImages(workDir));
  await Promise.all(nodes.map((node) => explained(workDir, node.spec, () => node.join())));
  return secondNode;
}
