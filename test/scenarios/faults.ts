// Broken workloads, each with its true cause. The kinds of fault are those of public troubleshooting guides and bug
// reports; the manifests are our own, and the labels are model-labelled.
//
// `says` is what the first line of `explain` must hold. `objects` gets the namespace and the addresses of registries.
import {
  claim,
  container,
  cronJob,
  daemonSet,
  deployment,
  IDLE,
  job,
  object,
  SERVE,
  service,
  SIDECAR,
  statefulSet,
  web,
  webhook,
  webWith,
} from './manifests.ts';

const fault = (name, cause, says, objects, more) => ({ name, cause, says, objects, target: 'deploy/web', ...more });
const ofJob = { target: 'job/etl' };
const etl = (script, more, pod) => job('etl', container('etl', script, more), pod);
const PORT = { ports: [{ containerPort: 8080 }] };
const QUICK = { periodSeconds: 3, timeoutSeconds: 3 };
const calling = (url) => web(`wget -O /dev/null ${url} || exit 1; ${IDLE}`);
const api = (script = SERVE, more) => deployment('api', container('api', script, { ...PORT, ...more }));
const variable = (valueFrom) => ({ env: [{ name: 'A', valueFrom }] });

const SCHEDULING = [
  fault('too-much-cpu', 'unschedulable', /Insufficient cpu/, () => [
    web(IDLE, { resources: { requests: { cpu: '512' } } }),
  ]),
  fault('no-gpu', 'unschedulable', /Insufficient nvidia.com\/gpu/, () => [
    web(IDLE, { resources: { limits: { 'nvidia.com/gpu': '1' } } }),
  ]),
  fault('node-selector', 'unschedulable', /selector/, () => [web(IDLE, {}, { nodeSelector: { disk: 'ssd' } })]),
  fault('anti-affinity', 'unschedulable', /anti-affinity/, () => {
    const rule = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'web' } } };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [rule] } };
    return [web(IDLE, {}, { affinity, spec: { replicas: 2 } })];
  }),
  fault('host-port', 'unschedulable', /free ports/, () => [
    web(IDLE, { ports: [{ containerPort: 80, hostPort: 18_471 }] }, { spec: { replicas: 2 } }),
  ]),
  fault('no-such-scheduler', 'unscheduled', /volcano/, () => [web(IDLE, {}, { schedulerName: 'volcano' })]),
  fault('foreign-gate', 'gated', /example.com\/licence/, () => [
    web(IDLE, {}, { schedulingGates: [{ name: 'example.com/licence' }] }),
  ]),
];

const ADMISSION = [
  fault('no-account', 'pods-refused', /serviceaccount "shop" not found/, () => [
    web(IDLE, {}, { serviceAccountName: 'shop' }),
  ]),
  fault('quota', 'pods-refused', /exceeded quota: small/, () => [
    object('v1', 'ResourceQuota', 'small', { spec: { hard: { pods: '0' } } }),
    web(IDLE),
  ]),
  fault('limit-range', 'pods-refused', /maximum memory usage/, () => [
    object('v1', 'LimitRange', 'small', { spec: { limits: [{ type: 'Container', max: { memory: '32Mi' } }] } }),
    web(IDLE, { resources: { limits: { memory: '1Gi' } } }),
  ]),
  fault('pod-security', 'pods-refused', /PodSecurity "restricted/, () => [daemonSet('log', container('log', IDLE))], {
    target: 'ds/log',
    labels: { 'pod-security.kubernetes.io/enforce': 'restricted' },
  }),
  fault('priority-class', 'pods-refused', /no PriorityClass with name urgent/, () => [
    web(IDLE, {}, { priorityClassName: 'urgent' }),
  ]),
  fault('webhook-on-create', 'webhook-unavailable', /webhook .*policy.example.com.*Service .*policy/, (namespace) => [
    service('policy', 443),
    webhook(namespace, 'CREATE', 'pods'),
    web(IDLE),
  ]),
  fault('webhook-on-replica-sets', 'webhook-unavailable', /webhook .*policy.example.com/, (namespace) => [
    webhook(namespace, 'CREATE', 'replicasets', { group: 'apps' }),
    web(IDLE),
  ]),
  fault(
    'webhook-on-update',
    'webhook-unavailable',
    /webhook .*policy.example.com.*Service .*policy/,
    (namespace) => [service('policy', 443), webhook(namespace, 'UPDATE', 'pods'), etl('true')],
    ofJob,
  ),
];

const IMAGES = [
  fault('missing-tag', 'container-waiting', /no such image|not found/, (_, { open }) => [
    web(IDLE, { image: `${open}/shop:v403` }),
  ]),
  fault('private-image', 'container-waiting', /login|credentials|authoriz/, (_, { closed }) => [
    web(IDLE, { image: `${closed}/shop:1` }),
  ]),
  fault('rate-limit', 'container-waiting', /rate limit|429/, (_, { busy }) => [web(IDLE, { image: `${busy}/shop:1` })]),
  fault('registry-down', 'container-waiting', /cannot reach|connection refused/, () => [
    web(IDLE, { image: '127.0.0.1:1/shop:1' }),
  ]),
  fault('invalid-image', 'container-waiting', /InvalidImageName/, () => [web(IDLE, { image: 'Shop:${TAG}' })]),
  fault('never-pull', 'container-waiting', /ErrImageNeverPull/, () => [
    web(IDLE, { image: 'sandbox.local/absent:1', imagePullPolicy: 'Never' }),
  ]),
];

const CONFIGURATION = [
  fault('missing-secret', 'container-waiting', /secret "db" not found/, () => [
    web(IDLE, variable({ secretKeyRef: { name: 'db', key: 'url' } })),
  ]),
  fault('missing-key', 'container-waiting', /key url in ConfigMap/, () => [
    object('v1', 'ConfigMap', 'db', { data: { URL: 'x' } }),
    web(IDLE, variable({ configMapKeyRef: { name: 'db', key: 'url' } })),
  ]),
  fault('missing-config-volume', 'set-up-failed', /configmap "files" not found/, () => [
    webWith({ configMap: { name: 'files' } }),
  ]),
  fault('missing-host-path', 'set-up-failed', /\/absent is not a directory/, () => [
    webWith({ hostPath: { path: '/absent', type: 'Directory' } }),
  ]),
  fault('must-not-be-root', 'container-waiting', /runAsNonRoot/, () => [
    web(IDLE, { securityContext: { runAsNonRoot: true } }),
  ]),
  fault('missing-claim', 'claim-missing', /no claim uploads/, () => [
    webWith({ persistentVolumeClaim: { claimName: 'uploads' } }),
  ]),
  fault('missing-class', 'claim-unbound', /uploads.*gp9/, () => [
    claim('uploads', { storageClassName: 'gp9' }),
    webWith({ persistentVolumeClaim: { claimName: 'uploads' } }),
  ]),
];

const CRASHES = [
  fault('exits', 'crash-loop', /web .*exit code 3/, () => [web('echo SECRET_KEY is not set; exit 3')]),
  fault('goes-to-background', 'crash-loop', /web .*exit code 0/, () => [web('httpd -p 8080')]),
  fault('no-such-command', 'crash-loop', /"gunicorn".*not found/, () => [web('', { command: ['gunicorn'] })]),
  fault('out-of-memory', 'crash-loop', /OOMKilled.*24Mi/, () => [
    web('sleep 2; exec tail /dev/zero', { resources: { limits: { memory: '24Mi' } } }),
  ]),
  fault('read-only-root', 'crash-loop', /web .*exit code 1/, () => [
    web(`touch /tmp/pid && ${IDLE}`, { securityContext: { readOnlyRootFilesystem: true } }),
  ]),
  fault('init-fails', 'crash-loop', /seed .*exit code 2/, () => [
    web(IDLE, {}, { initContainers: [container('seed', 'echo bad fixture; exit 2')] }),
  ]),
  fault('port-taken', 'crash-loop', /metrics .*exit code 1/, () => [
    deployment('web', [container('web', SERVE), container('metrics', `sleep 5; ${SERVE}`)]),
  ]),
  fault('post-start-fails', 'crash-loop', /postStart|PostStart/, () => [
    web(IDLE, { lifecycle: { postStart: { exec: { command: ['false'] } } } }),
  ]),
  fault('crashes-beside-a-stopped-service', 'crash-loop', /web .*exit code 4/, () => [
    service('api', 8080),
    web('echo unknown setting LOG_FORMAT; exit 4', { env: [{ name: 'API', value: 'http://api:8080' }] }),
  ]),
  fault('full-volume', 'volume-full', /[Vv]olume data .*full/, () => [
    webWith({ emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } }, 'dd if=/dev/zero of=/data/log bs=64k count=64'),
  ]),
  fault(
    'evicted-for-its-volume',
    'volume-full',
    /[Vv]olume "?scratch/,
    () => [
      etl(
        `dd if=/dev/zero of=/scratch/part bs=1M count=4; ${IDLE}`,
        { volumeMounts: [{ name: 'scratch', mountPath: '/scratch' }] },
        { volumes: [{ name: 'scratch', emptyDir: { sizeLimit: '1Mi' } }] },
      ),
    ],
    ofJob,
  ),
];

const PROBES = [
  fault('readiness-path', 'not-ready', /8080\/helthz.*404|404.*8080\/helthz/, () => [
    web(SERVE, { ...PORT, readinessProbe: { httpGet: { port: 8080, path: '/helthz' }, ...QUICK } }),
  ]),
  fault('readiness-port', 'not-ready', /\b80\b/, () => [
    web(SERVE, { ...PORT, readinessProbe: { tcpSocket: { port: 80 }, ...QUICK } }),
  ]),
  fault('readiness-port-name', 'not-ready', /port .*http|http.* port/, () => [
    web(SERVE, { ...PORT, readinessProbe: { httpGet: { port: 'http' }, ...QUICK } }),
  ]),
  fault('liveness-path', 'probe-kills', /liveness.*\/alive/, () => [
    web(SERVE, { ...PORT, livenessProbe: { httpGet: { port: 8080, path: '/alive' }, ...QUICK } }),
  ]),
  fault('sidecar-startup', 'probe-kills', /proxy .*startup.*15021/, () => {
    const startupProbe = { tcpSocket: { port: 15_021 }, ...QUICK };
    return [web(IDLE, {}, { initContainers: [container('proxy', SERVE, { ...SIDECAR, startupProbe })] })];
  }),
  fault('readiness-gate', 'not-ready', /example.com\/registered/, () => [
    web(IDLE, {}, { readinessGates: [{ conditionType: 'example.com/registered' }] }),
  ]),
];

const SERVICES = [
  fault('selector-typo', 'service-no-pods', /Service api .*app=apl/, () => [
    api(),
    service('api', 8080, { selector: { app: 'apl' } }),
    calling('http://api:8080/'),
  ]),
  fault('target-port', 'service-port', /Service api .*\b80\b/, () => [
    api(),
    service('api', 8080, { targetPort: 80 }),
    calling('http://api:8080/'),
  ]),
  fault('service-name-typo', 'service-missing', /apl/, () => [
    api(),
    service('api', 8080),
    calling('http://apl:8080/'),
  ]),
  fault('callee-lacks-secret', 'container-waiting', /api.*secret "token" not found/, () => [
    api(SERVE, variable({ secretKeyRef: { name: 'token', key: 'token' } })),
    service('api', 8080),
    calling('http://api:8080/'),
  ]),
  fault('init-waits-for-nothing', 'service-no-pods', /Service db /, () => [
    service('db', 5432),
    web(
      IDLE,
      {},
      { initContainers: [container('wait', 'until nc -w 1 db 5432; do echo waiting for db; sleep 5; done')] },
    ),
  ]),
  fault(
    'target-port-name',
    'service-port',
    /Service api .*http/,
    () => [api(), service('api', 80, { targetPort: 'http' })],
    {
      target: 'service/api',
    },
  ),
];

const BATCH = [
  fault('job-fails', 'job-failed', /etl .*exit code 7/, () => [etl('echo no such table; exit 7')], ofJob),
  fault(
    'job-fails-beside-sidecar',
    'job-failed',
    /^(?!.*proxy).*etl .*exit code 7/,
    () => [etl('sleep 1; exit 7', {}, { initContainers: [container('proxy', 'sleep 9999; true', SIDECAR)] })],
    ofJob,
  ),
  fault(
    'job-deadline',
    'job-failed',
    /[Dd]eadline/,
    () => [etl(IDLE, {}, { spec: { activeDeadlineSeconds: 60 } })],
    ofJob,
  ),
  fault(
    'job-kept-by-proxy',
    'sidecar-running',
    /istio-proxy/,
    () => [job('etl', [container('etl', 'true'), container('istio-proxy', IDLE)])],
    ofJob,
  ),
  fault(
    'cron-job-lacks-secret',
    'container-waiting',
    /secret "s3" not found/,
    () => [
      cronJob('backup', '* * * * *', container('backup', 'true', { envFrom: [{ secretRef: { name: 's3' } }] }), {
        spec: { concurrencyPolicy: 'Forbid' },
      }),
    ],
    { target: 'cronjob/backup' },
  ),
  fault(
    'first-replica-blocks-the-rest',
    'crash-loop',
    /db .*exit code 9/,
    () => [
      statefulSet('db', container('db', 'exit 9', { readinessProbe: { tcpSocket: { port: 1 } } }), {
        spec: { replicas: 3 },
      }),
    ],
    { target: 'sts/db' },
  ),
];

export const FAULTS = [SCHEDULING, ADMISSION, IMAGES, CONFIGURATION, CRASHES, PROBES, SERVICES, BATCH].flat();
