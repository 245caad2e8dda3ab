import { generateKeyPairSync } from 'node:crypto';
import { join } from 'node:path';
import { Kube } from '@podtender/kube';
import { run, type ProgramName } from '@podtender/programs';
import { writeKubeconfig, type Endpoint } from './identities.ts';
import { NODE_ADDRESS, SERVICE_RANGE, SERVICE_ADDRESS } from './node/addresses.ts';
import type { Namespaces } from './node/namespaces.ts';
import { Authority, type KeyAndCertificate } from './pki.ts';
import { freePort } from './ports.ts';
import { type Process } from './processes.ts';
import type { WorkDir } from './work-dir.ts';

export const CONTROL_PLANE_PROGRAMS: ProgramName[] = [
  'etcd',
  'kube-apiserver',
  'kube-controller-manager',
  'kubectl',
  'helm',
];

const CONTROLLER_MANAGER_KUBECONFIG = 'kube-controller-manager.kubeconfig';

export interface ControlPlane {
  endpoint: Required<Endpoint>;
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
  kube: Kube;
}

export function flags(values: Record<string, string | number | boolean>): string[] {
  return Object.entries(values).map(([name, value]) => `--${name}=${String(value)}`);
}

/** Returns the flags only on Kubernetes 1.34: gates vary by version, and a program rejects an unknown one. */
export async function featureGates(
  workDir: WorkDir,
  program: ProgramName,
  gates: Record<string, boolean>,
): Promise<string[]> {
  const version = await run([workDir.programs.path(program), '--version']);
  return version.includes('v1.34.')
    ? Object.entries(gates).map(([gate, on]) => `--feature-gates=${gate}=${String(on)}`)
    : [];
}

function certificateUser({ certificate, key }: KeyAndCertificate): Record<string, string> {
  return { 'client-certificate-data': btoa(certificate), 'client-key-data': btoa(key) };
}

async function writeCredentials(workDir: WorkDir, server: string): Promise<Omit<ControlPlane, 'kube'>> {
  const authority = await Authority.create();
  const names = [
    'localhost',
    'kubernetes',
    'kubernetes.default',
    'kubernetes.default.svc',
    'kubernetes.default.svc.cluster.local',
  ];
  const serving = await authority.issue('CN=kube-apiserver', ['127.0.0.1', NODE_ADDRESS, SERVICE_ADDRESS, ...names]);
  const admin = await authority.issue('O=system:masters, CN=sandbox-admin');
  const signing = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });
  const files = {
    'ca.crt': authority.certificate,
    'apiserver.crt': serving.certificate,
    'apiserver.key': serving.key,
    'admin.crt': admin.certificate,
    'admin.key': admin.key,
    'tokens.key': signing.toString(),
  };
  for (const [name, content] of Object.entries(files)) workDir.write(`pki/${name}`, content);
  const endpoint = { server, ca: authority.certificate };
  const controllerManager = await authority.issue('CN=system:kube-controller-manager');
  writeKubeconfig(workDir.data(CONTROLLER_MANAGER_KUBECONFIG), endpoint, certificateUser(controllerManager));
  return { endpoint, kubeconfig: writeKubeconfig(join(workDir.dir, 'kubeconfig'), endpoint, certificateUser(admin)) };
}

function apiServerFlags(workDir: WorkDir, port: number, etcd: string, withNode: boolean): string[] {
  const pki = (name: string): string => workDir.data('pki', name);
  return flags({
    'etcd-servers': etcd,
    'secure-port': port,
    'advertise-address': NODE_ADDRESS,
    // Without a node nothing has that address, so the Service `kubernetes` gets no endpoint.
    ...(withNode ? { 'bind-address': '0.0.0.0' } : { 'bind-address': '127.0.0.1', 'endpoint-reconciler-type': 'none' }),
    'service-cluster-ip-range': SERVICE_RANGE,
    'allow-privileged': true,
    'authorization-mode': 'Node,RBAC',
    'client-ca-file': pki('ca.crt'),
    'tls-cert-file': pki('apiserver.crt'),
    'tls-private-key-file': pki('apiserver.key'),
    'kubelet-client-certificate': pki('admin.crt'),
    'kubelet-client-key': pki('admin.key'),
    'kubelet-preferred-address-types': 'InternalIP',
    'service-account-key-file': pki('tokens.key'),
    'service-account-signing-key-file': pki('tokens.key'),
    'service-account-issuer': 'https://kubernetes.default.svc',
  });
}

/** One line in `data/audit.log` for each request. */
function auditFlags(workDir: WorkDir): string[] {
  const policy = {
    ...{ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules: [{ level: 'Metadata' }] },
    omitStages: ['ResponseStarted', 'ResponseComplete'],
  };
  return flags({
    'audit-policy-file': workDir.write('audit-policy.json', policy),
    'audit-log-path': workDir.data('audit.log'),
    'audit-log-maxsize': 4096,
  });
}

/** etcd, the API server and the controller manager: on loopback, or in the node's network when there is one. */
export async function startControlPlane(
  workDir: WorkDir,
  namespaces: Namespaces | undefined,
  audit = false,
): Promise<ControlPlane> {
  const start = (name: ProgramName, args: string[]): Process => {
    const command = [workDir.programs.path(name), ...args] as const;
    return workDir.processes.start(name, namespaces?.inNetwork(command) ?? command);
  };
  const port = await freePort();
  const [clients, peers] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  workDir.progress('starting etcd, kube-apiserver and kube-controller-manager');
  const etcd = start(
    'etcd',
    flags({
      'data-dir': workDir.data('etcd'),
      'unsafe-no-fsync': true,
      'listen-client-urls': clients,
      'advertise-client-urls': clients,
      'listen-peer-urls': peers,
      'initial-advertise-peer-urls': peers,
      'initial-cluster': `default=${peers}`,
    }),
  );
  const { endpoint, kubeconfig } = await writeCredentials(workDir, `https://127.0.0.1:${port}`);
  const gates = await featureGates(workDir, 'kube-apiserver', { ContainerRestartRules: true });
  const apiServer = start('kube-apiserver', [
    ...apiServerFlags(workDir, port, clients, namespaces !== undefined),
    ...gates,
    ...(audit ? auditFlags(workDir) : []),
  ]);
  const forwarder = await namespaces?.expose(port);
  const kube = new Kube({ name: 'podtender-sandbox', kubeconfig });
  await apiServer.untilReady(
    'the API server to be ready',
    () => kube.send({ path: '/readyz' }),
    forwarder ? [etcd, forwarder] : [etcd],
  );
  const controllers = start(
    'kube-controller-manager',
    flags({
      kubeconfig: workDir.data(CONTROLLER_MANAGER_KUBECONFIG),
      'use-service-account-credentials': true,
      'leader-elect': false,
      'secure-port': 0,
      'service-account-private-key-file': workDir.data('pki', 'tokens.key'),
      'root-ca-file': workDir.data('pki', 'ca.crt'),
      'flex-volume-plugin-dir': workDir.data('volume-plugins'),
      // Ten times the default, at which tests that make hundreds of pods would mostly wait.
      'kube-api-qps': 200,
      'kube-api-burst': 400,
    }),
  );
  await controllers.untilReady('the default ServiceAccount', () =>
    kube.send({ path: '/api/v1/namespaces/default/serviceaccounts/default' }),
  );
  return { endpoint, kubeconfig, kube };
}
