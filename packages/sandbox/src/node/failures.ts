import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '@podtender/async';
import type { WorkDir } from '../work-dir.ts';
import type { NodeSpec } from './addresses.ts';

/** Remedies by error pattern. The first match wins. */
const REMEDIES: [RegExp, string][] = [
  [/no space left/i, 'Free some disk space, or choose a --dir on a larger disk.'],
  [/too many open files|inotify/i, 'Raise fs.inotify.max_user_instances with sysctl, or stop another sandbox.'],
  [
    /cgroup/i,
    "The node's cgroup needs the controllers cpu, memory and pids. See that /sys/fs/cgroup is writable, and that its cgroup.subtree_control lists them.",
  ],
  [
    /overlay|snapshotter|failed to mount/i,
    'Run `modprobe overlay`, and choose a --dir on ext4, xfs or tmpfs: containerd cannot keep images on overlayfs or NFS.',
  ],
  [
    /iptables|nf_tables|veth|bridge|unknown device type|setup network|cannot reach/i,
    'The kernel may lack a network module: run `modprobe -a bridge br_netfilter veth nf_tables nft_compat`.',
  ],
  [/not permitted|permission denied/i, 'The node needs full root privileges. In a container, use --privileged.'],
  [/^gave up after/, 'The machine is too slow or too busy. Stop other work, and try again.'],
];

export function remedyFor(reason: string): string {
  return REMEDIES.find(([pattern]) => pattern.test(reason))?.[1] ?? 'Fix that error, and try again.';
}

/** A failure whose message already holds the kubelet's or the runtime's reason. */
export class PodFailure extends Error {}

/** The last line at error level, in klog's, containerd's or CoreDNS's format. */
function lastError(logFile: string): string | undefined {
  if (!existsSync(logFile)) return undefined;
  return readFileSync(logFile, 'utf8')
    .split('\n')
    .findLast((line) => /^[EF]\d{4} |level=(error|fatal)|^\[ERROR\]|failed to load plugin.*\.cri"/.test(line))
    ?.slice(0, 500);
}

/** Runs a step of a node's start, and adds to its failure what the node's programs last complained of, and a remedy. */
export async function explained<T>(workDir: WorkDir, node: NodeSpec, step: () => Promise<T>): Promise<T> {
  try {
    return await step();
  } catch (error) {
    const logs = join(workDir.dir, 'logs');
    const quoted = (error instanceof PodFailure ? [] : ['containerd', 'kubelet', 'kube-proxy']).flatMap((program) => {
      const line = lastError(join(logs, `${program}${node.suffix}.log`));
      return line ? [`The last error of ${program}: ${line}`] : [];
    });
    const lines = [
      `the node ${node.name} cannot run pods: ${messageOf(error)}`,
      ...quoted,
      // Pick the remedy from the error alone, not from the quoted log lines: a healthy kubelet logs errors too.
      remedyFor(messageOf(error).replaceAll(workDir.dir, '')),
      `The logs are in ${logs}. With --no-node the sandbox runs the control plane alone.`,
    ];
    throw new Error(lines.join('\n'), { cause: error });
  }
}
