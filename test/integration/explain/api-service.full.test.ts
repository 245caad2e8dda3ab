// While an API is down no namespace can be deleted, so this has a control plane of its own.
import { expect, test } from 'vitest';
import { apply } from '@podtender/sandbox';
import { startSharedCluster } from '../../support/shared-cluster.ts';
import { eventually, podtender, TestEnv } from '../../support/test-env.ts';
import { paste, untilGone } from './scene.ts';

test('a namespace names the APIService that is down', async ({ onTestFinished }) => {
  const { cluster, stop } = await startSharedCluster('none');
  const testEnv = new TestEnv(cluster);
  onTestFinished(() => testEnv.close().then(stop));
  const spec = {
    group: 'metrics.k8s.io',
    version: 'v1beta1',
    groupPriorityMinimum: 100,
    versionPriority: 100,
    service: { namespace: 'kube-system', name: 'metrics-server' },
  };
  await apply(testEnv.kube, {
    apiVersion: 'apiregistration.k8s.io/v1',
    kind: 'APIService',
    metadata: { name: 'v1beta1.metrics.k8s.io' },
    spec,
  });
  await apply(testEnv.kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'old' } });
  await testEnv.api('DELETE', '/api/v1/namespaces/old');
  const explain = async (...args) => (await podtender(['explain', ...args], { KUBECONFIG: cluster.kubeconfig })).stdout;
  await eventually('it to be listed', async () =>
    /^- +namespace\/old .*v1beta1.metrics.k8s.io is down/m.test(await explain()),
  );
  const told = await explain('namespace/old');
  expect(told).toContain('Bring back the pods behind the Service kube-system/metrics-server');
  await paste(told, cluster.kubeconfig);
  await untilGone(testEnv, '/api/v1/namespaces/old');
});
