import type { Kube } from '@podtender/kube';
import type { Cluster } from '../cluster.ts';
import type { NatsServer } from '../nats.ts';
import type { NodeSpec } from '../node/addresses.ts';
import type { WorkDir } from '../work-dir.ts';

/** The servers that a sandbox's services run against. */
export interface SandboxServers {
  workDir: WorkDir;
  nats: NatsServer;
  kube: Kube;
  kubeconfig: string;
  /** Undefined when the sandbox uses an existing cluster. */
  cluster: Cluster | undefined;
  ownNamespace: string;
  distDir: string;
}

export interface Launch {
  env?: NodeJS.ProcessEnv;
  /** Variables for the sandbox's `env` file, so that commands work from outside. */
  exports?: Record<string, string>;
  /** For a service that does not answer on the bus. */
  isReady?(node: NodeSpec): Promise<boolean>;
}

/** Sets up what a service depends on. It runs even if the service will not be started (`starting` is false). */
export type Preparation = (servers: SandboxServers, starting: boolean) => Promise<Launch>;
