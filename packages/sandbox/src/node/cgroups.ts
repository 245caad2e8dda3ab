import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Hierarchy {
  type: 'cgroup' | 'cgroup2';
  /** The mount options that name it. */
  options: string;
  mountPoint: string;
  /** The folder under which the node's own cgroup is made. */
  parent: string;
  writable: boolean;
}

const ROOT = '/sys/fs/cgroup';
const NEEDED = ['cpu', 'cpuset', 'memory', 'pids'];

/** The cgroup hierarchies, from the texts of /proc/self/mountinfo and /proc/self/cgroup. */
export function parseHierarchies(mountinfo: string, membership: string): Hierarchy[] {
  const groups = membership
    .trim()
    .split('\n')
    .map((line) => /^\d+:([^:]*):(.*)$/.exec(line) ?? []);
  return mountinfo.split('\n').flatMap((line): Hierarchy[] => {
    const [own = '', filesystem = ''] = line.split(' - ');
    const [, , , root = '/', mountPoint = '', mountOptions = ''] = own.split(' ');
    const [type, , superOptions = ''] = filesystem.split(' ');
    if ((type !== 'cgroup' && type !== 'cgroup2') || !mountPoint.startsWith(ROOT)) return [];
    const named = (controllers: string): boolean =>
      type === 'cgroup2'
        ? controllers === ''
        : controllers.split(',').every((name) => superOptions.split(',').includes(name));
    const [, controllers = '', path = '/'] = groups.find(([, each = '']) => named(each)) ?? [];
    // With cgroup v2 alone, a group that holds processes can hand no controller down, so ours goes at the top.
    const parent = mountPoint === ROOT ? ROOT : join(mountPoint, path.startsWith(root) ? path.slice(root.length) : '');
    const options = controllers.startsWith('name=') ? `none,${controllers}` : controllers || 'rw';
    return [{ type, options, mountPoint, parent, writable: mountOptions.split(',').includes('rw') }];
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
