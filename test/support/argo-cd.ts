// Argo CD's real application controller and repository server, on loopback, for one Application in the test's namespace.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Programs } from '@podtender/programs';
import { apply, freePort } from '@podtender/sandbox';
import { cluster } from './fixtures.ts';
import { kubectl, succeeds } from './helm.ts';
import { eventually, execute } from './test-env.ts';

const GROUP = 'argoproj.io';
const IN_CLUSTER = 'https://kubernetes.default.svc';
const PART_OF = { 'app.kubernetes.io/part-of': 'argocd' };

async function installCrd(kube, kind) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1alpha1', served: true, storage: true, schema }];
  await apply(kube, {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: { group: GROUP, scope: 'Namespaced', names: { kind, plural }, versions },
  });
}

export class ArgoCd {
  constructor(testEnv) {
    this.testEnv = testEnv;
    this.namespace = `${testEnv.namespace}-argocd`;
    this.home = join(testEnv.workDir.dir, 'argocd');
    this.repository = join(this.home, 'repository');
    this.path = (plural) => `/apis/${GROUP}/v1alpha1/namespaces/${this.namespace}/${plural}`;
  }

  git(...args) {
    const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
    return succeeds(execute('git', ['-C', this.repository, ...identity, ...args], { env: { HOME: this.home } }));
  }

  async #configure() {
    const { testEnv, namespace } = this;
    const create = (plural, name, more, labels = PART_OF) =>
      testEnv.api('POST', `/api/v1/namespaces/${namespace}/${plural}`, { metadata: { name, labels }, ...more });
    await Promise.all([
      testEnv.addNamespace(namespace),
      ...['Application', 'AppProject'].map((kind) => installCrd(testEnv.kube, kind)),
    ]);
    await create('configmaps', 'argocd-cm');
    await create('secrets', 'argocd-secret', { stringData: { 'server.secretkey': 'test' } });
    // So that it watches this test's namespace, and not those of the others.
    const stringData = { name: 'in-cluster', server: IN_CLUSTER, namespaces: testEnv.namespace, config: '{}' };
    await create('secrets', 'cluster', { stringData }, { 'argocd.argoproj.io/secret-type': 'cluster' });
    await succeeds(
      kubectl('patch', 'configmap', 'argocd-cm', '-n', namespace, '--patch-file', 'deploy/argocd-cm.yaml'),
    );
    const spec = { sourceRepos: ['*'], destinations: [{ server: '*', namespace: '*' }] };
    const project = { apiVersion: `${GROUP}/v1alpha1`, kind: 'AppProject', metadata: { name: 'default' }, spec };
    await eventually('the project', () => testEnv.api('POST', this.path('appprojects'), project));
  }

  async start() {
    const programs = new Programs();
    mkdirSync(this.repository, { recursive: true });
    await Promise.all([
      programs.ensure(['argocd', 'redis-server']),
      this.#configure(),
      this.git('init', '--initial-branch=main'),
    ]);
    const [redis, server, serverMetrics, metrics] = [
      await freePort(),
      await freePort(),
      await freePort(),
      await freePort(),
    ].map(String);
    const kubeconfig = join(this.home, 'kubeconfig');
    writeFileSync(kubeconfig, readFileSync(cluster.kubeconfig));
    await succeeds(
      kubectl('--kubeconfig', kubeconfig, 'config', 'set-context', '--current', '--namespace', this.namespace),
    );
    const env = {
      PATH: `${dirname(programs.path('kubectl'))}:${process.env.PATH}`,
      HOME: this.home,
      TMPDIR: this.home,
      KUBECONFIG: kubeconfig,
      ARGOCD_FAKE_IN_CLUSTER: 'true',
      ARGOCD_GPG_ENABLED: 'false',
    };
    const { processes } = this.testEnv.workDir;
    const run = (name, ...args) =>
      processes.start(name, [programs.path('argocd'), '--redis', `127.0.0.1:${redis}`, ...args], {
        env: { ...env, ARGOCD_BINARY_NAME: name },
      });
    processes.start('redis', [programs.path('redis-server'), '--bind', '127.0.0.1', '--port', redis, '--save', '']);
    run(
      'argocd-repo-server',
      '--address=127.0.0.1',
      `--port=${server}`,
      '--metrics-address=127.0.0.1',
      `--metrics-port=${serverMetrics}`,
    );
    run(
      'argocd-application-controller',
      `--repo-server=127.0.0.1:${server}`,
      `--metrics-port=${metrics}`,
      `--namespace=${this.namespace}`,
    );
    return this;
  }

  /** Commits these manifests in place of the last. */
  async push(manifests) {
    writeFileSync(join(this.repository, 'shop.yaml'), manifests);
    await this.git('add', '.');
    await this.git('commit', '--message=Deploy');
    await this.refresh();
  }

  /** Makes the Application, or has it look at the repository now and not in three minutes. */
  refresh() {
    const source = { repoURL: `file://${this.repository}`, path: '.', targetRevision: 'main' };
    const destination = { server: IN_CLUSTER, namespace: this.testEnv.namespace };
    const syncPolicy = { automated: { prune: true, selfHeal: true } };
    return apply(this.testEnv.kube, {
      apiVersion: `${GROUP}/v1alpha1`,
      kind: 'Application',
      metadata: { namespace: this.namespace, name: 'shop', annotations: { 'argocd.argoproj.io/refresh': 'hard' } },
      spec: { project: 'default', source, destination, syncPolicy },
    });
  }

  /** Waits until the last commit is synced with this health and no resource is OutOfSync, and gives the status. */
  async settles(health) {
    const commit = (await this.git('rev-parse', 'HEAD')).trim();
    const probe = async () => {
      const { status } = await this.testEnv.api('GET', `${this.path('applications')}/shop`);
      const { sync, operationState, resources, conditions } = status;
      const states = new Set([sync.status, ...resources.map((each) => each.status)]);
      const found = [sync.revision, operationState?.phase, status.health.status, ...states];
      if (found.join() === [commit, 'Succeeded', health, 'Synced'].join()) return status;
      throw new Error(JSON.stringify([found, operationState?.message, conditions]));
    };
    return eventually(`the Application to be Synced and ${health}`, probe, 240_000);
  }
}
