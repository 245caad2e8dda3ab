import { readFileSync } from 'node:fs';
import { CLUSTER_SERVICES, SERVICE_NAMES, SERVICES } from '@podtender/manifests';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { test } from '../support/fixtures.ts';
import { kubectl, render, scratchFile, succeeds, template } from '../support/helm.ts';
import { eventually, podtender } from '../support/test-env.ts';
import { valuesKeyOf } from '../support/values-key.ts';

const on = { enabled: true };
const forEveryService = (values) => Object.fromEntries(SERVICE_NAMES.map((name) => [valuesKeyOf(name), values]));
const secretsWithData = (all) => all('Secret').filter(({ data, stringData }) => data ?? stringData);
const resourcesOf = (role) => role.rules.flatMap(({ resources }) => resources);

test('the API server accepts every object, with every option on', async ({ testEnv }) => {
  const scheduling = {
    nodeSelector: { pool: 'system' },
    tolerations: [{ operator: 'Exists' }],
    priorityClassName: 'system-cluster-critical',
    podDisruptionBudget: on,
  };
  const values = {
    ...Object.fromEntries(CLUSTER_SERVICES.map((name) => [valuesKeyOf(name), scheduling])),
    injector: { ...scheduling, hostNetwork: true, port: 10_260, metricsPort: 10_261, excludeNamespaces: ['infra'] },
    crds: { enabled: false },
    sidecarUnmounter: { ...scheduling, autoscaling: on, settings: { dryRun: true, maxStops: 10_000 } },
    nats: { ...scheduling, replicas: 3, users: [{ name: 'billing' }] },
    namespaces: [testEnv.namespace],
    cli: { subjects: [{ kind: 'Group', name: 'oncall' }] },
    networkPolicy: { ...on, natsClients: [{ namespaceSelector: {} }], metricsClients: [{ namespaceSelector: {} }] },
    monitoring: { dashboard: on },
  };
  const manifests = scratchFile(await succeeds(template(values, testEnv.namespace)));
  const created = await succeeds(kubectl('create', '--dry-run=server', '--validate=strict', '-f', manifests));
  for (const kind of ['poddisruptionbudget', 'horizontalpodautoscaler', 'networkpolicy', 'statefulset'])
    expect(created).toContain(kind);
});

test("Kubernetes' view may read Migrators, its edit and admin may write them, and none their status", async ({
  testEnv,
}) => {
  const roles = scratchFile(
    await succeeds(template({}, testEnv.namespace, '--show-only', 'templates/user-roles.yaml')),
  );
  testEnv.afterwards(() => kubectl('delete', '-f', roles));
  await succeeds(kubectl('create', '-f', roles));
  const { namespace } = testEnv;
  const [rbac, users] = ['rbac.authorization.k8s.io', ['view', 'edit', 'admin']];
  for (const name of users)
    await testEnv.api('POST', `/apis/${rbac}/v1/namespaces/${namespace}/rolebindings`, {
      metadata: { name },
      roleRef: { apiGroup: rbac, kind: 'ClusterRole', name },
      subjects: [{ kind: 'User', name }],
    });
  const whoMay = async (verb, more) => {
    const resourceAttributes = { verb, namespace, group: 'migrations.coderanger.net', resource: 'migrators', ...more };
    const review = (user) =>
      testEnv.api('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec: { user, resourceAttributes } });
    const answers = await Promise.all(users.map(review));
    return users.filter((_, index) => answers[index].status.allowed).join();
  };
  await eventually(
    'the roles to be aggregated',
    async () => (await whoMay('watch')) === 'view,edit,admin' && (await whoMay('create')) === 'edit,admin',
  );
  const asked = [
    ['list'],
    ['patch'],
    ['delete'],
    ['patch', { subresource: 'status' }],
    ['update', { subresource: 'status' }],
    ['get', { namespace: 'default' }],
  ];
  expect(await Promise.all(asked.map((each) => whoMay(...each)))).toEqual([
    'view,edit,admin',
    'edit,admin',
    'edit,admin',
    '',
    '',
    '',
  ]);
  // A Migrator must not let its author have the runner do what they could not do themselves.
  const beyondEdit = [];
  for (const { apiGroups, resources, verbs } of SERVICES.find(({ name }) => name === 'migration-runner')
    .workloadRules) {
    const [resource, subresource] = resources[0].split('/');
    for (const verb of verbs.filter((each) => !['get', 'list'].includes(each)))
      if (!(await whoMay(verb, { group: apiGroups[0], resource, subresource })).includes('edit'))
        beyondEdit.push(resources[0]);
  }
  expect(new Set(beyondEdit)).toEqual(new Set(['migrators/status', 'controllerrevisions']));
  expect((await render({ userRoles: { enabled: false } })).one('ClusterRole', 'migrators-edit')).toBeUndefined();
});

test('what depends on add-ons or policy is off by default, and every port has an appProtocol', async () => {
  const { objects, all } = await render();
  expect(all('PodDisruptionBudget').map(({ metadata }) => metadata.name)).toEqual(['podtender-injector']);
  expect(objects.map(({ kind }) => kind).join()).not.toMatch(
    /Certificate|NetworkPolicy|Autoscaler|ServiceMonitor|PrometheusRule/,
  );
  expect(new Set(all('Service').flatMap(({ spec }) => spec.ports.map(({ appProtocol }) => appProtocol)))).toEqual(
    new Set(['http', 'https', 'tcp']),
  );
});

test('a service that is off renders nothing, and nothing is watched for it', async () => {
  const off = forEveryService({ enabled: false });
  const values = {
    ...off,
    watcher: { extraResources: [{ resource: 'Deployments.apps' }] },
    networkPolicy: on,
    monitoring: { alertRules: on },
  };
  const { objects, one, envOf } = await render(values);
  const others = SERVICE_NAMES.filter((name) => name !== 'watcher');
  // The bus denies a durable's name to others whether or not its service runs.
  const mentions = JSON.stringify(objects).replace(/\$JS[^"]*/g, '');
  expect(others.filter((name) => mentions.includes(name))).toEqual([]);
  expect(one('ClusterRole', 'watcher').rules).toEqual([
    { apiGroups: ['apps'], resources: ['deployments'], verbs: ['list', 'watch'] },
  ]);
  expect(envOf('watcher')).toMatchObject({ PODTENDER_RESOURCES: 'deployments.apps', PODTENDER_SERVICES: 'watcher' });
});

test('with namespaces, only cluster-scoped resources are granted cluster-wide', async () => {
  const extraResources = [
    { resource: 'nodes' },
    { resource: 'jobs.batch' },
    { resource: 'zones.example.com', clusterScoped: true },
  ];
  const { all, envOf } = await render({
    ...forEveryService({ enabled: false }),
    sidecarUnmounter: on,
    namespaces: ['a', 'b'],
    watcher: { extraResources },
  });
  expect(all('ClusterRole').map(resourcesOf)).toEqual([['nodes', 'zones']]);
  for (const namespace of ['a', 'b']) {
    const roles = all('Role').filter(({ metadata }) => metadata.namespace === namespace);
    expect(roles.map(resourcesOf)).toEqual([
      ['jobs', 'pods'],
      resourcesOf({ rules: SERVICES.find(({ name }) => name === 'sidecar-unmounter').workloadRules }),
    ]);
  }
  expect(envOf('watcher').PODTENDER_NAMESPACES).toBe('a,b');
});

test('registry, digest, pull secrets, labels, annotations and env reach every pod', async () => {
  const digest = `sha256:${'a'.repeat(64)}`;
  const image = { registry: 'mirror.example', digest };
  const own = {
    podLabels: { team: 'x', 'app.kubernetes.io/name': 'hijacked' },
    podAnnotations: { note: 'y' },
    extraEnv: [{ name: 'EXTRA', value: 'z' }],
  };
  const { pods } = await render({
    ...forEveryService(own),
    image,
    nats: { ...own, image },
    imagePullSecrets: [{ name: 'pull' }],
  });
  expect(pods).toHaveLength(7);
  for (const { metadata, spec } of pods) {
    expect(metadata).toMatchObject({
      labels: { team: 'x', 'app.kubernetes.io/name': 'podtender' },
      annotations: { note: 'y' },
    });
    expect(spec.imagePullSecrets).toEqual([{ name: 'pull' }]);
    expect(spec.containers[0].image).toMatch(new RegExp(`^mirror.example/[a-z/]+@${digest}$`));
    expect([spec.containers[0].env.at(-1), spec.containers[0].securityContext.readOnlyRootFilesystem]).toEqual([
      own.extraEnv[0],
      true,
    ]);
  }
});

test("the watcher keeps the annotations that recovery's rules name", async () => {
  const rules = [{ name: 'run', annotation: 'example.com/run', queueLabel: 'team' }];
  const { one, envOf } = await render({ recovery: { rules } });
  expect(parse(one('ConfigMap', 'watcher').data.resourcesFile)).toEqual([
    { resource: 'pods', annotations: ['example.com/run'] },
  ]);
  expect(parse(one('ConfigMap', 'recovery').data.rulesFile)).toEqual(rules);
  expect(envOf('recovery').PODTENDER_RULES_FILE).toBe('/etc/podtender/rulesFile');
});

test('with an existing Secret two renderings are the same bytes, and one command makes that Secret', async () => {
  const values = {
    nats: { existingSecret: 'podtender-passwords', replicas: 3, users: [{ name: 'b' }, { name: 'a' }] },
    networkPolicy: on,
  };
  const renderings = await Promise.all([1, 2, 3].map(() => succeeds(template(values))));
  expect(new Set(renderings).size).toBe(1);

  const secret = parse(await succeeds(podtender(['nats', 'secret', '--users', 'a,b'])));
  const { pods, all } = await render(values);
  const references = pods.flatMap(({ spec }) =>
    spec.containers[0].env.flatMap(({ valueFrom }) => valueFrom?.secretKeyRef ?? []),
  );
  expect([secretsWithData(all), references.length > 5]).toEqual([[], true]);
  expect(references.filter(({ name, key }) => name !== secret.metadata.name || !secret.stringData[key])).toEqual([]);
});

test("the user's own NATS takes the place of the bundled one", async () => {
  const external = { url: 'tls://bus:4222', auth: 'creds', caSecret: 'ca', certSecret: 'cert', streamReplicas: 3 };
  const { all, one, envOf } = await render({ nats: { enabled: false, existingSecret: 'mine', external } });
  expect([all('StatefulSet'), secretsWithData(all)]).toEqual([[], []]);
  expect(envOf('watcher')).toMatchObject({
    PODTENDER_NATS_URL: 'tls://bus:4222',
    PODTENDER_NATS_CREDS_FILE: '/etc/podtender/nats.creds',
    PODTENDER_STREAM_REPLICAS: '3',
  });
  expect(envOf('watcher').PODTENDER_NATS_PASSWORD).toBeUndefined();
  expect(
    one('Deployment', 'watcher').spec.template.spec.volumes[0].projected.sources.map(({ secret }) => secret.name),
  ).toEqual(['mine', 'ca', 'cert', 'cert']);
});

test("with cert-manager the injector reads the issued files, and the chart's webhook asks for the bundle", async () => {
  const { one, envOf } = await render({ injector: { certManager: on } });
  const { metadata, spec } = one('Certificate', 'injector-tls');
  expect([spec.dnsNames, spec.issuerRef.name]).toEqual([
    ['podtender-migrations.ops.svc'],
    one('Issuer', 'injector-ca').metadata.name,
  ]);
  expect(one('MutatingWebhookConfiguration', 'required').metadata.annotations).toEqual({
    'admissions.enforcer/disabled': 'true',
    'cert-manager.io/inject-ca-from': `ops/${metadata.name}`,
  });
  expect(one('Deployment', 'injector').spec.template.spec.volumes[0].secret.secretName).toBe(spec.secretName);
  expect([envOf('injector').PODTENDER_TLS_KEY_FILE, envOf('injector').PODTENDER_CERT_SECRET]).toEqual([
    '/etc/podtender-tls/tls.key',
    undefined,
  ]);
});

test('the CRD is kept on uninstall, and the chart sets no field that the injector writes', async () => {
  const { one } = await render();
  expect(one('CustomResourceDefinition', 'coderanger.net').metadata.annotations['helm.sh/resource-policy']).toBe(
    'keep',
  );
  expect(one('MutatingWebhookConfiguration', 'required').webhooks[0].clientConfig.caBundle).toBeUndefined();
  expect([one('MutatingWebhookConfiguration', 'namespaces').webhooks, one('Secret', 'injector-tls').data]).toEqual([
    undefined,
    undefined,
  ]);
  expect((await render({ crds: { enabled: false } })).all('CustomResourceDefinition')).toEqual([]);
});

test.for([
  [{ watcher: { replica: 2 } }, 'replica'],
  [{ sidecarUnmounter: { settings: { dryrun: true } } }, 'dryrun'],
  [{ sidecarUnmouter: { enabled: false } }, 'sidecarUnmouter'],
  [{ watcher: { resources: { request: {} } } }, 'request'],
  [{ nats: { replicas: 2 } }, 'replicas'],
  [{ diagnoser: { settings: { alertmanagerUrl: 'alertmanager:9093' } } }, 'a sink must be a URL'],
  [{ nats: { users: [{ name: 'watcher' }] } }, 'the name watcher is taken'],
  [{ nats: { users: [{ name: 'reader' }] } }, 'the name reader is taken'],
  [{ nats: { enabled: false, existingSecret: 'mine' } }, 'nats.external.url is needed'],
  [{ nats: { enabled: false, external: { url: 'nats://bus' } } }, 'nats.existingSecret must hold'],
  [{ watcher: { extraResources: [{ resource: 'Secrets' }] } }, 'Secrets are refused'],
])('the values %j are refused', async ([values, message]) => {
  expect(await template(values)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
});

test('alerts and the dashboard use only metrics that the services have, and each alert has a runbook entry', async ({
  testEnv,
}) => {
  const { one } = await render({ diagnoser: on, monitoring: { serviceMonitor: on, alertRules: on, dashboard: on } });
  const rules = one('PrometheusRule', 'alerts').spec.groups.flatMap((group) => group.rules);
  const panels = JSON.parse(one('ConfigMap', 'dashboard').data['podtender.json']).panels;
  const queries = [...rules, ...panels.flatMap(({ targets }) => targets)].map(({ expr }) => expr);
  // Only a process has the metrics of one.
  testEnv.spawn('watcher');
  const services = await Promise.all(
    [...CLUSTER_SERVICES, 'diagnoser'].map((name, _, all) =>
      testEnv.start(name, name === 'watcher' ? { services: all.join() } : {}),
    ),
  );
  await testEnv.checkpoint();
  await Promise.all(services.map(({ ready }) => ready()));
  const exposed = (await Promise.all(services.map(({ http }) => http('/metrics')))).map(({ text }) => text).join('');

  const used = queries.flatMap((query) => query.match(/\w+(?=\{namespace="ops")/g));
  expect(used.filter((metric) => !exposed.includes(`# TYPE ${metric.replace(/_(bucket|sum|count)$/, '')} `))).toEqual(
    [],
  );
  expect(rules.filter(({ alert }) => !readFileSync('docs/operations/monitoring.md', 'utf8').includes(alert))).toEqual(
    [],
  );
  expect(one('ServiceMonitor', 'metrics').spec.endpoints).toMatchObject([
    { port: one('Service', 'watcher').spec.ports[0].name },
  ]);
});

test('a sink switches the diagnoser on, in either mode, with its port open and no access to logs or Secrets', async () => {
  const diagnoser = {
    settings: { alertmanagerUrl: 'http://alertmanager.monitoring:9093', webhookUrl: 'https://hooks.example.com/a' },
    extraEnv: [{ name: 'HTTPS_PROXY', value: 'http://proxy.example.com:3128/' }],
  };
  const { one, envOf } = await render({
    diagnoser,
    networkPolicy: on,
    sidecarUnmounter: { rules: [{ name: 'linkerd', enabled: false }] },
  });
  expect(envOf('diagnoser')).toMatchObject({
    PODTENDER_ALERTMANAGER_URL: diagnoser.settings.alertmanagerUrl,
    PODTENDER_SIDECAR_RULES_FILE: expect.any(String),
  });
  expect(one('NetworkPolicy', 'diagnoser').spec.egress.at(-1).ports).toEqual([
    { port: 9093 },
    { port: 443 },
    { port: 3128 },
  ]);
  const { rules } = one('ClusterRole', 'diagnoser');
  expect([
    new Set(rules.flatMap(({ verbs }) => verbs)),
    resourcesOf({ rules }).filter((each) => /log|secret|configmap/.test(each)),
  ]).toEqual([new Set(['get', 'list']), []]);
  const extraEnv = [{ name: 'PODTENDER_WEBHOOK_URL', valueFrom: { secretKeyRef: { name: 'hook', key: 'url' } } }];
  expect(
    (await render({ mode: 'compact', diagnoser: { extraEnv } })).envOf('compact').PODTENDER_DIAGNOSER__WEBHOOK_URL,
  ).toEqual(extraEnv[0].valueFrom);
  expect((await render()).one('Deployment', 'diagnoser')).toBeUndefined();
});

const COMPACT = {
  mode: 'compact',
  sidecarUnmounter: {
    settings: { concurrency: 3 },
    rules: [{ name: 'linkerd', enabled: false }],
    podLabels: { a: 'b' },
  },
  recovery: { rules: [{ name: 'run', label: 'run' }], extraEnv: [{ name: 'PODTENDER_LOG_LEVEL', value: 'debug' }] },
  diskProvisioner: { ...on, settings: { concurrency: 5 }, azure: { existingSecret: 'account' } },
  diskAttacher: on,
  diskServer: on,
  networkPolicy: on,
  crds: { enabled: false },
};

test('compact runs the services of a cluster in one Deployment, each with its own settings and NATS user', async ({
  testEnv,
}) => {
  const { all, one, envOf } = await render(COMPACT);
  const names = (kind) => all(kind).map(({ metadata }) => metadata.name.replace('podtender-', ''));
  expect([names('Deployment'), names('DaemonSet')]).toEqual([
    ['compact'],
    ['disk-attacher', 'disk-server', 'disk-holder'],
  ]);
  const { metadata, spec } = one('Deployment', 'compact').spec.template;
  expect([spec.containers[0].args, metadata.labels.a]).toEqual([['run', ...CLUSTER_SERVICES], 'b']);
  expect(envOf('compact')).toMatchObject({
    PODTENDER_SIDECAR_UNMOUNTER__CONCURRENCY: '3',
    PODTENDER_DISK_PROVISIONER__CONCURRENCY: '5',
    PODTENDER_RECOVERY__LOG_LEVEL: 'debug',
    PODTENDER_RECOVERY__RULES_FILE: '/etc/podtender/recovery/rulesFile',
    PODTENDER_WATCHER__NATS_USER: 'watcher',
  });
  expect(one('Service', 'migrations').spec.selector).toEqual(one('Deployment', 'compact').spec.selector.matchLabels);
  const subjects = [...all('RoleBinding'), ...all('ClusterRoleBinding')].map((binding) => binding.subjects[0].name);
  expect(new Set(subjects)).toEqual(
    new Set(['podtender-compact', 'podtender-nats-prepare', 'podtender-disk-attacher']),
  );
  const manifests = scratchFile(await succeeds(template(COMPACT, testEnv.namespace)));
  await succeeds(kubectl('create', '--dry-run=server', '--validate=strict', '-f', manifests));
});

test('a change of mode leaves NATS and the node services as they are', async () => {
  const untouched = async (mode) => {
    const { all } = await render({ ...COMPACT, mode, nats: { existingSecret: 'mine' } });
    return [...all('StatefulSet'), ...all('DaemonSet')];
  };
  expect(await untouched('compact')).toEqual(await untouched('separate'));
});

test.for([
  ['match:\n        containers: [a]\n        labels: !debug\n      stop: [preStop]', 'has an empty selector'],
  ['stop: [{ exec: [kill, -0, 1] }]', 'has a number in `exec`'],
  ['stop: [{ exec: [sleep, 1.10] }]', 'has a number in `exec`'],
])('a rule in which Helm has changed what was typed is refused: %s', async ([rule, message]) => {
  const { code, stderr } = await template(`sidecarUnmounter:\n  rules:\n    - name: mine\n      ${rule}\n`);
  expect([code, stderr]).toEqual([1, expect.stringContaining(`the rule mine ${message}`)]);
});
