// One real cluster for all system tests. Each test has namespaces, a NATS server and services of its own.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installMigratorCrd, openWorkDir, startCluster } from '@podtender/sandbox';

/**
 * The kernel gives the node's cgroup, with every pod in it, the share of one of the tests' many processes. On busy cores
 * the pods would then fail their probes.
 */
export function favourNode(dir) {
  const hierarchies = readFileSync(join(dir, 'data', 'node', 'cgroups'), 'utf8')
    .trim()
    .split('\n');
  for (const group of hierarchies.map((line) => line.split(' ')[3])) {
    for (const [file, weight] of [
      ['cpu.shares', '8192'],
      ['cpu.weight', '800'],
    ]) {
      const paths = [join(group, file), join(group, 'k8s.io', file)];
      for (const path of paths.filter((each) => existsSync(each))) writeFileSync(path, weight);
    }
  }
}

export async function startSharedCluster(node, options) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-test-'));
  const workDir = openWorkDir(dir, (message) => console.error(`sandbox: ${message}`));
  try {
    await workDir.programs.ensure(['nats-server']);
    const { kube, ...cluster } = await startCluster(workDir, node, options);
    await installMigratorCrd(kube);
    kube.close();
    const stop = async ({ keep = false } = {}) => {
      await workDir.processes.close();
      rmSync(keep ? workDir.data() : dir, { recursive: true, force: true });
    };
    return { cluster: { ...cluster, dir }, stop };
  } catch (error) {
    await workDir.processes.close();
    throw error;
  }
}

export default async function setup(project) {
  const { cluster, stop } = await startSharedCluster(process.env.CI ? 'required' : 'if-possible');
  if (cluster.hasNode) favourNode(cluster.dir);
  project.provide('cluster', cluster);
  return () => stop();
}
