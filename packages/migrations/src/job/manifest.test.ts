import { expect, test } from 'vitest';
import { jobManifest } from './manifest.ts';

const probe = { exec: { command: ['true'] } };
const app = {
  name: 'app',
  image: 'web:v2',
  command: ['serve'],
  args: ['--all'],
  env: [{ name: 'LIMIT', valueFrom: { resourceFieldRef: { containerName: 'app', resource: 'limits.memory' } } }],
  ports: [{ containerPort: 80, hostPort: 80 }, { containerPort: 81 }],
  livenessProbe: probe,
  readinessProbe: probe,
  startupProbe: probe,
  futureField: 1,
};
const native = { name: 'proxy', restartPolicy: 'Always', futureField: 2 };
const template = {
  metadata: {
    labels: { app: 'web', 'azure.workload.identity/use': 'true', 'pod-template-hash': 'x' },
    annotations: { a: 'b' },
  },
  spec: { serviceAccountName: 'web', futureField: 3, initContainers: [native], containers: [app, { name: 'logger' }] },
};
const pod = {
  metadata: { name: 'web-1', ...template.metadata },
  spec: {
    ...template.spec,
    nodeName: 'n',
    initContainers: [{ name: 'istio-init' }, native, { name: 'migrate-wait-db' }],
    containers: [{ name: 'istio-proxy' }, app],
  },
};

function podTemplateOf({ spec, annotations, ...source } = {}) {
  const model = { name: 'deployment/web', pod, template, ...source };
  const migrator = { metadata: { name: 'db', annotations }, spec: { selector: {}, ...spec } };
  const inherit = { inheritLabels: [], inheritAnnotations: [] };
  const work = { command: spec?.command, args: spec?.args, env: spec?.job?.env, envFrom: spec?.job?.envFrom };
  return JSON.parse(
    JSON.stringify(jobManifest({ migrator, release: 'web:v2', work, model, inherit, accessModes: {}, ...source })),
  ).spec.template;
}

test.for([
  ['its template', template],
  ['the live pod', undefined],
])('from %s, the Job has the application alone, with fields that we do not know', ([, template]) => {
  const { spec } = podTemplateOf({ template });
  expect(spec).toMatchObject({ serviceAccountName: 'web', futureField: 3, restartPolicy: 'Never' });
  expect([spec.nodeName, spec.initContainers]).toEqual([undefined, [native]]);
  expect(spec.containers).toEqual([
    {
      name: 'migrations',
      image: 'web:v2',
      command: ['serve'],
      args: ['--all'],
      env: [
        { name: 'LIMIT', valueFrom: { resourceFieldRef: { containerName: 'migrations', resource: 'limits.memory' } } },
      ],
      ports: [{ containerPort: 81 }],
      futureField: 1,
    },
  ]);
});

test('command and args each replace only themselves, and an empty list clears', () => {
  expect(podTemplateOf({ spec: { command: ['migrate'] } }).spec.containers[0]).toMatchObject({
    command: ['migrate'],
    args: ['--all'],
  });
  expect(podTemplateOf({ spec: { args: [] } }).spec.containers[0]).toMatchObject({ command: ['serve'], args: [] });
});

test("only allowed labels are inherited, never a controller's, and the Migrator's own win", () => {
  const own = { migrations: 'db', 'podtender.io/migration-job': 'db' };
  expect(podTemplateOf().metadata).toEqual({
    labels: own,
    annotations: {
      'migrations.coderanger.net/no-wait': 'true',
      'karpenter.sh/do-not-disrupt': 'true',
      'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
    },
  });
  const inherit = { inheritLabels: ['azure.workload.identity/*'], inheritAnnotations: [] };
  expect(podTemplateOf({ inherit }).metadata.labels).toEqual({ ...own, 'azure.workload.identity/use': 'true' });
  const { labels } = podTemplateOf({
    annotations: { 'podtender.io/inherit-labels': '*' },
    spec: { labels: { app: 'job', migrations: 'x' } },
  }).metadata;
  expect(labels).toEqual({ ...own, 'azure.workload.identity/use': 'true', app: 'job', migrations: 'x' });
});

/** The Job's pod spec for a template that has these fields too. */
function specFor({ container, ...fields }, job, live) {
  const spec = { containers: [{ name: 'app', image: 'web:v2', ...container }], ...fields };
  const own = { metadata: template.metadata, spec };
  const livePod = { metadata: pod.metadata, spec: { ...spec, ...live } };
  return podTemplateOf({ template: own, pod: livePod, spec: { job } }).spec;
}

test('the Job has no hook, and nothing else that is meant for a server or its terminal', () => {
  const hook = { exec: { command: ['warm'] } };
  const container = {
    lifecycle: { postStart: hook, preStop: hook },
    stdin: true,
    tty: true,
    terminationMessagePath: '/x',
  };
  expect(specFor({ container }).containers).toEqual([{ name: 'migrations', image: 'web:v2' }]);
});

test("the Job has none of a replica's place, gates and deadline", () => {
  const fields = {
    hostname: 'web',
    subdomain: 'webs',
    setHostnameAsFQDN: true,
    activeDeadlineSeconds: 60,
    readinessGates: [{ conditionType: 'example.com/balanced' }],
    schedulingGates: [{ name: 'example.com/wave' }],
    topologySpreadConstraints: [{ maxSkew: 1 }],
    priority: 5,
  };
  expect(Object.keys(specFor(fields)).filter((field) => field in fields)).toEqual([]);
});

test('affinity to nodes and to other workloads stays, and that among the replicas goes', () => {
  const required = 'requiredDuringSchedulingIgnoredDuringExecution';
  const to = (app) => ({ topologyKey: 'zone', labelSelector: { matchLabels: { app } } });
  const nodeAffinity = { [required]: { nodeSelectorTerms: [] } };
  const affinity = {
    nodeAffinity,
    podAffinity: { [required]: [to('web'), to('database')] },
    podAntiAffinity: {
      [required]: [to('web'), { ...to('other'), matchLabelKeys: ['pod-template-hash'] }],
      preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: to('web') }],
    },
  };
  expect(specFor({ affinity }).affinity).toEqual({ nodeAffinity, podAffinity: { [required]: [to('database')] } });
});

test("claims and devices that only a dropped container uses go, and a mounted claim draws the Job to its pod's node", () => {
  const claim = (name) => ({ name, persistentVolumeClaim: { claimName: name } });
  const fields = {
    container: { volumeMounts: [{ name: 'media', mountPath: '/media' }] },
    volumes: [claim('media'), claim('logs')],
    resourceClaims: [{ name: 'gpu' }],
  };
  const spec = specFor(fields, {}, { nodeName: 'node-7' });
  expect([spec.volumes, spec.resourceClaims]).toEqual([[claim('media')], []]);
  expect(JSON.stringify(spec.affinity.nodeAffinity)).toContain('"values":["node-7"]');
});

test("the downward API still gives the application's labels, and names no container that is gone", () => {
  const env = [
    { name: 'APP', valueFrom: { fieldRef: { fieldPath: "metadata.labels['app']" } } },
    { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    { name: 'CPU', valueFrom: { resourceFieldRef: { containerName: 'logger' } } },
  ];
  expect(specFor({ container: { env } }).containers[0].env).toEqual([
    { name: 'APP', value: 'web' },
    env[1],
    { name: 'CPU', valueFrom: { resourceFieldRef: { containerName: 'migrations' } } },
  ]);
});

test('a named container becomes a native sidecar that the migration waits for, without its host port', () => {
  const proxy = {
    name: 'proxy',
    ports: [{ name: 'sql', containerPort: 5432, hostPort: 5432 }],
    readinessProbe: { tcpSocket: { port: 'sql' }, successThreshold: 2 },
    livenessProbe: probe,
    lifecycle: { preStop: probe },
  };
  const fields = { containers: [{ name: 'app' }, proxy], initContainers: [{ name: 'files' }, { name: 'wait' }] };
  expect(specFor(fields, { sidecars: ['proxy'], skipInitContainers: ['wait'] }).initContainers).toEqual([
    { name: 'files' },
    {
      name: 'proxy',
      restartPolicy: 'Always',
      ports: [],
      lifecycle: {},
      startupProbe: { tcpSocket: { port: 5432 }, periodSeconds: 1, successThreshold: 1, failureThreshold: 300 },
    },
  ]);
});

test('spec.job overrides the result, and a variable takes the place of its namesake', () => {
  const variables = (...pairs) => pairs.map((pair) => ({ name: pair[0], value: pair.slice(2) }));
  const job = {
    serviceAccountName: 'owner',
    nodeSelector: { pool: 'batch' },
    tolerations: [],
    affinity: { nodeAffinity: {} },
    priorityClassName: 'high',
  };
  const resources = { limits: { memory: '2Gi' } };
  const fields = {
    container: { env: variables('U=app', 'D=$(U)@db'), envFrom: [{ prefix: 'a' }] },
    serviceAccount: 'web',
    tolerations: [{ key: 'web' }],
    resources: { limits: { memory: '1Gi' } },
  };
  const env = variables('P=secret', 'U=owner:$(P)', 'Z=1');
  const spec = specFor(fields, { ...job, resources, env, envFrom: [{ prefix: 'b' }] });
  expect([spec, spec.serviceAccount, spec.resources]).toMatchObject([job, undefined, undefined]);
  expect(spec.containers[0]).toMatchObject({
    resources,
    env: variables('P=secret', 'U=owner:$(P)', 'D=$(U)@db', 'Z=1'),
    envFrom: [{ prefix: 'a' }, { prefix: 'b' }],
  });
});

test("a native sidecar's readiness, which may depend on the application, does not hold the Job", () => {
  expect(specFor({ initContainers: [{ ...native, readinessProbe: probe }] }).initContainers).toEqual([native]);
});

test.for([
  ['ReadWriteOnce', { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [expect.anything()] } }],
  ['ReadWriteMany', { preferredDuringSchedulingIgnoredDuringExecution: [expect.anything()] }],
  ['ReadWriteOncePod', undefined],
])("a %s claim that an old pod has decides how the Job is drawn to that pod's node", ([mode, nodeAffinity]) => {
  const containers = [{ ...app, volumeMounts: [{ name: 'data' }] }];
  const spec = { containers, volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] };
  const source = { template: { metadata: {}, spec }, pod: { metadata: {}, spec: { ...spec, nodeName: 'n' } } };
  expect(podTemplateOf({ ...source, accessModes: { data: [mode] } }).spec.affinity?.nodeAffinity).toEqual(nodeAffinity);
});
