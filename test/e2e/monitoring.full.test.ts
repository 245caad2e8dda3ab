import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { hasEnded } from '@podtender/contracts';
import { Programs } from '@podtender/programs';
import { apply, freePort } from '@podtender/sandbox';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { cluster, nodeTest as test } from '../support/fixtures.ts';
import { succeeds, template } from '../support/helm.ts';
import { imageOf } from '../support/neighbours.ts';
import { releaseFor } from '../support/release.ts';
import { app, container, runPod, statusOf, untilPod } from '../support/sidecar-pods.ts';
import { logOf } from '../support/stand-ins.ts';
import { eventually } from '../support/test-env.ts';

/** What the Prometheus Operator makes of a ServiceMonitor. */
function jobFor({ metadata, spec }) {
  const keep = (label, regex) => ({ action: 'keep', source_labels: [`__meta_kubernetes_${label}`], regex });
  return {
    job_name: metadata.name,
    metrics_path: spec.endpoints[0].path,
    kubernetes_sd_configs: [{ role: 'endpoints', namespaces: { names: [metadata.namespace] } }],
    relabel_configs: [
      ...Object.entries(spec.selector.matchLabels).map(([key, value]) =>
        keep(`service_label_${key.replace(/\W/g, '_')}`, value),
      ),
      keep('endpoint_port_name', spec.endpoints[0].port),
      { source_labels: ['__meta_kubernetes_namespace'], target_label: 'namespace' },
      { source_labels: ['__meta_kubernetes_pod_name'], target_label: 'pod' },
    ],
  };
}

test(
  'a real Prometheus scrapes every pod of the chart, and a stuck sidecar fires its alert and no other',
  { timeout: 600_000 },
  async ({ testEnv, onTestFinished }) => {
    const { namespace, ownNamespace } = testEnv;
    const release = await releaseFor(testEnv, onTestFinished);
    const values = {
      namespaces: [namespace],
      diagnoser: { enabled: true, settings: { openAfter: '1s', scanInterval: '1s' } },
    };
    const [image] = await Promise.all([imageOf('prometheus'), release.apply(values)]);
    const monitoring = { serviceMonitor: { enabled: true }, alertRules: { enabled: true } };
    const objects = parseAllDocuments(await succeeds(template({ ...values, monitoring }, ownNamespace))).map(
      (document) => document.toJS(),
    );
    const [monitor, rules] = ['ServiceMonitor', 'PrometheusRule'].map((wanted) =>
      objects.find((object) => object?.kind === wanted),
    );
    const config = {
      global: { scrape_interval: '1s', evaluation_interval: '1s' },
      rule_files: ['rules.yml'],
      scrape_configs: [jobFor(monitor)],
    };
    const data = { 'prometheus.yml': JSON.stringify(config), 'rules.yml': JSON.stringify(rules.spec) };
    await apply(testEnv.kube, {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'prometheus', namespace },
      data,
    });
    await apply(testEnv.kube, {
      ...{
        apiVersion: 'rbac.authorization.k8s.io/v1',
        kind: 'RoleBinding',
        metadata: { name: 'prometheus', namespace: ownNamespace },
      },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
      subjects: [{ kind: 'ServiceAccount', name: 'default', namespace }],
    });
    const server = container(
      'prometheus',
      'exec prometheus --config.file=/config/prometheus.yml --storage.tsdb.path=/tmp/data',
      {
        ...{ image, volumeMounts: [{ name: 'config', mountPath: '/config' }] },
        readinessProbe: { httpGet: { path: '/-/ready', port: 9090 }, periodSeconds: 1 },
      },
    );
    await runPod(testEnv, 'prometheus', [server], {
      automountServiceAccountToken: true,
      volumes: [{ name: 'config', configMap: { name: 'prometheus' } }],
    });
    const pod = await untilPod(
      testEnv,
      'prometheus',
      'its start',
      (each) => hasEnded(each) || statusOf(each, 'prometheus')?.ready,
    );
    expect(pod.status.phase, await logOf(testEnv, 'prometheus', 'prometheus')).toBe('Running');

    const port = await freePort();
    const forward = spawn(
      new Programs().path('kubectl'),
      ['port-forward', '-n', namespace, 'prometheus', `${port}:9090`],
      { env: { KUBECONFIG: cluster.kubeconfig } },
    );
    onTestFinished(() => void forward.kill());
    await once(forward.stdout, 'data');
    forward.stdout.resume();
    const labelsOf = async (query) =>
      (
        await (await fetch(`http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`)).json()
      ).data.result.map(({ metric }) => metric);
    const { items } = await testEnv.api(
      'GET',
      `/api/v1/namespaces/${ownNamespace}/pods?labelSelector=app.kubernetes.io/component!=nats`,
    );
    await eventually(
      'every pod to be scraped',
      async () => (await labelsOf('podtender_ready == 1')).length === items.length,
    );
    expect(await labelsOf('up == 0')).toEqual([]);

    await runPod(testEnv, 'hung', [container('logs', 'sleep 600'), app()], {
      annotations: { 'podtender.io/sidecars': 'logs' },
    });
    await eventually(
      'the incident',
      async () => (await labelsOf('podtender_incident_pods{name="hung",cause="sidecar-unstoppable"}')).length === 1,
    );
    await eventually('the alerts', async () => {
      expect((await labelsOf('ALERTS')).map(({ alertname }) => alertname)).toEqual(['PodtenderSidecarStuck']);
      return true;
    });
  },
);
