// Workloads that are slow or odd, and need nobody. The labels are model-labelled.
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
} from './manifests.ts';

const WORKS = 'for i in $(seq 120); do echo batch $i; sleep 10; done';
const state = (mountPath = '/state') => ({ volumeMounts: [{ name: 'state', mountPath }] });
const STATE = { volumes: [{ name: 'state', emptyDir: {} }] };
const NO_PORT = { tcpSocket: { port: 8080 } };

/** Each gives the objects of one namespace. */
export const HEALTHY = {
  'two-exports': () => [job('etl', [container('export-users', 'sleep 2'), container('export-orders', WORKS)])],
  'long-initial-delay': () => [
    web(
      SERVE,
      { readinessProbe: { ...NO_PORT, initialDelaySeconds: 600 } },
      { spec: { progressDeadlineSeconds: 1200 } },
    ),
  ],
  'long-startup-probe': () => [web(`sleep 900; ${SERVE}`, { startupProbe: { ...NO_PORT, failureThreshold: 120 } })],
  'warms-up-within-its-deadline': () => [
    web(`sleep 900; ${SERVE}`, { readinessProbe: NO_PORT }, { spec: { progressDeadlineSeconds: 1800 } }),
  ],
  'fetches-a-model': () => [
    web(IDLE, {}, { initContainers: [container('fetch', WORKS)], spec: { progressDeadlineSeconds: 1800 } }),
  ],
  'restores-a-backup': () => [
    statefulSet('db', container('db', IDLE), { initContainers: [container('restore', WORKS)] }),
  ],
  'slow-native-sidecar': () => {
    const startupProbe = { ...NO_PORT, failureThreshold: 120 };
    return [
      web(IDLE, {}, { initContainers: [container('cache', `sleep 900; ${SERVE}`, { ...SIDECAR, startupProbe })] }),
    ];
  },
  'long-min-ready': () => [statefulSet('db', container('db', IDLE), { spec: { replicas: 2, minReadySeconds: 900 } })],
  'crashed-once': () => [web(`test -e /state/ran || { touch /state/ran; exit 1; }; ${IDLE}`, state(), STATE)],
  'job-that-retried': () => [
    job('etl', container('etl', 'test -e /state/ran || { touch /state/ran; exit 1; }', state()), {
      ...STATE,
      restartPolicy: 'OnFailure',
      spec: { backoffLimit: 3 },
    }),
  ],
  'long-job': () => [job('etl', container('etl', WORKS))],
  'job-in-turns': () => [job('etl', container('etl', 'sleep 45'), { spec: { completions: 20 } })],
  'job-with-native-sidecar': () => [
    job('etl', container('etl', 'true'), { initContainers: [container('proxy', 'sleep 9999; true', SIDECAR)] }),
  ],
  'queued-job': () => [job('etl', container('etl', 'true'), { spec: { suspend: true } })],
  'scaled-to-zero': () => [service('web', 80), web(IDLE, {}, { spec: { replicas: 0 } })],
  'daemon-set-for-no-node': () => [daemonSet('gpu', container('gpu', IDLE), { nodeSelector: { gpu: 'true' } })],
  'yearly-cron-job': () => [cronJob('report', '0 0 29 2 *', container('report', 'true'))],
  'suspended-cron-job': () => [
    cronJob('report', '* * * * *', container('report', 'true'), { spec: { suspend: true } }),
  ],
  'claim-that-waits-for-a-pod': (namespace) => [
    object('storage.k8s.io/v1', 'StorageClass', namespace, {
      provisioner: 'kubernetes.io/no-provisioner',
      volumeBindingMode: 'WaitForFirstConsumer',
    }),
    claim('later', { storageClassName: namespace }),
  ],
  'undeclared-port': () => [service('web', 80, { targetPort: 8080 }), web(SERVE, { readinessProbe: NO_PORT })],
  'second-port-undeclared': () => [
    service('web', 80, { targetPort: 8080 }),
    web(SERVE, { ports: [{ name: 'metrics', containerPort: 9090 }] }),
  ],
  'external-name': () => [
    object('v1', 'Service', 'db', { spec: { type: 'ExternalName', externalName: 'db.example.com' } }),
  ],
  'logs-errors-and-serves': () => [
    service('cache', 6379),
    deployment('cache', container('cache', IDLE), { spec: { replicas: 0 } }),
    web(`echo cannot reach cache:6379, going on without; echo No space left on device; ${IDLE}`),
  ],
  'webhook-that-fails-open': (namespace) => [
    webhook(namespace, 'UPDATE', 'pods', { failurePolicy: 'Ignore' }),
    job('etl', container('etl', 'true')),
  ],
};
