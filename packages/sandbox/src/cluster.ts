import { messageOf } from '@podtender/async';
import { CONTROL_PLANE_PROGRAMS, startControlPlane, type ControlPlane } from './control-plane.ts';
import { Namespaces } from './node/namespaces.ts';
import { NODE_PROGRAMS, startNode } from './node/node.ts';
import { whyNoNode } from './node/support.ts';
import type { WorkDir } from './work-dir.ts';

export type NodeChoice = 'required' | 'if-possible' | 'none';

export interface Cluster extends ControlPlane {
  hasNode: boolean;
}

async function tryNode<T>(workDir: WorkDir, choice: NodeChoice, step: () => Promise<T>): Promise<T | undefined> {
  if (choice === 'none') return undefined;
  try {
    return await step();
  } catch (error) {
    const problem = `the node cannot run here: ${messageOf(error)}`;
    if (choice === 'required') throw new Error(problem, { cause: error });
    workDir.progress(`${problem}. Running the control plane alone, in which pods are stored but never start`);
    return undefined;
  }
}

/** A throwaway Kubernetes cluster of real programs. */
export async function startCluster(workDir: WorkDir, choice: NodeChoice): Promise<Cluster> {
  const namespaces = await tryNode(workDir, choice, async () => {
    const why = whyNoNode(workDir.dir);
    if (why !== undefined) throw new Error(why);
    await workDir.programs.ensure([...CONTROL_PLANE_PROGRAMS, ...NODE_PROGRAMS, 'nats-server']);
    return Namespaces.create(workDir);
  });
  await workDir.programs.ensure(CONTROL_PLANE_PROGRAMS);
  const controlPlane = await startControlPlane(workDir, namespaces);
  const started =
    namespaces && (await tryNode(workDir, choice, () => startNode(workDir, controlPlane).then(() => true)));
  return { ...controlPlane, hasNode: started ?? false };
}
