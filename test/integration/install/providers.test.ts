// What the providers' documents ask of a chart. Their clusters cannot run here, so only the objects are checked.
import { expect } from 'vitest';
import { test } from '../../support/fixtures.ts';
import { render, template } from '../../support/helm.ts';

const on = { enabled: true };
const WITH_DISKS = {
  diskAttacher: on,
  diskServer: on,
  networkPolicy: on,
  watcher: { nodeSelector: { pool: 'system' } },
};
const templates = ({ objects }) => objects.flatMap(({ spec }) => spec?.template ?? []);

test('every pod selects Linux, AKS leaves the webhooks alone, no autoscaler evicts a node service, and GKE has its quota', async () => {
  const chart = await render(WITH_DISKS);
  expect(new Set(templates(chart).map(({ spec }) => spec.nodeSelector['kubernetes.io/os']))).toEqual(
    new Set(['linux']),
  );
  expect(chart.one('Deployment', 'watcher').spec.template.spec.nodeSelector.pool).toBe('system');
  expect(
    chart
      .all('MutatingWebhookConfiguration')
      .map(({ metadata }) => metadata.annotations['admissions.enforcer/disabled']),
  ).toEqual(['true', 'true']);
  expect(
    chart
      .all('DaemonSet')
      .map(({ spec }) => spec.template.metadata.annotations['cluster-autoscaler.kubernetes.io/enable-ds-eviction']),
  ).toEqual(['false', 'false', 'false']);
  expect(chart.one('ResourceQuota', 'critical-pods').spec.scopeSelector.matchExpressions[0].values).toEqual([
    'system-node-critical',
  ]);
  expect((await render()).all('ResourceQuota')).toEqual([]);
});

test.for([
  [{}, '10250'],
  [{ hostNetwork: true }, '9443'],
  [{ port: 9443 }, '9443'],
])("with %j the webhook's port is %s", async ([injector, port]) => {
  expect((await render({ injector })).envOf('injector').PODTENDER_WEBHOOK_PORT).toBe(port);
});

test('on OpenShift the ids are left to it, the node services may be privileged, and DNS is let through', async () => {
  const { one } = await render(WITH_DISKS, '--api-versions=security.openshift.io/v1');
  expect(one('StatefulSet', 'nats').spec.template.spec.securityContext).toEqual({
    runAsNonRoot: true,
    seccompProfile: { type: 'RuntimeDefault' },
  });
  expect([
    one('Role', 'disk-server-scc').rules[0].resourceNames,
    one('RoleBinding', 'disk-server-scc').subjects[0].name,
  ]).toEqual([['privileged'], 'podtender-disk-server']);
  expect(one('NetworkPolicy', 'watcher').spec.egress[1].ports).toContainEqual({ port: 5353, protocol: 'UDP' });
});

test("cert-manager signs the webhook's certificate with a CA that outlasts it", async () => {
  const { one } = await render({ injector: { certManager: on } });
  const issuer = one('Issuer', one('Certificate', 'injector-tls').spec.issuerRef.name);
  expect(one('Certificate', 'injector-ca').spec).toMatchObject({
    isCA: true,
    secretName: issuer.spec.ca.secretName,
    duration: '87600h',
  });
});

test("the chart needs Kubernetes 1.29, and accepts a provider's suffix on the version", async () => {
  const [old, oldest] = await Promise.all(
    ['1.28.9-gke.1', '1.29.0-gke.1'].map((version) => template(WITH_DISKS, 'ops', `--kube-version=${version}`)),
  );
  expect([old.stderr, oldest.code]).toEqual([expect.stringContaining('requires kubeVersion: >=1.29.0-0'), 0]);
});
