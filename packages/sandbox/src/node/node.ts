import { existsSync } from 'node:fs';
import { SANDBOX_NODE_LABEL } from '@podtender/manifests';
import type { ProgramName } from '@podtender/programs';
import * as z from 'zod';
import { featureGates, flags, type ControlPlane } from '../control-plane.ts';
import type { Process } from '../processes.ts';
import type { Probe } from '../waiting.ts';
import type { WorkDir } from '../work-dir.ts';
import { POD_RANGE, type NodeSpec } from './addresses.ts';
import { containerdConfig, kubeletConfig } from './config.ts';
import { inNode, type Namespaces } from './namespaces.ts';
import { runTestPod } from './test-pod.ts';

export interface NodeContext {
  workDir: WorkDir;
  controlPlane: ControlPlane;
  /** The environment of the programs that run in a node. */
  env: Record<string, string>;
}

const nodeSchema = z.object({
  spec: z.object({ taints: z.array(z.object({ key: z.string() })).default([]) }),
  status: z.object({
    conditions: z.array(z.object({ type: z.string(), status: z.string(), message: z.string().optional() })),
  }),
});

/** A test may have cordoned or tainted a node that restarts, so only the taints for its conditions count. */
const CONDITION_TAINT = /^node\.kubernetes\.io\/(not-ready|unreachable|.*-pressure)$/;

/** One boot of a real kubelet, with its containerd and kube-proxy. */
export class Node {
  readonly #programs: Process[] = [];

  private constructor(
    private readonly context: NodeContext,
    readonly spec: NodeSpec,
  ) {}

  /** Starts containerd, after which the node takes images. */
  static async boot(context: NodeContext, spec: NodeSpec, namespaces: Namespaces): Promise<Node> {
    const node = new Node(context, spec);
    await node
      .start('containerd', flags({ config: containerdConfig(context.workDir, spec) }))
      .untilReady('containerd to listen', () =>
        existsSync(`/proc/${namespaces.pid}/root/run/containerd/containerd.sock`),
      );
    return node;
  }

  start(name: ProgramName, args: string[]): Process {
    const { workDir, env } = this.context;
    const command = inNode(workDir.dir, [workDir.programs.path(name), ...args], this.spec);
    const started = workDir.processes.start(name + this.spec.suffix, command, { env });
    this.#programs.push(started);
    return started;
  }

  /** Starts the kubelet and kube-proxy, and returns once a pod has run. */
  async join(): Promise<void> {
    const { workDir, controlPlane } = this.context;
    const { kube, kubeconfig } = controlPlane;
    const { name, address } = this.spec;
    const kubelet = this.start('kubelet', [
      ...flags({
        kubeconfig,
        config: await kubeletConfig(workDir, this.spec),
        'node-ip': address,
        'node-labels': `${SANDBOX_NODE_LABEL}=true`,
      }),
      // Without cgroupsPerQOS, the kubelet panics when it believes that a pod needs resizing.
      ...(await featureGates(workDir, 'kubelet', { ContainerRestartRules: true, InPlacePodVerticalScaling: false })),
    ]);
    const until = <T>(what: string, probe: Probe<T>): Promise<T> => kubelet.untilReady(what, probe, this.#programs);
    const path = `/api/v1/nodes/${name}`;
    await until('the node to register', () => kube.send({ path }));
    this.start(
      'kube-proxy',
      flags({
        kubeconfig,
        'cluster-cidr': POD_RANGE,
        'masquerade-all': true,
        // Zero leaves these host-wide settings alone.
        'oom-score-adj': 0,
        'conntrack-max-per-core': 0,
        'conntrack-tcp-timeout-established': 0,
        'conntrack-tcp-timeout-close-wait': 0,
      }),
    );
    await runTestPod(kube, name, until);
    await until('the node to be Ready', async () => {
      const { spec, status } = await kube.read({ path }, nodeSchema);
      const ready = status.conditions.find(({ type }) => type === 'Ready');
      if (ready?.status !== 'True') throw new Error(ready?.message ?? 'it has no status');
      const taint = spec.taints.find(({ key }) => CONDITION_TAINT.test(key));
      if (taint) throw new Error(`it has the taint ${taint.key}`);
      return true;
    });
    workDir.progress(`the node ${name} is up: a pod has run on it`);
  }
}
