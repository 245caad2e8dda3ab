// A default StorageClass, a rival's webhook or another CRD would disturb every other test, so these have a control plane of their own.
import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { Programs } from '@podtender/programs';
import { apply, openWorkDir, startCluster, writeKubeconfig } from '@podtender/sandbox';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { answer, ApiProxy } from '../../support/api-proxy.ts';
import { cluster as shared } from '../../support/fixtures.ts';
import { scratchFile, succeeds } from '../../support/helm.ts';
import { startRegistry, withNothing } from '../../support/registry.ts';
import { eventually, execute, podtender } from '../../support/test-env.ts';

const workDir = openWorkDir(join(shared.dir, 'tests', 'check'));
let cluster, registry, base;

beforeAll(async () => {
  [cluster, registry] = await Promise.all([startCluster(workDir, 'none'), startRegistry(workDir)]);
  base = await registry.push('node:24', withNothing);
});
afterAll(async () => {
  cluster.kube.close();
  await workDir.processes.close();
});

const env = () => ({ ...registry.env, KUBECONFIG: cluster.kubeconfig, KUBECACHEDIR: workDir.data('cache') });
const tool =
  (name) =>
  (...args) =>
    succeeds(execute(new Programs().path(name), args, { env: env() }));
const [kubectl, helm] = [tool('kubectl'), tool('helm')];
const install = (...args) => podtender(['install', `--registry=${registry.host}`, `--base=${base}`, ...args], env());
const NO_VOLUME = '--set=nats.persistence.enabled=false';

/** The checks that fail, each with its message and its remedy. */
async function failures(...args) {
  const { code, stdout, stderr } = await podtender(['check', '-o', 'json', ...args], env());
  const { passed, items } = JSON.parse(stdout || stderr);
  expect(code).toBe(passed ? 0 : 1);
  return Object.fromEntries(
    items
      .filter(({ status }) => status === 'failed')
      .map(({ name, message, remedy }) => [name, `${message}. ${remedy}`]),
  );
}

test('with no default StorageClass, check --pre offers a class or no volume, and install pushes nothing', async () => {
  const storageClass = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', provisioner: 'example.com/disks' };
  await apply(cluster.kube, { ...storageClass, metadata: { name: 'gp2' } });
  expect(await failures('--pre')).toEqual({
    storage: expect.stringMatching(
      /no default StorageClass.*--set nats.persistence.storageClassName=gp2.*nats.persistence.enabled=false/,
    ),
  });
  expect(await failures('--pre', '--set=nats.persistence.storageClassName=gp2')).toEqual({});
  expect(await install()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('nothing was pushed or installed'),
  });
  expect([await registry.crane('catalog', registry.host), await failures()]).toEqual([
    'node',
    { installed: expect.stringContaining('podtender install') },
  ]);
});

test('migrations-operator, its CRD and Pod Security are each named, with a remedy that works', async () => {
  const webhooks = [
    {
      name: 'mpod.migrations.coderanger.net',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { url: 'https://127.0.0.1:1/' },
    },
  ];
  await apply(cluster.kube, {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'operator' },
    webhooks,
  });
  const crd = parse(readFileSync('deploy/chart/migrator-crd.yaml', 'utf8'));
  delete crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.post;
  await kubectl('create', '-f', scratchFile(crd));
  await apply(cluster.kube, {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'strict', labels: { 'pod-security.kubernetes.io/enforce': 'baseline' } },
  });
  const args = ['--pre', '-n', 'strict', NO_VOLUME, '--set=injector.hostNetwork=true'];
  await eventually('its account', () => kubectl('get', 'serviceaccount/default', '-n', 'strict'));
  const found = await failures(...args);
  expect(found).toEqual({
    rivals: expect.stringMatching(
      /migrations-operator is installed \(the MutatingWebhookConfiguration operator\).*Moving from/,
    ),
    crd: expect.stringMatching(/is old, and drops spec.post.*podtender migrations crd \| kubectl apply/),
    'pod-security': expect.stringMatching(/podtender-injector is refused: violates PodSecurity "baseline/),
  });

  await kubectl(.../kubectl (label .*)/.exec(found['pod-security'])[1].split(' '));
  await kubectl(
    'apply',
    '--server-side',
    '--force-conflicts',
    '-f',
    scratchFile(await succeeds(podtender(['migrations', 'crd']))),
  );
  await kubectl('delete', 'mutatingwebhookconfiguration/operator');
  expect(await failures(...args)).toEqual({});
});

test('Kubernetes 1.28 fails the check of the version, and no other', async ({ onTestFinished }) => {
  const proxy = await new ApiProxy(cluster.endpoint).listen(0);
  onTestFinished(() => proxy.close());
  proxy.fault(({ path }) => path === '/version', answer(200, { gitVersion: 'v1.28.9-gke.1' }), Infinity);
  // Helm sends no token to a server without TLS, and the proxy relays only plain JSON.
  const token = (await eventually('a token', () => kubectl('create', 'token', 'default'))).trim();
  proxy.server.prependListener('request', ({ headers }) => {
    Object.assign(headers, {
      authorization: `Bearer ${token}`,
      accept: 'application/json',
      'accept-encoding': 'identity',
    });
  });
  await kubectl(
    'create',
    'clusterrolebinding',
    'old',
    '--clusterrole=cluster-admin',
    '--serviceaccount=default:default',
  );
  const kubeconfig = writeKubeconfig(workDir.data('old'), { server: `https://127.0.0.1:${proxy.port}` }, { token });
  await eventually('the role', () => kubectl('get', 'nodes', '--as=system:serviceaccount:default:default'));
  expect(await failures('--pre', NO_VOLUME, `--kubeconfig=${kubeconfig}`)).toEqual({
    version: 'Kubernetes v1.28.9-gke.1 is too old. Upgrade it to 1.29 or later.',
  });
});

test("the Helm on PATH is the one that runs, and renders for the cluster's version and APIs", async () => {
  const log = workDir.data('helm.log');
  const script = `#!/bin/sh\necho "$@" >>'${log}'\nexec '${new Programs().path('helm')}' "$@"\n`;
  const own = workDir.write('bin/helm', script);
  chmodSync(own, 0o755);
  await succeeds(
    podtender(['check', '--pre', NO_VOLUME], { ...env(), PATH: dirname(own) + delimiter + process.env.PATH }),
  );
  const { gitVersion } = JSON.parse(await cluster.kube.send({ path: '/version' }));
  expect(/^template .*/m.exec(readFileSync(log, 'utf8'))[0].split(' ')).toEqual(
    expect.arrayContaining([`--kube-version=${gitVersion}`, '--api-versions=migrations.coderanger.net/v1beta1']),
  );
});

test('pods are tried with their labels and annotations, and with no volume that they will not have', async () => {
  const policy = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: 'team' } };
  const validations = [
    ["has(object.metadata.labels) && 'team' in object.metadata.labels", 'it needs a team'],
    ["has(object.metadata.annotations) && 'owner' in object.metadata.annotations", 'it needs an owner'],
    ["!object.spec.volumes.exists(each, each.name == 'data' && has(each.emptyDir))", 'data needs a claim'],
  ].map(([expression, message]) => ({ expression, message }));
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'labelled' } },
    resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
  };
  const items = [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'labelled' } },
    { ...policy, kind: 'ValidatingAdmissionPolicy', spec: { matchConstraints, validations } },
    { ...policy, kind: 'ValidatingAdmissionPolicyBinding', spec: { policyName: 'team', validationActions: ['Deny'] } },
  ];
  await kubectl('create', '-f', scratchFile({ apiVersion: 'v1', kind: 'List', items }));
  const args = ['--pre', '-n', 'labelled', '--set=mode=compact,nats.persistence.storageClassName=gp2'];
  expect(await eventually('the policy', async () => (await failures(...args))['pod-security'])).toMatch(
    /it needs a team. Change the chart's values/,
  );
  const marks = { podLabels: { team: 'ops' }, podAnnotations: { owner: 'ada' } };
  expect(await failures(...args, '-f', scratchFile({ compact: marks, nats: marks }))).toEqual({});
});

test('a user without permissions is told which are missing, and nothing is installed', async () => {
  const config = parse(readFileSync(cluster.kubeconfig, 'utf8'));
  config.users[0].user.as = 'ada';
  const asAda = `--kubeconfig=${scratchFile(config)}`;
  expect(await failures(asAda)).toEqual({ rights: expect.stringContaining('cli.subjects') });
  await kubectl('create', 'rolebinding', 'ada', '-n', 'strict', '--clusterrole=admin', '--user=ada');
  expect(await failures('--pre', '-n', 'strict', NO_VOLUME, asAda)).toEqual({
    rights: expect.stringMatching(/you lack permission to create .*clusterroles.*--export/),
  });
  expect([(await install('-n', 'strict', NO_VOLUME, asAda)).code, await helm('list', '-A', '-q')]).toEqual([1, '']);
});

test('a release that does not come up is taken back with the cause, unless it is to be left for a look', async () => {
  const failed = await install('-n', 'strict', '--set=nats.persistence.storageClassName=gp2', '--timeout=2s');
  expect(failed).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/statefulset\/podtender-nats in strict[^]*is not bound/),
    stderr: expect.stringMatching(/did not come up within 2s. Nothing is left installed\n$/),
  });
  expect([
    await helm('list', '-A', '-q'),
    await kubectl('get', 'mutatingwebhookconfigurations,clusterroles', '-l', 'app.kubernetes.io/name=podtender'),
  ]).toEqual(['', '']);

  await eventually('its claim to go', async () => (await kubectl('get', 'pvc', '-A')) === '');

  await install('-n', 'ops', NO_VOLUME, '--set=mode=compact', '--timeout=1s', '--no-rollback');
  expect(await failures()).toMatchObject({
    webhook: expect.stringMatching(/the API server cannot reach it/),
    nats: expect.stringContaining('has not looked at it'),
    watcher: expect.stringContaining('podtender explain -n ops deployment/podtender-compact'),
  });

  // With no flags for them, it finds the release, and keeps its values.
  const upgrade = await podtender(['install', '--set=compact.replicas=2', '--timeout=1s'], env());
  expect(upgrade.stderr).toMatch(
    /upgrading the release podtender in ops[^]*deployment\/podtender-compact[^]*The release is back as it was\n$/,
  );
  expect(await kubectl('get', 'deployments', '-n', 'ops', '-o', 'jsonpath={.items[*].spec.replicas}')).toBe('1');
});
