import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Hierarchy {
  /** `cgroup` or `cgroup2`. */
  type: string;
  /** The mount options that name it. */
  options: string;
  mountPoint: string;
  /** The folder under which the node's own cgroup is made. */
  parent: string;
  writable: boolean;
}

const ROOT = '/sys/fs/cgroup';
const NEEDED = ['cpu', 'cpuset', 'memory', 'pids'];

const MOUNT = /^\S+ \S+ \S+ (\S+) (\/sys\/fs\/cgroup\S*) (r[ow])\b.* - (cgroup2?) \S+ (\S+)$/gm;

/** This process's group in the hierarchy that is mounted with these options. */
function groupIn(membership: string, type: string, superOptions: string[]): { controllers: string; path: string } {
  const groups = [...membership.matchAll(/^\d+:([^:]*):(.*)$/gm)].map(([, controllers = '', path = '/']) => ({
    controllers,
    path,
  }));
  const found = groups.find(({ controllers }) =>
    type === 'cgroup2' ? controllers === '' : controllers.split(',').every((name) => superOptions.includes(name)),
  );
  return found ?? { controllers: '', path: '/' };
}

/** The cgroup hierarchies, from the texts of /proc/self/mountinfo and /proc/self/cgroup. */
export function parseHierarchies(mountinfo: string, membership: string): Hierarchy[] {
  return [...mountinfo.matchAll(MOUNT)].map(([, root = '/', mountPoint = '', mode, type = '', superOptions = '']) => {
    const { controllers, path } = groupIn(membership, type, superOptions.split(','));
    // With cgroup v2 alone, a group that holds processes can hand no controller down, so ours goes at the top.
    const parent = mountPoint === ROOT ? ROOT : join(mountPoint, path.startsWith(root) ? path.slice(root.length) : '');
    const options = controllers.startsWith('name=') ? `none,${controllers}` : controllers || 'rw';
    return { type, options, mountPoint, parent, writable: mode === 'rw' };
  });
}

export function hostHierarchies(): Hierarchy[] {
  return parseHierarchies(readFileSync('/proc/self/mountinfo', 'utf8'), readFileSync('/proc/self/cgroup', 'utf8'));
}

/** Why a kubelet could not run on these hierarchies; undefined when it could. */
export function whyUnusable(hierarchies: Hierarchy[]): string | undefined {
  if (hierarchies.some(({ writable }) => !writable)) return `${ROOT} is read-only`;
  const available = hierarchies.some(({ mountPoint }) => mountPoint === ROOT)
    ? readFileSync(join(ROOT, 'cgroup.subtree_control'), 'utf8').trim().split(' ')
    : hierarchies.flatMap(({ options }) => options.split(','));
  const missing = NEEDED.filter((controller) => !available.includes(controller));
  return missing.length > 0
    ? `the cgroup controllers ${missing.join(', ')} are not available under ${ROOT}`
    : undefined;
}
