import { createBlank } from '@podtender/azure-disks';
import { GIB, METADATA } from '@podtender/disks';
import { expect } from 'vitest';
import { VOLUMES } from '../../support/disk-env.ts';
import { eventually } from '../../support/test-env.ts';
import { fill, test } from './fixtures.ts';

const policy = (testEnv, volume, persistentVolumeReclaimPolicy) =>
  testEnv.api('PATCH', `${VOLUMES}/${volume}`, { spec: { persistentVolumeReclaimPolicy } });
const isProtected = async (diskEnv, volume) =>
  (await diskEnv.getVolume(volume)).metadata.finalizers.join().includes('external-provisioner');

test('a bound volume that is deleted keeps its blob until the claim goes, and one in use until the node lets go', async ({
  testEnv,
  diskEnv,
}) => {
  await diskEnv.start();
  const [early, busy] = await diskEnv.manyDisks(2);
  await testEnv.api('DELETE', `${VOLUMES}/${early.name}`);
  const detach = await diskEnv.attach(busy.blob, 'node-7');
  await diskEnv.deleteClaim('many-1');
  expect((await diskEnv.volumeEvent(busy.name, 'VolumeFailedDelete')).message).toBe(
    'the disk is still in use on the node node-7',
  );
  expect([await early.blob.exists(), (await busy.blob.getProperties()).leaseState]).toEqual([true, 'leased']);

  await detach();
  await diskEnv.deleteClaim('many-0');
  for (const { name } of [early, busy]) await diskEnv.gone(name);
  expect([await diskEnv.blobs(), await diskEnv.records(), diskEnv.proxy.of('lease')]).toEqual([[], [], []]);
});

test('a retained disk outlives its claim, can be bound again, and goes once its policy is Delete', async ({
  testEnv,
  diskEnv,
}) => {
  await diskEnv.start();
  const storageClassName = await diskEnv.addClass({ secretName: 'account' }, { reclaimPolicy: 'Retain' });
  const { name, blob } = await diskEnv.disk('data', { storageClassName });
  const intact = await fill(blob);
  expect(await isProtected(diskEnv, name)).toBe(false);
  await diskEnv.deleteClaim('data');
  await eventually('its release', async () => (await diskEnv.getVolume(name)).status.phase === 'Released');
  await testEnv.api('PATCH', `${VOLUMES}/${name}`, { spec: { claimRef: null } });
  await diskEnv.disk('again', { storageClassName, volumeName: name });
  await intact();

  await policy(testEnv, name, 'Delete');
  await eventually('its finalizer', () => isProtected(diskEnv, name));
  await diskEnv.deleteClaim('again');
  await diskEnv.gone(name);
  expect(await diskEnv.blobs()).toEqual([]);
});

test("a blob is not deleted if it is not provably this volume's, has snapshots, or has another volume", async ({
  testEnv,
  diskEnv,
}) => {
  await diskEnv.start();
  const [foreign, swapped, backedUp, twice] = await diskEnv.manyDisks(4);
  const { metadata } = await foreign.blob.getProperties();
  await foreign.blob.setMetadata({ ...metadata, [METADATA.installation]: `${diskEnv.installation}-not` });
  await swapped.blob.delete();
  await createBlank(diskEnv.container(), { name: swapped.blob.name, sizeBytes: GIB, metadata });
  await backedUp.blob.createSnapshot();
  const name = `${testEnv.namespace}-copy`;
  const secret = { namespace: testEnv.ownNamespace, name: 'written-by-hand' };
  await testEnv.api('POST', VOLUMES, {
    metadata: { name, annotations: { 'podtender.io/account-secret': 'account' } },
    spec: {
      capacity: { storage: '1Gi' },
      accessModes: ['ReadWriteOnce'],
      storageClassName: name,
      csi: { ...twice.volume.spec.csi, nodeStageSecretRef: secret },
    },
  });
  await testEnv.state(name, () => true, 'persistentvolumes');

  await testEnv.api('DELETE', diskEnv.claims);
  for (const [{ name, blob }, why] of [
    [foreign, 'was not made by this installation'],
    [swapped, 'was made for another claim'],
    [backedUp, 'SnapshotsPresent'],
    [twice, `the volume ${testEnv.namespace}-copy names the same blob`],
  ]) {
    expect((await diskEnv.volumeEvent(name, 'VolumeFailedDelete')).message).toContain(why);
    expect(await blob.exists()).toBe(true);
  }
  await foreign.blob.setMetadata(metadata);
});

test('a forged or stale message on the bus deletes nothing', async ({ testEnv, diskEnv }) => {
  const service = await diskEnv.start();
  const { name, blob } = await diskEnv.disk('data');
  const { object } = await testEnv.state(name, ({ object }) => object.status.phase === 'Bound', 'persistentvolumes');
  const steps = () => service.metric('work_step_seconds_count{controller="volumes"');
  for (const forged of [
    { object: { ...object, status: { phase: 'Released' } } },
    { object, deleted: { inferred: false } },
  ]) {
    const before = await steps();
    await testEnv.bus.connection.request(
      `podtender.state.persistentvolumes._.${name}`,
      JSON.stringify({ v: 1, ...forged }),
    );
    await eventually('a step', async () => (await steps()) > before);
  }
  expect([await blob.exists(), (await diskEnv.getVolume(name)).status.phase, (await diskEnv.records()).length]).toEqual(
    [true, 'Bound', 1],
  );
});

test('a pending record from an old backup does not cost a retained disk that was used', async ({
  testEnv,
  diskEnv,
}) => {
  testEnv.spawn('disk-provisioner');
  await diskEnv.start();
  const storageClassName = await diskEnv.addClass({ secretName: 'account' }, { reclaimPolicy: 'Retain' });
  const [used, blank] = await diskEnv.manyDisks(2, { storageClassName });
  await used.blob.updateSequenceNumber('max', 1);
  await testEnv.crash(diskEnv.service);
  await testEnv.api('DELETE', diskEnv.claims);
  for (const record of await diskEnv.records()) {
    const annotations = { 'podtender.io/record': JSON.stringify({ ...record, state: 'pending' }) };
    await testEnv.api('PATCH', `${diskEnv.secrets}/podtender-disk-${record.volume}`, { metadata: { annotations } });
    await testEnv.api('DELETE', `${VOLUMES}/${record.volume}`);
  }
  for (const { name } of [used, blank]) await diskEnv.gone(name);
  await diskEnv.start({ lateCreateWindow: '100ms' });
  await eventually('the records to go', async () => (await diskEnv.records()).length === 0);
  expect(await diskEnv.ask('audit')).toMatchObject({ items: [{ problem: 'orphan', uri: used.uri }] });
  expect(await diskEnv.blobs()).toEqual([used.uri]);
});

test("the installation's id is stored before any claim, put back when it is lost, and read again by a leader", async ({
  testEnv,
  diskEnv,
}) => {
  testEnv.spawn('disk-provisioner');
  const path = `/api/v1/namespaces/${testEnv.ownNamespace}/configmaps/podtender-disks`;
  const stored = () => eventually('the id', async () => (await testEnv.api('GET', path)).data.installation);
  await testEnv.api('DELETE', path);
  await diskEnv.start({ refreshInterval: '1s', sweepInterval: '1s' });
  const made = await stored();
  await testEnv.api('DELETE', path);
  expect(await stored()).toBe(made);

  diskEnv.service.signal('SIGSTOP');
  await testEnv.api('DELETE', path);
  await diskEnv.own('ConfigMap', 'podtender-disks', { data: { installation: diskEnv.installation } });
  const reads = () => testEnv.proxy.calls.filter((call) => call.path === path).length;
  const before = reads();
  diskEnv.service.signal('SIGCONT');
  await eventually('the id to be read again', () => reads() > before + 1);
  const { blob } = await diskEnv.disk('data');
  expect((await blob.getProperties()).metadata[METADATA.installation]).toBe(diskEnv.installation);
});
