// One real cluster for all system tests. Each test has namespaces, a NATS server and services of its own.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installMigratorCrd, openWorkDir, startCluster } from '@podtender/sandbox';

export async function startSharedCluster(node) {
  const dir = mkdtempSync(join(tmpdir(), 'podtender-test-'));
  const workDir = openWorkDir(dir, (message) => console.error(`sandbox: ${message}`));
  try {
    await workDir.programs.ensure(['nats-server']);
    const { kube, ...cluster } = await startCluster(workDir, node);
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
  project.provide('cluster', cluster);
  return () => stop();
}
