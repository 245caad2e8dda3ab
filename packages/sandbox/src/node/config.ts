import { mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { run } from '@podtender/programs';
import type { WorkDir } from '../work-dir.ts';
import { NODE_ADDRESS, type NodeSpec } from './addresses.ts';

export const PAUSE_IMAGE = 'sandbox.local/pause:1';

export function containerdConfig(workDir: WorkDir, { folder, podRange }: NodeSpec): string {
  const ipam = { type: 'host-local', subnet: podRange, routes: [{ dst: '0.0.0.0/0' }] };
  const plugins = [{ type: 'bridge', bridge: 'cni0', isGateway: true, hairpinMode: true, ipam }];
  const network = workDir.write(`${folder}/cni/10-sandbox.conflist`, { cniVersion: '0.4.0', name: 'sandbox', plugins });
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
  return workDir.write(`${folder}/containerd.toml`, config);
}

export async function kubeletConfig(workDir: WorkDir, { folder }: NodeSpec): Promise<string> {
  return workDir.write(`${folder}/kubelet.json`, {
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
    // The node cannot pull images, so disable image garbage collection, and eviction for disk pressure.
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '1Mi' },
    clusterDNS: [NODE_ADDRESS],
    clusterDomain: 'cluster.local',
    resolvConf: '',
    volumePluginDir: workDir.data('volume-plugins'),
  });
}

/** The environment of a node's programs. Adds the iptables symlinks, which an unpacked Debian package lacks. */
export function nodeEnvironment(workDir: WorkDir): Record<string, string> {
  const env = workDir.programs.environment();
  const links = workDir.data('node', 'bin');
  mkdirSync(links, { recursive: true });
  for (const name of ['iptables', 'ip6tables'].flatMap((tool) => [tool, `${tool}-save`, `${tool}-restore`])) {
    symlinkSync(workDir.programs.path('xtables-nft-multi'), join(links, name));
  }
  const { GOGC = '', GOMAXPROCS = '' } = process.env;
  return { ...env, GOGC, GOMAXPROCS, PATH: [links, env.PATH].join(delimiter) };
}
