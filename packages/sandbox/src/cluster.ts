import { messageOf } from '@podtender/async';
import { CONTROL_PLANE_PROGRAMS, startControlPlane, type ControlPlane } from './control-plane.ts';
import { FIRST_NODE } from './node/addresses.ts';
import { explained } from './node/failures.ts';
import { Namespaces } from './node/namespaces.ts';
import { NODE_PROGRAMS, startNodes, type NodeCount } from './node/nodes.ts';
import type { SecondNode } from './node/second-node.ts';
import { whyNoNode } from './node/support.ts';
import type { WorkDir } from './work-dir.ts';

/** `if-possible` skips the node on a machine that cannot run one. A node that then fails to start is still an error. */
export type NodeChoice = 'required' | 'if-possible' | 'none';

export interface Cluster extends ControlPlane {
  hasNode: boolean;
  /** Only in a cluster of two nodes. */
  secondNode?: SecondNode;
}

async function prepareForNode(workDir: WorkDir, choice: NodeChoice): Promise<boolean> {
  if (choice === 'none') return false;
  try {
    const why = whyNoNode(workDir.dir);
    if (why !== undefined) throw new Error(why);
    await workDir.programs.ensure([...CONTROL_PLANE_PROGRAMS, ...NODE_PROGRAMS, 'nats-server']);
    return true;
  } catch (error) {
    const problem = `the node cannot run here: ${messageOf(error)}`;
    if (choice === 'required') throw new Error(problem, { cause: error });
    workDir.progress(`${problem}. Running the control plane alone, in which pods are stored but never start`);
    return false;
  }
}

/** A throwaway Kubernetes cluster of real programs. */
export async function startCluster(
  workDir: WorkDir,
  choice: NodeChoice,
  { nodes = 1, audit = false }: { nodes?: NodeCount | undefined; audit?: boolean } = {},
): Promise<Cluster> {
  const hasNode = await prepareForNode(workDir, choice);
  const namespaces = hasNode
    ? await explained(workDir, FIRST_NODE, () => Namespaces.create(workDir, FIRST_NODE))
    : undefined;
  await workDir.programs.ensure(CONTROL_PLANE_PROGRAMS);
  const controlPlane = await startControlPlane(workDir, namespaces, audit);
  try {
    const secondNode = namespaces && (await startNodes(workDir, controlPlane, namespaces, nodes));
    return { ...controlPlane, hasNode, ...(secondNode && { secondNode }) };
  } catch (error) {
    controlPlane.kube.close();
    throw error;
  }
}
