// What should be gone, or moved, and is not. The real controllers hold each, and the command that `explain` gives frees it.
import { join } from 'node:path';
import { unless } from '@podtender/kube';
import { apply } from '@podtender/sandbox';
import { describe, expect } from 'vitest';
import { nodeTest, test } from '../../support/fixtures.ts';
import { app, runPod, untilPhase } from '../../support/sidecar-pods.ts';
import { eventually } from '../../support/test-env.ts';
import { addNode, answer, explainedAs, paste, untilGone, workload } from './scene.ts';

const using = { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] };

/** A claim named `data`, bound to a volume that has the namespace's name. */
async function boundClaim(testEnv, source) {
  const { namespace } = testEnv;
  const common = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const [claim, volume] = [
    `/api/v1/namespaces/${namespace}/persistentvolumeclaims/data`,
    `/api/v1/persistentvolumes/${namespace}`,
  ];
  await apply(testEnv.kube, {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: namespace },
    spec: { ...common, capacity: { storage: '1Gi' }, claimRef: { namespace, name: 'data' }, ...source },
  });
  await apply(testEnv.kube, {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'data', namespace },
    spec: { ...common, resources: { requests: { storage: '1Gi' } }, volumeName: namespace },
  });
  await eventually('the claim to be bound', async () => (await testEnv.api('GET', claim)).status.phase === 'Bound');
  return { claim, volume };
}

/** As a kubelet would report it. No kubelet stands behind such a node. */
const serve = (testEnv, name) =>
  testEnv.setStatus(name, { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] });

describe.concurrent('what stays', () => {
  test('a namespace names the object and its finalizer, whatever that holds, and says what removing it may lose', async ({
    testEnv,
  }) => {
    const name = `${testEnv.namespace}-old`;
    await apply(testEnv.kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    const finalizers = ['example.com/backup', 'example.com/dns'];
    await apply(testEnv.kube, {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'Role',
      metadata: { name: "it's $(gone)", namespace: name, finalizers },
    });
    await testEnv.api('DELETE', `/api/v1/namespaces/${name}`);
    const told = await explainedAs(testEnv, `ns/${name}`, 'terminating', {
      holds: ({ why }) => why.startsWith('roles'),
    });
    expect(told).toMatch(
      /it's \$\(gone\) is being deleted, and waits for the finalizer example.com\/backup and example.com\/dns.\nNext: .*left behind or lost/,
    );
    await paste(told);
    await untilGone(testEnv, `/api/v1/namespaces/${name}`);
  });

  nodeTest(
    'a volume waits for its claim, which waits for a pod that has ended, which waits for its finalizer',
    async ({ testEnv }) => {
      const { claim, volume } = await boundClaim(testEnv, { hostPath: { path: join(testEnv.workDir.dir, 'volume') } });
      await runPod(testEnv, 'backup', [app()], using);
      await testEnv.api('PATCH', `${testEnv.pods}/backup`, { metadata: { finalizers: ['example.com/audit'] } });
      await untilPhase(testEnv, 'backup', 'Succeeded');
      await testEnv.api('DELETE', volume);
      const target = `pv/${testEnv.namespace}`;
      // kubectl would wait for what the next step is yet to free.
      const step = async (words) =>
        paste(
          (await explainedAs(testEnv, target, 'terminating', { holds: ({ why }) => why.includes(words) })).replace(
            /kubectl delete .*/,
            '$& --wait=false',
          ),
        );
      await step(`waits for its claim ${testEnv.namespace}/data`);
      await step('waits for pod backup to go');
      await step('pod/backup is being deleted, and waits for the finalizer example.com/audit');
      await Promise.all([untilGone(testEnv, claim), untilGone(testEnv, volume)]);
    },
  );

  test("podtender's own finalizer is called its own, and no command removes it", async ({ testEnv }) => {
    const { claim } = await boundClaim(testEnv, { hostPath: { path: '/absent' } });
    await testEnv.api('PATCH', claim, { metadata: { finalizers: ['blobdisk.podtender.io/provisioning'] } });
    await testEnv.api('DELETE', claim);
    expect((await answer(testEnv, 'pvc/data')).findings).toMatchObject([
      {
        concerns: 'podtender',
        next: [expect.stringContaining('not installed'), expect.stringContaining('podtender cleanup')],
      },
    ]);
    await testEnv.api('PATCH', claim, { metadata: { finalizers: null } });
  });

  test('a node that does not drain names the budget, and why it allows no eviction', async ({ testEnv }) => {
    const nodeName = await addNode(testEnv, 'old');
    await workload(testEnv, 'StatefulSet', 'db', [app()], { nodeName });
    await eventually('its pod', () => serve(testEnv, 'db-0'));
    const metadata = { name: 'db', namespace: testEnv.namespace };
    await apply(testEnv.kube, {
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata,
      spec: { maxUnavailable: 0, selector: { matchLabels: { app: 'db' } } },
    });
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'db-0' } };
    const evict = () => unless(testEnv.api('POST', `${testEnv.pods}/db-0/eviction`, eviction), 429);
    const told = await explainedAs(testEnv, `no/${nodeName}`, 'drain-blocked', {
      holds: ({ why }) => why.includes('has 1 of'),
    });
    expect([told, await evict()]).toEqual([
      expect.stringMatching(/Pod: +db-0\nWhy: .*\/db allows no eviction: with maxUnavailable: 0 it needs 1 healthy/),
      undefined,
    ]);
    await paste(told);
    await eventually('the eviction', evict);
  });

  test('a volume that is attached elsewhere names the node and the pod that hold it', async ({ testEnv }) => {
    const driver = `${testEnv.namespace}.example.com`;
    await boundClaim(testEnv, { csi: { driver, volumeHandle: 'disk' } });
    const [first, second] = await Promise.all(['first', 'second'].map((name) => addNode(testEnv, name)));
    const annotations = { 'volumes.kubernetes.io/controller-managed-attach-detach': 'true' };
    for (const name of [first, second])
      await testEnv.api('PATCH', `/api/v1/nodes/${name}`, { metadata: { annotations } });
    const ATTACHMENTS = '/apis/storage.k8s.io/v1/volumeattachments';
    // The controller is Kubernetes' own. The test answers for the driver.
    const attach = (node) =>
      eventually(`an attachment to ${node}`, async () => {
        const { metadata } = (await testEnv.api('GET', ATTACHMENTS)).items.find(({ spec }) => spec.nodeName === node);
        return testEnv.api('PATCH', `${ATTACHMENTS}/${metadata.name}/status`, { status: { attached: true } });
      });
    const create = (name, nodeName) =>
      testEnv.createPod(name, {
        spec: {
          nodeName,
          ...using,
          terminationGracePeriodSeconds: 0,
          containers: [app('', { volumeMounts: [{ name: 'data', mountPath: '/data' }] })],
        },
      });
    await create('old', first);
    await attach(first);
    await create('new', second);
    const told = await explainedAs(testEnv, 'pod/new', 'volume-attached');
    expect(told).toContain(`The volume of claim data is still attached to node ${first}, for pod old.`);
    await paste(told);
    await attach(second);
  });
});
