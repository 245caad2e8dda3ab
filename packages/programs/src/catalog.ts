import { type } from 'node:os';

/** An upstream download: the program itself, or a tar.gz or zip that contains it. */
export interface Release {
  url: string;
  /** A file that has the SHA-256 of the download, alone or beside its name. */
  checksums: string;
}

export interface Origin {
  conda?: string;
  debian?: string;
  /** An official npm package that contains the program. */
  npm?: string;
  release?: Release;
}

const os = process.platform;
const arch = process.arch === 'x64' ? 'amd64' : process.arch;

function withSidecarChecksum(url: string, suffix = '.sha256'): Release {
  return { url, checksums: url + suffix };
}

function github(repository: string, tag: string, file: string, sums = 'SHA256SUMS'): Release {
  const base = `https://github.com/${repository}/releases/download/${tag}`;
  return { url: `${base}/${file}`, checksums: `${base}/${sums}` };
}

function kubernetes(program: string, conda = 'kubernetes-server'): Origin {
  // Upstream builds the servers for Linux only.
  const built = os === 'linux' || program === 'kubectl';
  const release = withSidecarChecksum(`https://dl.k8s.io/release/v1.34.3/bin/${os}/${arch}/${program}`);
  return { conda: `${conda}=1.34`, ...(built && { release }) };
}

export const CATALOG = {
  etcd: {
    conda: 'etcd',
    release: github('etcd-io/etcd', 'v3.5.21', `etcd-v3.5.21-${os}-${arch}.${os === 'linux' ? 'tar.gz' : 'zip'}`),
  },
  'kube-apiserver': kubernetes('kube-apiserver'),
  'kube-controller-manager': kubernetes('kube-controller-manager'),
  'kube-scheduler': kubernetes('kube-scheduler'),
  'kube-proxy': kubernetes('kube-proxy'),
  kubelet: kubernetes('kubelet'),
  kubectl: kubernetes('kubectl', 'kubernetes-client'),
  helm: {
    conda: 'kubernetes-helm=4.2',
    release: withSidecarChecksum(`https://get.helm.sh/helm-v4.2.0-${os}-${arch}.tar.gz`, '.sha256sum'),
  },
  crane: {
    conda: 'crane',
    release: github(
      'google/go-containerregistry',
      'v0.21.6',
      `go-containerregistry_${type()}_${arch === 'amd64' ? 'x86_64' : arch}.tar.gz`,
      'checksums.txt',
    ),
  },
  coredns: {
    conda: 'coredns',
    release: withSidecarChecksum(
      `https://github.com/coredns/coredns/releases/download/v1.12.1/coredns_1.12.1_${os}_${arch}.tgz`,
    ),
  },
  'nats-server': {
    debian: 'nats-server',
    release: github('nats-io/nats-server', 'v2.10.27', `nats-server-v2.10.27-${os}-${arch}.tar.gz`),
  },
  containerd: { debian: 'containerd' },
  ctr: { debian: 'containerd' },
  runc: { debian: 'runc' },
  'host-local': { debian: 'containernetworking-plugins' },
  'xtables-nft-multi': { debian: 'iptables' },
  conntrack: { debian: 'conntrack' },
  ip: { debian: 'iproute2' },
  busybox: { debian: 'busybox-static' },
  bindfs: { debian: 'bindfs' },
  'qemu-img': { debian: 'qemu-utils' },
  'qemu-nbd': { debian: 'qemu-utils' },
  nbdfuse: { debian: 'libnbd-bin' },
  fusermount3: { debian: 'fuse3' },
  'mkfs.ext4': { debian: 'e2fsprogs' },
  'mkfs.xfs': { debian: 'xfsprogs' },
  initdb: { conda: 'postgresql=17' },
  dbmate: { npm: `@dbmate/${os}-${process.arch}@2.36.0` },
  // The rest are third-party programs that only tests use.
  actionlint: { conda: 'actionlint' },
  argocd: { conda: 'argocd-cli' },
  'redis-server': { conda: 'redis-server' },
  buildah: { debian: 'buildah' },
  debootstrap: { debian: 'debootstrap' },
  'docker-registry': { debian: 'docker-registry' },
  fio: { conda: 'fio' },
  java: { conda: 'openjdk=17' },
  pgbouncer: { debian: 'pgbouncer' },
  // Debian's is built without Kubernetes discovery, and conda-forge has no promtool.
  prometheus: { conda: 'prometheus' },
  'prometheus-alertmanager': { debian: 'prometheus-alertmanager' },
  promtool: { debian: 'prometheus' },
  rclone: { conda: 'rclone' },
  vault: { conda: 'vault' },
} satisfies Record<string, Origin>;

export type ProgramName = keyof typeof CATALOG;
