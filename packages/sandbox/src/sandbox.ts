import { join } from 'node:path';
import { sleep } from '@podtender/async';
import { askEveryReplica, Bus, readCheckpoints } from '@podtender/bus';
import { Kube } from '@podtender/kube';
import { isNodeService, resourcesReadBy } from '@podtender/manifests';
import { startCluster, type NodeChoice } from './cluster.ts';
import { claimFolder, clearFolder, writeEnvironment, writeRecord } from './folder.ts';
import { apply, grantAccess, writeKubeconfig } from './identities.ts';
import { NatsServer } from './nats.ts';
import { FIRST_NODE, type NodeSpec } from './node/addresses.ts';
import { inNode, nodesIn } from './node/namespaces.ts';
import type { NodeCount } from './node/nodes.ts';
import type { Process } from './processes.ts';
import type { Launch, SandboxServers } from './services/launch.ts';
import { PREPARATIONS } from './services/preparations.ts';
import { openWorkDir, type Progress } from './work-dir.ts';

export interface SandboxOptions {
  dir: string;
  /** The folder of the built `podtender.mjs`. */
  distDir: string;
  node: NodeChoice;
  nodes?: NodeCount;
  /** An existing cluster to use, in place of a new one. */
  kubeconfig?: string | undefined;
  /** The services that will be started, which decides what is watched. */
  services: string[];
  /** Resources to watch beyond what those services read. */
  resources: string[];
  progress: Progress;
  signal: AbortSignal;
}

const RESTART_DELAY_MS = 1000;

/** A cluster, NATS and podtender's services, all owned by this process. */
export class Sandbox {
  readonly #services = new Map<string, Process>();
  readonly #launches = new Map<string, Launch>();
  #stopping = false;

  private constructor(
    private readonly options: SandboxOptions,
    readonly servers: SandboxServers,
  ) {}

  /** Starts all but the services. If that fails, or the signal aborts, nothing is left running. */
  static async start(options: SandboxOptions): Promise<Sandbox> {
    const { dir, signal, progress } = options;
    claimFolder(dir);
    const workDir = openWorkDir(dir, progress, signal);
    const abandon = (): void => void workDir.processes.close();
    signal.addEventListener('abort', abandon);
    try {
      const cluster = options.kubeconfig
        ? undefined
        : await startCluster(workDir, options.node, { nodes: options.nodes });
      const kubeconfig = cluster?.kubeconfig ?? options.kubeconfig ?? '';
      const kube = cluster?.kube ?? new Kube({ name: 'podtender-sandbox', kubeconfig });
      progress('starting nats-server');
      const sandbox = new Sandbox(options, {
        workDir,
        nats: await NatsServer.start(workDir),
        kube,
        kubeconfig,
        cluster,
        // In a user's own cluster, keep our Leases apart from those of an installed podtender, which has another bus.
        ownNamespace: cluster ? 'podtender' : 'podtender-local',
        distDir: options.distDir,
      });
      await apply(kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: sandbox.ownNamespace } });
      for (const [name, prepare] of PREPARATIONS) {
        sandbox.#launches.set(name, await prepare(sandbox.servers, sandbox.services.includes(name)));
      }
      writeEnvironment(workDir, options.distDir, sandbox.environment);
      return sandbox;
    } catch (error) {
      await workDir.processes.close();
      clearFolder(dir);
      throw error;
    } finally {
      signal.removeEventListener('abort', abandon);
    }
  }

  get ownNamespace(): string {
    return this.servers.ownNamespace;
  }

  /** Those of the services asked for that can run here. */
  get services(): string[] {
    return this.options.services.filter((name) => this.servers.cluster?.hasNode === true || !isNodeService(name));
  }

  get environment(): Record<string, string> {
    const { kubeconfig, nats, cluster } = this.servers;
    const own: Record<string, string> = {
      KUBECONFIG: kubeconfig,
      NATS_URL: nats.url('admin'),
      PODTENDER_OWN_NAMESPACE: this.ownNamespace,
      ...(cluster && { PODTENDER_IN_SANDBOX: 'true', PODTENDER_SANDBOX_DIR: this.servers.workDir.dir }),
    };
    return [...this.#launches.values()].reduce((all, { exports }) => ({ ...all, ...exports }), own);
  }

  /** Starts services, each under its own ServiceAccount and NATS user, and waits until they are ready. */
  async startServices(wanted: string[]): Promise<void> {
    const names = wanted.filter((name) => this.services.includes(name));
    if (names.length === 0) return;
    this.options.progress(`starting ${names.join(', ')}`);
    await Promise.all(
      names.map(async (name) => {
        const env = await this.#serviceEnvironment(name);
        for (const node of this.#nodesOf(name)) this.#keepRunning(name, node, env);
      }),
    );
    // Without a watcher there are no streams, and the others wait for them.
    if (!this.#services.has('watcher')) return;
    const bus = await Bus.connect({ url: this.servers.nats.url('reader'), name: 'sandbox' });
    try {
      await Promise.all(names.flatMap((name) => this.#nodesOf(name).map((node) => this.#untilReady(bus, name, node))));
    } finally {
      await bus.close();
    }
  }

  /** Records in the folder that the sandbox is ready, for `sandbox up` and other readers. */
  markReady(): void {
    writeRecord(this.options.dir, { ready: true, hasNode: this.servers.cluster?.hasNode ?? false });
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    // Stop services gracefully, so that they release Leases and claims, only if the cluster outlives the sandbox.
    if (!this.servers.cluster) await Promise.all([...this.#services.values()].map((service) => service.stop()));
    this.servers.kube.close();
    await this.servers.workDir.processes.close();
    clearFolder(this.options.dir);
  }

  get #watched(): string[] {
    return [...new Set(['pods', ...resourcesReadBy(this.services), ...this.options.resources])];
  }

  /** The nodes to run a service on: all of them for a node service, and otherwise only the first. */
  #nodesOf(service: string): NodeSpec[] {
    return isNodeService(service) ? nodesIn(this.options.dir) : [FIRST_NODE];
  }

  async #serviceEnvironment(service: string): Promise<NodeJS.ProcessEnv> {
    const { cluster, workDir, nats } = this.servers;
    let { kubeconfig } = this.servers;
    if (cluster) {
      const token = await grantAccess(cluster.kube, {
        service,
        ownNamespace: this.ownNamespace,
        watched: this.#watched,
      });
      kubeconfig = writeKubeconfig(workDir.data(`${service}.kubeconfig`), cluster.endpoint, { token });
    }
    return {
      ...process.env,
      PODTENDER_KUBECONFIG: kubeconfig,
      PODTENDER_NATS_URL: nats.url(service),
      PODTENDER_OWN_NAMESPACE: this.ownNamespace,
      PODTENDER_SERVICES: this.services.join(),
      PODTENDER_RESOURCES: this.#watched.join(),
      PODTENDER_HTTP_PORT: '0',
      ...this.#launches.get(service)?.env,
    };
  }

  /** Starts it again when it dies, as a kubelet would. */
  #keepRunning(name: string, node: NodeSpec, env: NodeJS.ProcessEnv): void {
    const command = [process.execPath, join(this.options.distDir, 'podtender.mjs'), 'run', name] as const;
    const placed = isNodeService(name) ? inNode(this.options.dir, command, node) : command;
    const service = this.servers.workDir.processes.start(name + node.suffix, placed, { env });
    this.#services.set(service.name, service);
    void service.exited.then(async () => {
      if (!this.#stopping) await sleep(RESTART_DELAY_MS);
      if (!this.#stopping) this.#keepRunning(name, node, env);
    });
  }

  async #untilReady(bus: Bus, name: string, node: NodeSpec): Promise<void> {
    const { signal } = this.options;
    await this.#services.get(name + node.suffix)?.untilReady(`${name} to be ready`, async () => {
      if (signal.aborted) return true;
      const own = await this.#launches.get(name)?.isReady?.(node);
      if (own !== undefined) return own;
      const [replica] = await askEveryReplica(bus, name, 100);
      if (!replica?.ready) throw new Error(replica?.waitingFor.join('; ') ?? 'it does not answer');
      const feeds = await readCheckpoints(bus, signal);
      const settled = feeds.filter(({ checkpoint }) => checkpoint.synced || checkpoint.phase === 'absent');
      return this.#watched.every((resource) => settled.some(({ checkpoint }) => checkpoint.resource === resource));
    });
    signal.throwIfAborted();
  }
}
