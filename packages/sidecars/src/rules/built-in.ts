import type { RuleEntry } from './schema.ts';

/** Lower stops first. A mount may flush through a proxy, and everything talks through the mesh. */
export const ORDER = { mount: 10, usual: 50, runtime: 60, proxy: 70, mesh: 90 } as const;

/** The rule for a container that a pod's annotation lists as a sidecar, and that no other rule matches. */
export const NAMED = 'named';

const FLUID = 'fluid.io/managed-by=fluid,done.sidecar.fluid.io/inject=true,unprivileged.sidecar.fluid.io/inject!=true';
const FLUID_FUSE = ['fluid-fuse', 'fluid-fuse-<n>'];

export const BUILT_IN_RULES: RuleEntry[] = [
  {
    name: 'fluid',
    match: [
      ...['!serverless.fluid.io/platform', 'serverless.fluid.io/platform=default'].map((annotations) => ({
        containers: FLUID_FUSE,
        labels: `${FLUID},serverless.fluid.io/inject=true`,
        annotations,
      })),
      { containers: FLUID_FUSE, labels: `${FLUID},fuse.sidecar.fluid.io/inject=true` },
    ],
    order: ORDER.mount,
    stop: [{ preStop: true }, { unmount: 'fluid' }],
  },
  {
    name: 'juicefs',
    match: [
      {
        containers: ['jfs-mount', 'jfs-mount-*'],
        labels: 'done.sidecar.juicefs.com/inject=true,disable.sidecar.juicefs.com/inject!=true',
      },
    ],
    order: ORDER.mount,
    stop: [{ preStop: true }],
  },
  {
    name: 'fluid-prefetcher',
    match: [{ containers: ['fluid-file-prefetcher'] }],
    stop: [{ preStop: true }],
    hint: "Fluid's prefetcher ends in a sleep that no signal reaches. With the annotation file-prefetcher.fluid.io/image, name an image that exits once it has prefetched",
  },
  {
    name: 'rclone',
    // Without the word `mount`, rclone is probably the pod's workload and not a sidecar.
    match: [
      { images: ['*/rclone'], words: ['mount'] },
      { containers: ['rclone', 'rclone-*'], words: ['mount'] },
    ],
    order: ORDER.mount,
    stop: [{ unmount: 'rclone' }],
  },
  {
    name: 'gcsfuse',
    match: [{ containers: ['gke-gcsfuse-sidecar'] }],
    stoppedBy: 'its CSI driver, once all other containers have ended',
  },
  {
    name: 'dapr',
    match: [{ containers: ['daprd'] }],
    order: ORDER.runtime,
    stop: [{ http: { port: 3500, portFrom: { name: 'dapr-http' }, path: '/v1.0/shutdown' } }],
    hint: 'With dapr.io/api-token-secret, Dapr wants a token that podtender cannot read; have the application call /v1.0/shutdown',
  },
  {
    name: 'cloud-sql-proxy',
    match: [{ images: ['*/cloud-sql-proxy'] }, { containers: ['cloud-sql-proxy', 'cloudsql-proxy'] }],
    order: ORDER.proxy,
    stop: [
      { http: { port: 9091, portFrom: { flag: '--admin-port', env: 'CSQL_PROXY_ADMIN_PORT' }, path: '/quitquitquit' } },
    ],
    hint: 'The Cloud SQL proxy must be version 2, started with --quitquitquit',
  },
  {
    name: 'vault-agent',
    match: [{ containers: ['vault-agent'] }],
    order: ORDER.proxy,
    stop: [{ http: { port: 8200, path: '/agent/v1/quit' } }],
    hint: 'The Vault agent needs the pod annotation vault.hashicorp.com/agent-enable-quit: "true", and its listener on port 8200',
  },
  {
    name: 'istio',
    match: [{ containers: ['istio-proxy'] }],
    order: ORDER.mesh,
    stop: [
      { http: { port: 15_020, path: '/quitquitquit' } },
      // A forwarded port does not reach into a sandboxed runtime, and an exec does.
      { exec: ['pilot-agent', 'request', 'POST', 'quitquitquit'], after: '10s' },
    ],
  },
  {
    name: 'linkerd',
    match: [{ containers: ['linkerd-proxy'] }],
    order: ORDER.mesh,
    stop: [{ http: { port: 4191, portFrom: { name: 'linkerd-admin' }, path: '/shutdown' } }],
    hint: "Linkerd needs the pod annotation config.linkerd.io/proxy-admin-shutdown: enabled, or its chart's proxy.enableShutdownEndpoint",
  },
  {
    name: NAMED,
    stop: [{ preStop: true }],
    hint: "Give it a preStop command that ends it, or a rule in podtender's sidecarUnmounter.rules, which may send a signal",
  },
];

export const BUILT_IN_NAMES: string[] = BUILT_IN_RULES.map(({ name }) => name);
