import { mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { DEMO_IMAGE, SANDBOX_NODE_LABEL } from '@podtender/manifests';
import { run, type ProgramName } from '@podtender/programs';
import * as z from 'zod';
import { featureGates, flags, type ControlPlane } from '../control-plane.ts';
import { type Process } from '../processes.ts';
import type { WorkDir } from '../work-dir.ts';
import { NODE_ADDRESS, NODE_NAME, POD_RANGE } from './addresses.ts';
import { copyBusyBox, copyProgram, importImage } from './images.ts';
import { inNode } from './namespaces.ts';

export const NODE_PROGRAMS: ProgramName[] = [
  ...(['kubelet', 'kube-scheduler', 'kube-proxy', 'coredns', 'containerd', 'ctr', 'runc', 'host-local'] as const),
  ...(['xtables-nft-multi', 'conntrack', 'ip', 'busybox', 'bindfs'] as const),
];

const PAUSE_IMAGE = 'sandbox.local/pause:1';

function containerdConfig(workDir: WorkDir): string {
  const ipam = { type: 'host-local', subnet: POD_RANGE, routes: [{ dst: '0.0.0.0/0' }] };
  const plugins = [{ type: 'bridge', bridge: 'cni0', isGateway: true, hairpinMode: true, ipam }];
  const network = workDir.write('node/cni/10-sandbox.conflist', { cniVersion: '0.4.0', name: 'sandbox', plugins });
  const config = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"] # it would make /opt/containerd on the host
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${PAUSE_IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = ${JSON.stringify(dirname(workDir.programs.path('host-local')))}
  conf_dir = ${JSON.stringify(dirname(network))}
`;
  return workDir.write('node/containerd.toml', config);
}

async function kubeletConfig(workDir: WorkDir): Promise<string> {
  return workDir.write('node/kubelet.json', {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    authentication: { x509: { clientCAFile: workDir.data('pki', 'ca.crt') } },
    containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
    cgroupDriver: 'cgroupfs',
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    oomScoreAdj: 0,
    failSwapOn: false,
    maxOpenFiles: Number(await run(['/bin/sh', '-c', 'ulimit -Hn'])) || undefined,
    maxPods: 250,
    // Nothing can be pulled again, so nothing may be collected or evicted.
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '1Mi' },
    clusterDNS: [NODE_ADDRESS],
    clusterDomain: 'cluster.local',
    resolvConf: '',
    volumePluginDir: workDir.data('volume-plugins'),
  });
}

/** An unpacked Debian package lacks the links that choose iptables' back end. */
function nodeEnvironment(workDir: WorkDir): Record<string, string> {
  const env = workDir.programs.environment();
  const links = workDir.data('node', 'bin');
  mkdirSync(links, { recursive: true });
  for (const name of ['iptables', 'ip6tables'].flatMap((tool) => [tool, `${tool}-save`, `${tool}-restore`])) {
    symlinkSync(workDir.programs.path('xtables-nft-multi'), join(links, name));
  }
  const { GOGC = '', GOMAXPROCS = '' } = process.env;
  return { ...env, GOGC, GOMAXPROCS, PATH: [links, env.PATH].join(delimiter) };
}

/** BusyBox serves as the pause image, and with bindfs as the image of the examples. */
async function loadImages(workDir: WorkDir): Promise<void> {
  const rootfs = workDir.data('node', 'rootfs');
  await copyProgram(workDir.programs.path('busybox'), rootfs);
  await importImage(workDir.dir, { name: PAUSE_IMAGE, rootfs, entrypoint: ['/bin/busybox', 'sleep', '2147483647'] });
  await copyProgram(workDir.programs.path('bindfs'), rootfs);
  await copyBusyBox(workDir.programs, rootfs);
  await importImage(workDir.dir, { name: DEMO_IMAGE, rootfs, entrypoint: ['/bin/sh'] });
}

const nodeSchema = z.object({
  spec: z.object({ taints: z.array(z.unknown()).optional() }),
  status: z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })) }),
});

/** A real kubelet with containerd, the scheduler, kube-proxy and DNS. Returns when it can take pods. */
export async function startNode(workDir: WorkDir, { kube, kubeconfig }: ControlPlane): Promise<void> {
  const env = nodeEnvironment(workDir);
  const start = (name: ProgramName, args: string[]): Process =>
    workDir.processes.start(name, inNode(workDir.dir, [workDir.programs.path(name), ...args]), { env });
  workDir.progress('starting containerd, kubelet, kube-scheduler, kube-proxy and DNS');
  const containerd = start('containerd', flags({ config: containerdConfig(workDir) }));
  start('kube-scheduler', flags({ kubeconfig, 'leader-elect': false, 'secure-port': 0 }));
  await containerd.until('containerd to listen', () => containerd.log().includes('successfully booted'));
  await loadImages(workDir);
  const kubelet = start('kubelet', [
    ...flags({
      kubeconfig,
      config: await kubeletConfig(workDir),
      'node-ip': NODE_ADDRESS,
      'node-labels': `${SANDBOX_NODE_LABEL}=true`,
    }),
    // Without cgroupsPerQOS, the kubelet panics when it believes that a pod needs resizing.
    ...(await featureGates(workDir, 'kubelet', { ContainerRestartRules: true, InPlacePodVerticalScaling: false })),
  ]);
  await kubelet.until('the node to register', () => kube.send({ path: `/api/v1/nodes/${NODE_NAME}` }));
  start(
    'kube-proxy',
    flags({
      kubeconfig,
      'cluster-cidr': POD_RANGE,
      'masquerade-all': true,
      // Zero leaves these host-wide settings alone.
      'oom-score-adj': 0,
      'conntrack-max-per-core': 0,
      'conntrack-tcp-timeout-established': 0,
      'conntrack-tcp-timeout-close-wait': 0,
    }),
  );
  const corefile = `.:53 {\n bind ${NODE_ADDRESS}\n kubernetes cluster.local {\n  kubeconfig "${kubeconfig}" podtender-sandbox\n }\n}\n`;
  start('coredns', ['-conf', workDir.write('node/Corefile', corefile)]);
  await kubelet.until('the node to be Ready', async () => {
    const { spec, status } = await kube.read({ path: `/api/v1/nodes/${NODE_NAME}` }, nodeSchema);
    return !spec.taints?.length && status.conditions.some((each) => each.type === 'Ready' && each.status === 'True');
  });
}
