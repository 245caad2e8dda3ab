// Short ways to write the scenarios' manifests.
import { DEMO_IMAGE } from '@podtender/manifests';

export const SERVE = 'mkdir -p /www; echo ok >/www/index.html; exec httpd -f -p 8080 -h /www';
export const IDLE = 'exec sleep 9999';
export const SIDECAR = { restartPolicy: 'Always' };

export const container = (name, script, more) => ({ name, image: DEMO_IMAGE, command: ['sh', '-c', script], ...more });
export const object = (apiVersion, kind, name, rest) => ({ apiVersion, kind, metadata: { name }, ...rest });

function template(name, containers, { labels, ...pod } = {}) {
  const spec = { containers: [containers].flat(), terminationGracePeriodSeconds: 1, ...pod };
  return { metadata: { labels: { app: name, ...labels } }, spec };
}

const serving =
  (kind) =>
  (name, containers, { spec, ...pod } = {}) =>
    object('apps/v1', kind, name, {
      spec: { selector: { matchLabels: { app: name } }, template: template(name, containers, pod), ...spec },
    });

export const deployment = serving('Deployment');
export const statefulSet = serving('StatefulSet');
export const daemonSet = serving('DaemonSet');

export const job = (name, containers, { spec, ...pod } = {}) =>
  object('batch/v1', 'Job', name, {
    spec: { backoffLimit: 0, template: template(name, containers, { restartPolicy: 'Never', ...pod }), ...spec },
  });

export const cronJob = (name, schedule, containers, { spec, ...pod } = {}) =>
  object('batch/v1', 'CronJob', name, {
    spec: { schedule, jobTemplate: { spec: job(name, containers, pod).spec }, ...spec },
  });

export const service = (name, port, { targetPort, selector = { app: name }, ...spec } = {}) =>
  object('v1', 'Service', name, { spec: { selector, ports: [{ port, targetPort }], ...spec } });

export const claim = (name, spec) =>
  object('v1', 'PersistentVolumeClaim', name, {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
  });

/** The Deployment `web`, with one container. */
export const web = (script, more, pod) => deployment('web', container('web', script, more), pod);

/** The Deployment `web`, with a volume at /data. */
export const webWith = (volume, script = IDLE, mount) =>
  web(
    script,
    { volumeMounts: [{ name: 'data', mountPath: '/data', ...mount }] },
    { volumes: [{ name: 'data', ...volume }] },
  );

/** A webhook for the scenario's namespace alone, behind the Service `policy`. */
export const webhook = (namespace, operation, resource, { group = '', ...more } = {}) =>
  object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', namespace, {
    webhooks: [
      {
        name: `${namespace}.policy.example.com`,
        clientConfig: { service: { name: 'policy', namespace } },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        rules: [{ operations: [operation], apiGroups: [group], apiVersions: ['v1'], resources: [resource] }],
        ...{ admissionReviewVersions: ['v1'], sideEffects: 'None', timeoutSeconds: 2, ...more },
      },
    ],
  });
