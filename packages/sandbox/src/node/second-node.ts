import { run, type Command } from '@podtender/programs';
import { SECOND_NODE } from './addresses.ts';
import { explained } from './failures.ts';
import { Link } from './link.ts';
import { inNode, Namespaces } from './namespaces.ts';
import { Node, type NodeContext } from './node.ts';

/** The node that tests may kill or cut off. The first must stay up, since the control plane runs in its network. */
export class SecondNode {
  readonly name: string = SECOND_NODE.name;
  #running: { namespaces: Namespaces; link: Link } | undefined;

  constructor(
    private readonly context: NodeContext,
    private readonly first: Namespaces,
  ) {}

  /** Silently drops every packet to and from the node. Its pods keep running. */
  async cutOff(): Promise<void> {
    await this.#parts().link.cut();
  }

  /** Undoes `cutOff`. Kubernetes takes a few seconds to notice. */
  async reconnect(): Promise<void> {
    await this.#parts().link.restore();
  }

  /** Simulates a power cut: processes and mounts vanish silently. The kubelet's and containerd's folders stay. */
  async kill(): Promise<void> {
    const { namespaces, link } = this.#parts();
    this.#running = undefined;
    await link.remove();
    await namespaces.stop();
  }

  /** Boots it again after a kill, and returns once a pod has run on it. */
  async restart(): Promise<void> {
    if (this.#running) throw new Error(`${this.name} is running; kill it first`);
    await explained(this.context.workDir, SECOND_NODE, async () => (await this.boot()).join());
  }

  /** Runs a command in its namespaces, also while it is cut off, and gives the output. */
  exec(command: Command): Promise<string> {
    return run(inNode(this.context.workDir.dir, command, SECOND_NODE), { env: this.context.env });
  }

  /** Creates the node's namespaces and starts containerd, so that images can be loaded before the kubelet starts. */
  async boot(): Promise<Node> {
    const namespaces = await Namespaces.create(this.context.workDir, SECOND_NODE);
    const link = new Link(this.first, namespaces, this.context.env);
    await link.create();
    this.#running = { namespaces, link };
    return Node.boot(this.context, SECOND_NODE, namespaces);
  }

  #parts(): { namespaces: Namespaces; link: Link } {
    if (this.#running) return this.#running;
    throw new Error(`${this.name} has been killed; restart it first`);
  }
}
