import { join } from 'node:path';
import { messageOf, shellQuote, untilAborted } from '@podtender/async';
import { Sandbox, type NodeChoice, type NodeCount } from '@podtender/sandbox';
import { print, warn } from '../output.ts';
import { DIST_DIR } from '../services.ts';
import { Demonstration } from './demonstration.ts';
import { showKeptData } from './kept-data.ts';
import { showRollout } from './rollout.ts';

export interface SandboxPlan {
  dir: string;
  node: NodeChoice;
  nodes: NodeCount;
  kubeconfig: string | undefined;
  services: string[];
  resources: string[];
  examples: boolean;
  detached: boolean;
}

function printUsage({ dir, detached, kubeconfig }: SandboxPlan, hasNode: boolean): void {
  const what = kubeconfig
    ? 'podtender is running against that cluster, with its Leases in podtender-local'
    : `The sandbox is up${hasNode ? '' : ', without a node'}`;
  print(`${what}. To point kubectl and podtender at it:

  . ${shellQuote(join(dir, 'env'))}
  kubectl get pods -A
  podtender status
  podtender events

Logs are in ${join(dir, 'logs')}. ${detached ? `To stop it: podtender sandbox down --dir ${shellQuote(dir)}` : 'Ctrl-C stops it.'}`);
}

/** The unmounter starts last, so that the Job can be seen to hang. */
async function startWithExamples(sandbox: Sandbox, demonstration: Demonstration, plan: SandboxPlan): Promise<void> {
  const runs = (name: string): boolean => sandbox.services.includes(name) && plan.services.includes('watcher');
  await sandbox.startServices(plan.services.filter((name) => name !== 'sidecar-unmounter'));
  const hung = await demonstration.showHungJob();
  await sandbox.startServices(plan.services.filter((name) => name === 'sidecar-unmounter'));
  if (hung && runs('sidecar-unmounter')) await demonstration.showCompletion();
  if (runs('recovery')) await demonstration.showApplications(sandbox.environment);
  if (runs('runtimeclass-cache') && !plan.kubeconfig) await demonstration.showRuntimeClass(sandbox.environment);
  if (runs('injector') && runs('migration-runner') && sandbox.servers.cluster?.hasNode)
    await showRollout(demonstration, sandbox.environment);
  // Without Azurite, which sets this variable, no claim would get a disk.
  const hasStorage = 'AZURITE_CONNECTION_STRING' in sandbox.environment;
  if (hasStorage && ['disk-provisioner', 'disk-attacher', 'disk-server'].every(runs))
    await showKeptData(demonstration, sandbox.environment);
}

/** Runs a sandbox until the signal aborts, and leaves nothing running. */
export async function runSandbox(plan: SandboxPlan, signal: AbortSignal): Promise<void> {
  const began = performance.now();
  const progress = (message: string): void => {
    if (!signal.aborted) warn(`[${((performance.now() - began) / 1000).toFixed(0).padStart(3)}s] ${message}`);
  };
  let sandbox: Sandbox | undefined;
  let demonstration: Demonstration | undefined;
  try {
    sandbox = await Sandbox.start({ ...plan, distDir: DIST_DIR, progress, signal });
    demonstration = new Demonstration(sandbox.servers.kube, signal);
    await (plan.examples ? startWithExamples(sandbox, demonstration, plan) : sandbox.startServices(plan.services));
    printUsage(plan, sandbox.servers.cluster?.hasNode ?? false);
    sandbox.markReady();
    await untilAborted(signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    if (plan.kubeconfig)
      await demonstration?.remove().catch((error: unknown) => warn(`the example is left behind: ${messageOf(error)}`));
    await sandbox?.stop();
  }
}
