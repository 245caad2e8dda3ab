import { existsSync, readFileSync } from 'node:fs';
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
const NEEDED_V1 = ['cpu', 'cpuset', 'memory', 'pids'];
const NEEDED_V2 = ['cpu', 'memory', 'pids'];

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
    // With pure cgroup v2, a group that has processes cannot enable controllers for children, so ours goes at the root.
    const parent = mountPoint === ROOT ? ROOT : join(mountPoint, path.startsWith(root) ? path.slice(root.length) : '');
    const options = controllers.startsWith('name=') ? `none,${controllers}` : controllers || 'rw';
    return { type, options, mountPoint, parent, writable: mode === 'rw' };
  });
}

export function hostHierarchies(): Hierarchy[] {
  return parseHierarchies(readFileSync('/proc/self/mountinfo', 'utf8'), readFileSync('/proc/self/cgroup', 'utf8'));
}

function isV2(hierarchies: Hierarchy[]): boolean {
  return hierarchies.some(({ mountPoint }) => mountPoint === ROOT);
}

function missingFrom(file: 'cgroup.controllers' | 'cgroup.subtree_control'): string[] {
  const listed = readFileSync(join(ROOT, file), 'utf8').trim().split(' ');
  return NEEDED_V2.filter((controller) => !listed.includes(controller));
}

/** systemd delegates only the controllers that some unit asks for, so the node's cgroup may have to be a scope unit. */
export function needsScope(hierarchies: Hierarchy[]): boolean {
  return isV2(hierarchies) && missingFrom('cgroup.subtree_control').length > 0 && existsSync('/run/systemd/system');
}

/** Enabling controllers for child cgroups changes the host, so this only tells the user how to do it. */
function whyNotHandedDown(missing: string[]): string {
  const enable = `echo ${missing.map((name) => `+${name}`).join(' ')} >${ROOT}/cgroup.subtree_control`;
  // Only the host's root cgroup lacks cgroup.type, and only it may have processes and also delegate controllers.
  const inContainer = existsSync(join(ROOT, 'cgroup.type'));
  const vacate = `mkdir -p ${ROOT}/init; for pid in $(cat ${ROOT}/cgroup.procs); do echo $pid >${ROOT}/init/cgroup.procs; done 2>/dev/null; `;
  return `${ROOT} does not hand down the controllers ${missing.join(', ')}; to change that, run \`${inContainer ? vacate : ''}${enable}\``;
}

/** Why a kubelet could not run on these hierarchies, with the remedy; undefined when it could. */
export function whyUnusable(hierarchies: Hierarchy[]): string | undefined {
  if (hierarchies.some(({ writable }) => !writable)) return `${ROOT} is read-only; in a container, use --privileged`;
  const mounted = hierarchies.flatMap(({ options }) => options.split(','));
  const absent = isV2(hierarchies)
    ? missingFrom('cgroup.controllers')
    : NEEDED_V1.filter((controller) => !mounted.includes(controller));
  if (absent.length > 0)
    return `the cgroup controllers ${absent.join(', ')} are not available under ${ROOT}; enable them in the kernel's command line, or delegate them to this container`;
  const withheld = isV2(hierarchies) && !needsScope(hierarchies) ? missingFrom('cgroup.subtree_control') : [];
  return withheld.length > 0 ? whyNotHandedDown(withheld) : undefined;
}
