import { spawnSync } from 'node:child_process';
import { hostHierarchies, whyUnusable } from './cgroups.ts';

/** Why this machine cannot run the sandbox's node in `dir`; undefined when it can. */
export function whyNoNode(dir: string): string | undefined {
  if (process.platform !== 'linux') return 'it needs Linux';
  if (process.getuid?.() !== 0) return 'it needs root';
  if (/^\/(run|var\/(lib|log|run))\//.test(dir))
    return `it hides /run, /var/lib and /var/log, and so would lose ${dir}`;
  const probe = spawnSync('unshare', ['--net', '--mount', '--pid', '--cgroup', '--fork', 'true'], { timeout: 60_000 });
  if (probe.status !== 0) return `it cannot make namespaces: ${probe.error?.message ?? probe.stderr.toString().trim()}`;
  return whyUnusable(hostHierarchies());
}
