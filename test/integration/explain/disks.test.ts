import { expect } from 'vitest';
import { eventually } from '../../support/test-env.ts';
import { test } from '../disks/fixtures.ts';
import { addNode, answer, causes, explain, explainWithBus, podIn, running } from './scene.ts';

const using = (claimName) => ({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });

test('a disk that another node has leased names that node, for a pod and for a claim that is to grow', async ({
  testEnv,
  diskEnv,
}) => {
  await diskEnv.start();
  const { blob } = await diskEnv.disk('data');
  const [first, second] = await Promise.all([addNode(testEnv, 'first'), addNode(testEnv, 'second')]);
  await diskEnv.attach(blob, first);
  await testEnv.createPod('new', { spec: { nodeName: second, ...using('data') } });

  // No pod shows who has it, as after a node's death; only the lease does.
  expect((await explainWithBus(testEnv, 'new')).stdout).toContain(
    `The disk of claim data is leased by node ${first}, and this pod is on ${second}.`,
  );
  expect((await explainWithBus(testEnv, 'pvc/data')).stdout).toMatch(
    new RegExp(`not stuck: .* leased by node ${first}.\n\nHistory:`),
  );

  await podIn(testEnv, 'old', { app: running }, { nodeName: first, ...using('data') });
  expect((await explain(testEnv, 'new')).stdout).toContain(`leased by node ${first}, for pod old,`);
  await diskEnv.resize('data', '2Gi');
  expect((await explainWithBus(testEnv, 'pvc/data')).stdout).toMatch(
    /has not grown to 2Gi: its disk is leased by .*\nNext: +That node grows it/,
  );
});

test('a claim with no disk says why, and so does the pod that needs it', async ({ testEnv, diskEnv }) => {
  const [late, keyless] = [
    await diskEnv.addClass({ secretName: 'account' }, { volumeBindingMode: 'WaitForFirstConsumer' }),
    await diskEnv.addClass({ secretName: 'absent' }),
  ];
  await Promise.all([
    diskEnv.claim('shared', { accessModes: ['ReadWriteMany'] }),
    diskEnv.claim('classless', { storageClassName: `${testEnv.namespace}-absent` }),
    diskEnv.claim('unused', { storageClassName: late }),
    diskEnv.claim('keyless', { storageClassName: keyless }),
    testEnv.createPod('p', { spec: using('shared') }),
    testEnv.createPod('q', { spec: using('absent') }),
  ]);
  await eventually(
    'Kubernetes to ask for a disk',
    async () => (await diskEnv.getClaim('keyless')).metadata.annotations,
  );
  const { items } = await answer(testEnv);
  expect(Object.fromEntries(items.map((item) => [`${item.kind}/${item.name}`, causes(item).join()]))).toEqual({
    'pvc/shared': 'disk-refused',
    'pvc/classless': 'claim-unbound',
    'pvc/keyless': 'disk-provisioning',
    'pod/p': 'disk-refused',
    'pod/q': 'claim-missing',
  });
  expect((await explain(testEnv, 'p')).stdout).toMatch(
    /Claim shared cannot have a disk: .*ReadWriteMany.*\nNext: +Use ReadWriteOnce/,
  );

  await diskEnv.start();
  await testEnv.kubeEvent('keyless', 'ProvisioningFailed');
  expect((await explainWithBus(testEnv, 'pvc/keyless')).stdout).toMatch(/Why: +Claim keyless has no disk: .*absent/);
});
