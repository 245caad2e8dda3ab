import { expect, test } from 'vitest';
import { parseHierarchies, whyUnusable } from './cgroups.ts';

const mount = (root, point, mode, type, options) =>
  `30 20 0:25 ${root} /sys/fs/cgroup${point} ${mode},nosuid shared:9 - ${type} cgroup ${options}`;

test("with cgroup v1 the node's groups go under this process's own, also inside a container", () => {
  const mountinfo = [
    mount('/', '/cpu,cpuacct', 'rw', 'cgroup', 'rw,cpu,cpuacct'),
    mount('/docker/1', '/systemd', 'rw', 'cgroup', 'rw,xattr,name=systemd'),
  ];
  expect(
    parseHierarchies(mountinfo.join('\n'), '2:name=systemd:/docker/1/job\n1:cpu,cpuacct:/user\n0::/\n'),
  ).toMatchObject([
    { options: 'cpu,cpuacct', parent: '/sys/fs/cgroup/cpu,cpuacct/user' },
    { options: 'none,name=systemd', parent: '/sys/fs/cgroup/systemd/job' },
  ]);
});

test('with cgroup v2 its group goes at the top', () => {
  expect(parseHierarchies(mount('/', '', 'rw', 'cgroup2', 'rw,nsdelegate'), '0::/user.slice/a.scope\n')).toMatchObject([
    { type: 'cgroup2', parent: '/sys/fs/cgroup' },
  ]);
});

test('a layout that a kubelet cannot use is named', () => {
  const only = (mode) =>
    whyUnusable(parseHierarchies(mount('/', '/memory', mode, 'cgroup', 'rw,memory'), '1:memory:/\n'));
  expect([only('ro'), only('rw')]).toEqual([
    expect.stringContaining('read-only'),
    expect.stringContaining('cpu, cpuset, pids'),
  ]);
});
