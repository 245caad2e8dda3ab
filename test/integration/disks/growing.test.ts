import { METADATA } from '@podtender/disks';
import { expect } from 'vitest';
import { refuse } from '../../support/blob-proxy.ts';
import { eventually } from '../../support/test-env.ts';
import { expectWhole, fill, test } from './fixtures.ts';

const status = (diskEnv, name, state) =>
  eventually(`${name} to be ${state}`, async () => {
    const { status } = await diskEnv.getClaim(name);
    return status.allocatedResourceStatuses?.storage === state && status;
  });

test('a disk grows once its node lets go, and is handed to the kubelet; a size that cannot work is refused', async ({
  testEnv,
  diskEnv,
}) => {
  await diskEnv.start();
  const { name, blob } = await diskEnv.disk('data');
  const intact = await fill(blob);
  const detach = await diskEnv.attach(blob);
  await diskEnv.resize('data', '9Ti');
  expect((await status(diskEnv, 'data', 'ControllerResizeInfeasible')).conditions[0].message).toContain(
    'at most 8191Gi',
  );

  await diskEnv.resize('data', '1500Mi');
  expect(await status(diskEnv, 'data', 'ControllerResizeInProgress')).toMatchObject({
    conditions: [{ type: 'Resizing' }],
  });
  const waiting = 'The node node-1 has the disk, and is asked to grow it';
  await eventually('it to say why it waits', async () =>
    (await testEnv.kubeEvents('data')).some(({ message }) => message === waiting),
  );
  expect(diskEnv.proxy.of('lease')).toEqual([]);

  await detach();
  expect(await status(diskEnv, 'data', 'NodeResizePending')).toMatchObject({
    capacity: { storage: '1Gi' },
    allocatedResources: { storage: '2Gi' },
    conditions: [{ type: 'FileSystemResizePending' }],
  });
  expect((await diskEnv.getVolume(name)).spec.capacity.storage).toBe('2Gi');
  await testEnv.kubeEvent('data', 'FileSystemResizeRequired');
  await expectWhole(blob, 2);

  await diskEnv.resize('data', '3Gi');
  await eventually(
    'a second growth',
    async () => (await status(diskEnv, 'data', 'NodeResizePending')).allocatedResources.storage === '3Gi',
  );
  await expectWhole(blob, 3);
  await intact();
});

test('a growth that is cut short after the resize is finished, before a larger one', async ({ testEnv, diskEnv }) => {
  testEnv.spawn('disk-provisioner');
  await diskEnv.start();
  const { blob } = await diskEnv.disk('raw', { volumeMode: 'Block' });
  const intact = await fill(blob);
  diskEnv.proxy.fault('resize', diskEnv.killAfter);
  await diskEnv.resize('raw', '2Gi');
  await diskEnv.service.exited;
  expect((await blob.getProperties()).metadata).toHaveProperty(METADATA.growingFrom, String(2 ** 30));

  await diskEnv.resize('raw', '3Gi');
  await diskEnv.restart();
  await eventually('the new size', async () => (await diskEnv.getClaim('raw')).status.capacity.storage === '3Gi');
  expect((await diskEnv.getClaim('raw')).status.conditions).toBeUndefined();
  await testEnv.kubeEvent('raw', 'VolumeResizeSuccessful');
  await expectWhole(blob, 3);
  expect(await blob.downloadToBuffer(2 * 2 ** 30, 512)).toEqual(Buffer.alloc(512));
  await intact();
});

test('a resize that times out and lands after a later, larger one does not shrink the disk', async ({ diskEnv }) => {
  await diskEnv.start({ azureTimeout: '2s' });
  const { blob } = await diskEnv.disk('raw', { volumeMode: 'Block' });
  let late;
  diskEnv.proxy.fault('resize', ({ pass }) => (late = pass));
  const grown = async (storage) => {
    await diskEnv.resize('raw', storage);
    await eventually(storage, async () => (await diskEnv.getClaim('raw')).status.capacity.storage === storage);
  };
  await grown('2Gi');
  let answered;
  // The worst moment: the lease that it names is held again.
  diskEnv.proxy.fault('clear', async ({ pass }) => ((answered = await late()), pass()));
  await grown('3Gi');
  expect(answered).toBe(412);
  await expectWhole(blob, 3);
});

test('a resize that Azure refuses leaves a disk that nodes can still mount', async ({ testEnv, diskEnv }) => {
  await diskEnv.start();
  const { blob } = await diskEnv.disk('data');
  diskEnv.proxy.fault('resize', refuse(400, 'InvalidHeaderValue'), Infinity);
  await diskEnv.resize('data', '2Gi');
  expect((await testEnv.kubeEvent('data', 'VolumeResizeFailed')).message).toContain('400 InvalidHeaderValue');
  await diskEnv.service.stop();
  await expectWhole(blob, 1);
});
