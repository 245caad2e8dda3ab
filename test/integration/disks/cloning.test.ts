import { sleep } from '@podtender/async';
import { GIB } from '@podtender/disks';
import { expect } from 'vitest';
import { eventually } from '../../support/test-env.ts';
import { cloneOf, expectWhole, fill, test } from './fixtures.ts';

test('a clone waits for its source to be free, has its data, and then goes its own way', async ({
  testEnv,
  diskEnv,
}) => {
  await diskEnv.start();
  const source = await diskEnv.disk('source', {
    storageClassName: await diskEnv.addClass({ secretName: 'account', fsType: 'xfs' }),
  });
  const intact = await fill(source.blob, 9 * 2 ** 20);
  const detach = await diskEnv.attach(source.blob);
  await diskEnv.claim('copy', cloneOf('source', { storage: '2Gi' }));
  expect((await testEnv.kubeEvent('copy', 'ProvisioningFailed')).message).toBe(
    'the claim source is copied once no pod uses it: the disk is still in use on the node node-1',
  );
  expect(await diskEnv.blobs()).toEqual([source.uri]);

  await detach();
  const copy = await diskEnv.bound('copy');
  await intact(copy.blob);
  await expectWhole(copy.blob, 2);
  expect(copy.volume.spec.csi.fsType).toBe('xfs');
  await fill(copy.blob);
  await intact();
  await diskEnv.bound('source');
});

test('a clone that cannot be what its claim asks for is refused, and never blank', async ({ testEnv, diskEnv }) => {
  await diskEnv.start();
  const source = await diskEnv.disk('source', { storage: '2Gi' });
  await diskEnv.claim('impostor', { volumeName: source.name });
  for (const [name, spec, why] of [
    ['small', cloneOf('source'), 'has 2Gi; its clone must ask for at least that'],
    ['raw', cloneOf('source', { storage: '2Gi', volumeMode: 'Block' }), 'has the volumeMode Filesystem'],
    ['lost', cloneOf('nothing'), 'there is no claim nothing to clone'],
    ['stolen', cloneOf('impostor', { storage: '2Gi' }), 'is cloned once it is bound'],
  ]) {
    await diskEnv.claim(name, spec);
    expect((await testEnv.kubeEvent(name, 'ProvisioningFailed')).message).toContain(why);
  }
  expect([await diskEnv.blobs(), (await diskEnv.records()).length]).toEqual([[source.uri], 1]);
});

const isCopy = (diskEnv, source) => (call) =>
  call.kind === 'page' && !call.path.includes(source.name) && diskEnv.proxy.of('clear').length > 0;

test('a source that changes during the copy is copied again, and a late write of the old copy is shut out', async ({
  diskEnv,
}) => {
  await diskEnv.start({ azureTimeout: '2s' });
  const source = await diskEnv.disk('source');
  await fill(source.blob);
  await source.blob.uploadPages(Buffer.alloc(512, 1), GIB / 4, 512);
  let late;
  diskEnv.proxy.fault(isCopy(diskEnv, source), ({ pass }) => (late = pass));
  await diskEnv.claim('copy', cloneOf('source'));
  await eventually('a write to hang', () => late);
  await source.blob.clearPages(GIB / 4, 512);
  const intact = await fill(source.blob);
  const copy = await diskEnv.bound('copy');
  expect(await late()).toBe(412);
  await intact(copy.blob);
  expect(await copy.blob.downloadToBuffer(GIB / 4, 512)).toEqual(Buffer.alloc(512));
});

test('a long copy goes on where it was after a restart, and its source outlasts its deletion until then', async ({
  diskEnv,
}) => {
  diskEnv.testEnv.spawn('disk-provisioner');
  await diskEnv.start();
  const source = await diskEnv.disk('source');
  const intact = await fill(source.blob, 12 * 2 ** 20);
  // Longer than a step copies for.
  diskEnv.proxy.fault(isCopy(diskEnv, source), ({ pass }) => sleep(5100).then(() => pass()));
  diskEnv.proxy.fault(
    ({ kind }) => kind === 'metadata' && diskEnv.proxy.of('metadata').length === 2,
    diskEnv.killAfter,
  );
  await diskEnv.claim('copy', cloneOf('source'));
  await diskEnv.service.exited;
  await diskEnv.deleteClaim('source');
  const written = diskEnv.proxy.of('page').length;
  await diskEnv.restart();
  await intact((await diskEnv.bound('copy')).blob);
  expect(diskEnv.proxy.of('page').length - written).toBe(1);
  await diskEnv.gone(source.name);
});

test('a clone that its source outgrows gets one Event, and keeps no blob', async ({ testEnv, diskEnv }) => {
  await diskEnv.start();
  const source = await diskEnv.disk('source');
  let detach;
  diskEnv.proxy.fault('create', async ({ pass }) => ((detach = await diskEnv.attach(source.blob)), pass()));
  await diskEnv.claim('copy', cloneOf('source'));
  await testEnv.kubeEvent('copy', 'ProvisioningFailed');
  expect(await diskEnv.blobs()).toHaveLength(2);
  await diskEnv.service.stop();
  await detach();
  await source.blob.resize(2 * GIB + 512);
  await diskEnv.start();
  const refusals = async () =>
    (await testEnv.kubeEvents('copy')).filter(({ message }) => /its clone/.test(message)).map(({ message }) => message);
  await eventually('its blob to go', async () => (await diskEnv.blobs()).length === 1 && (await refusals()).length > 0);
  await diskEnv.bound('source');
  expect(await refusals()).toEqual(['the claim source has 2Gi; its clone must ask for at least that']);
  for (const claim of ['source', 'copy']) await diskEnv.deleteClaim(claim);
  await diskEnv.gone(source.name);
  expect(await diskEnv.blobs()).toEqual([]);
});

async function cloneThatWaitsForAPod(diskEnv) {
  const storageClassName = await diskEnv.addClass(
    { secretName: 'account' },
    { volumeBindingMode: 'WaitForFirstConsumer' },
  );
  await diskEnv.claim('copy', cloneOf('source', { storageClassName }));
}

const untilKept = (testEnv, { name }) =>
  eventually('the volume to say why it is kept', async () => {
    const { items } = await testEnv.api(
      'GET',
      `/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=${name}`,
    );
    return items.find(({ reason }) => reason === 'VolumeKept')?.message;
  });

test('a source that is deleted while its clone waits for a pod is still cloned, though the provisioner was down and its name is taken again', async ({
  testEnv,
  diskEnv,
}) => {
  await diskEnv.start();
  const source = await diskEnv.disk('source');
  const intact = await fill(source.blob);
  await diskEnv.service.stop();
  await cloneThatWaitsForAPod(diskEnv);
  await diskEnv.deleteClaim('source');
  await diskEnv.start();
  expect(await untilKept(testEnv, source)).toContain(
    `until it has been cloned for the claim ${testEnv.namespace}/copy`,
  );
  await diskEnv.disk('source');

  await testEnv.api('PATCH', `${diskEnv.claims}/copy`, {
    metadata: { annotations: { 'volume.kubernetes.io/selected-node': 'node-1' } },
  });
  await intact((await diskEnv.bound('copy')).blob);
  await diskEnv.gone(source.name);
});

test('a source that was kept for a clone goes with the claim of that clone', async ({ testEnv, diskEnv }) => {
  await diskEnv.start({ sweepInterval: '10m' });
  const source = await diskEnv.disk('source');
  await cloneThatWaitsForAPod(diskEnv);
  await diskEnv.deleteClaim('source');
  await untilKept(testEnv, source);
  expect(await diskEnv.blobs()).toEqual([source.uri]);
  await diskEnv.deleteClaim('copy');
  await diskEnv.gone(source.name);
  expect(await diskEnv.blobs()).toEqual([]);
});
