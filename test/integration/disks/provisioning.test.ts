import { open } from 'node:fs/promises';
import { sleep } from '@podtender/async';
import { GIB } from '@podtender/disks';
import { run } from '@podtender/programs';
import { expect } from 'vitest';
import { answer } from '../../support/api-proxy.ts';
import { refuse } from '../../support/blob-proxy.ts';
import { OUTSIDE, VOLUMES } from '../../support/disk-env.ts';
import { eventually } from '../../support/test-env.ts';
import { expectWhole, fill, test } from './fixtures.ts';

/** Into a sparse file: only the pages that the blob has are fetched. */
async function download(blob, path) {
  const file = await open(path, 'w');
  await file.truncate((await blob.getProperties()).contentLength);
  for await (const { start, end } of blob.listPageRanges()) {
    await file.write(await blob.downloadToBuffer(start, end - start + 1), 0, end - start + 1, start);
  }
  await file.close();
  return path;
}

const reasons = async (testEnv, name) => (await testEnv.kubeEvents(name)).map(({ reason }) => reason).sort();

test('a claim gets a disk that qemu accepts, a SAS for that alone, and takes all along when it goes', async ({
  testEnv,
  diskEnv,
}) => {
  const published = await testEnv.record('podtender.>');
  const service = await diskEnv.start({ azureSecret: 'account' }, { env: {} });
  const storageClassName = await diskEnv.addClass({ fsType: 'XFS' }, { mountOptions: ['noatime'] });
  const { claim, volume, name, uri, blob } = await diskEnv.disk('data', { storage: '1.2Gi', storageClassName });
  const secret = { namespace: testEnv.ownNamespace, name: `podtender-disk-${name}` };
  expect(name).toBe(`pvc-${claim.metadata.uid}`);
  expect(volume.spec).toMatchObject({
    capacity: { storage: '2Gi' },
    mountOptions: ['noatime'],
    persistentVolumeReclaimPolicy: 'Delete',
  });
  expect(volume.spec.csi).toEqual({
    driver: 'blobdisk.podtender.io',
    volumeHandle: `${diskEnv.endpoint()}/vhds/${name}.vhd`,
    fsType: 'xfs',
    nodeStageSecretRef: secret,
    nodePublishSecretRef: secret,
  });
  await expectWhole(blob, 2);
  expect(await reasons(testEnv, 'data')).toEqual(['Provisioning', 'ProvisioningSucceeded']);

  const { programs } = testEnv.workDir;
  await programs.ensure(['qemu-img']);
  const file = await download(blob, testEnv.workDir.data('disk.vhd'));
  const info = await run([programs.path('qemu-img'), 'info', '-f', 'vpc', '--output=json', file], {
    env: programs.environment(),
  });
  expect(JSON.parse(info)['virtual-size']).toBe(2 * GIB);

  const raw = await diskEnv.disk('raw', { volumeMode: 'Block', accessModes: ['ReadWriteOncePod'], storage: '8191Gi' });
  expect([raw.volume.spec.volumeMode, raw.volume.spec.csi.fsType]).toEqual(['Block', undefined]);
  await expectWhole(raw.blob, 8191);
  const sas = await diskEnv.sasOf(volume);
  const status = async (target, method) => (await fetch(`${target}?${sas}`, { method })).status;
  expect([await status(uri, 'HEAD'), await status(uri, 'DELETE'), await status(raw.uri, 'HEAD')]).toEqual([
    200, 403, 403,
  ]);

  for (const each of ['data', 'raw']) await diskEnv.deleteClaim(each);
  for (const each of [name, raw.name]) await diskEnv.gone(each);
  expect([await diskEnv.blobs(), await diskEnv.records()]).toEqual([[], []]);
  expect(
    (await testEnv.busEvents()).filter(({ data }) => data.uri === uri).map(({ type }) => type.split('.').at(-1)),
  ).toEqual(['provisioning', 'provisioned', 'deleted']);
  const told = JSON.stringify([published, service.log(), volume, await testEnv.kubeEvents('data')]);
  const signature = new URLSearchParams(sas).get('sig');
  for (const each of [diskEnv.keyOf(), signature, encodeURIComponent(signature)]) expect(told).not.toContain(each);
});

test('an impossible claim gets one Event, one that is not yet ours gets none, and neither reaches Azure', async ({
  testEnv,
  diskEnv,
}) => {
  const service = await diskEnv.start({ sweepInterval: '200ms' });
  const late = await diskEnv.addClass({ secretName: 'account' }, { volumeBindingMode: 'WaitForFirstConsumer' });
  const impossible = {
    huge: [{ storage: '8192Gi' }, 'ask for at most 8191Gi'],
    shared: [{ accessModes: ['ReadWriteMany'] }, 'ReadWriteMany is not supported'],
    typo: [{ storageClassName: await diskEnv.addClass({ skuu: 'x' }) }, 'there is no parameter "skuu"'],
    snapshot: [
      { dataSource: { apiGroup: 'snapshot.storage.k8s.io', kind: 'VolumeSnapshot', name: 's' } },
      'snapshots are not supported',
    ],
    secretless: [
      { storageClassName: await diskEnv.addClass({ secretName: 'none' }) },
      `the Secret ${testEnv.ownNamespace}/none gives no account`,
    ],
  };
  await diskEnv.claim('unscheduled', { storageClassName: late });
  await diskEnv.claim('populated', { dataSourceRef: { apiGroup: 'example.com', kind: 'Seed', name: 's' } });
  for (const [name, [spec]] of Object.entries(impossible)) await diskEnv.claim(name, spec);
  for (const name of Object.keys(impossible)) await testEnv.kubeEvent(name, 'ProvisioningFailed');
  const steps = await service.metric('work_step_seconds_count');
  await eventually('more sweeps', async () => (await service.metric('work_step_seconds_count')) > steps + 15);

  for (const [name, [, why]] of Object.entries(impossible)) {
    expect(await testEnv.kubeEvents(name)).toMatchObject([
      { type: 'Warning', count: 1, message: expect.stringContaining(why) },
    ]);
    expect((await diskEnv.getClaim(name)).metadata.finalizers.join()).not.toContain('podtender');
  }
  expect([await reasons(testEnv, 'unscheduled'), await reasons(testEnv, 'populated')]).toEqual([[], []]);
  expect([diskEnv.proxy.calls, diskEnv.arm.calls, await diskEnv.records()]).toEqual([[], [], []]);

  await testEnv.api('PATCH', `${diskEnv.claims}/unscheduled`, {
    metadata: { annotations: { 'volume.kubernetes.io/selected-node': 'node-1' } },
  });
  await diskEnv.deleteClass(impossible.typo[0].storageClassName);
  await diskEnv.addClass({ secretName: 'account' }, { name: impossible.typo[0].storageClassName });
  for (const name of ['unscheduled', 'typo']) await diskEnv.bound(name);
});

test('with no Azure settings it is ready, and tells a claim what is missing', async ({ testEnv, diskEnv }) => {
  await (await diskEnv.start({}, { env: {} })).ready();
  await diskEnv.claim('data', { storageClassName: await diskEnv.addClass() });
  expect((await testEnv.kubeEvent('data', 'ProvisioningFailed')).message).toContain('give it a Secret (--azure-secret');
  expect(await diskEnv.ask('audit')).toEqual({ items: [], synced: true });
});

test('a claim that is worked on again after data was written keeps its blob, its bytes and its one volume', async ({
  testEnv,
  diskEnv,
}) => {
  testEnv.spawn('disk-provisioner');
  const lift = testEnv.proxy.fault(({ method, path }) => method === 'POST' && path === VOLUMES, answer(500), Infinity);
  await diskEnv.start();
  await diskEnv.claim('data');
  await testEnv.kubeEvent('data', 'ProvisioningFailed');
  const [uri] = await diskEnv.blobs();
  const intact = await fill(diskEnv.blob(uri));
  await diskEnv.restart();
  lift();
  expect((await diskEnv.bound('data')).uri).toBe(uri);
  await intact();
  expect([await diskEnv.blobs(), (await diskEnv.volumes()).length]).toEqual([[uri], 1]);
});

test('a create that times out, and lands after its claim has gone, is swept', async ({ testEnv, diskEnv }) => {
  testEnv.spawn('disk-provisioner');
  await diskEnv.container().createIfNotExists();
  const held = [];
  diskEnv.proxy.fault('create', ({ pass }) => held.push(pass), Infinity);
  await diskEnv.start({ azureTimeout: '1s', lateCreateWindow: '3s' });
  await diskEnv.claim('data');
  expect((await testEnv.kubeEvent('data', 'ProvisioningFailed')).message).toContain('Azure did not answer in time');
  await diskEnv.deleteClaim('data');
  await eventually('the claim to go', async () => !(await diskEnv.getClaim('data')));
  await testEnv.crash(diskEnv.service);
  expect(await diskEnv.records()).toMatchObject([{ state: 'cancelled' }]);

  expect(await held[0]()).toBe(201);
  expect(await diskEnv.blobs()).toHaveLength(1);
  await diskEnv.start();
  await eventually('the record to go', async () => (await diskEnv.records()).length === 0);
  expect(await diskEnv.blobs()).toEqual([]);
});

test('a claim whose finalizer is torn off, and whose name is used again, leaks nothing', async ({
  testEnv,
  diskEnv,
}) => {
  testEnv.spawn('disk-provisioner');
  diskEnv.proxy.fault('page', diskEnv.killAfter);
  await diskEnv.start({ lateCreateWindow: '1s' });
  await diskEnv.claim('data');
  await diskEnv.service.exited;
  expect(await diskEnv.blobs()).toHaveLength(1);
  await testEnv.api('PATCH', `${diskEnv.claims}/data`, { metadata: { finalizers: null } });
  await diskEnv.deleteClaim('data');
  await eventually('the name to be free', () => diskEnv.claim('data'));
  await diskEnv.restart({ lateCreateWindow: '1s' });
  const { uri } = await diskEnv.bound('data');
  await eventually('one record', async () => (await diskEnv.records()).length === 1);
  expect(await diskEnv.blobs()).toEqual([uri]);
});

test('a busy account is left alone for as long as it asks', async ({ diskEnv }) => {
  diskEnv.proxy.fault('create', refuse(503, 'ServerBusy', { 'retry-after': '2' }));
  await diskEnv.start();
  await diskEnv.disk('data');
  const [refused, next] = diskEnv.proxy.calls.slice(diskEnv.proxy.calls.indexOf(diskEnv.proxy.of('create')[0]));
  expect(next.at - refused.at).toBeGreaterThanOrEqual(2000);
});

test('a SAS is renewed early, and made again when its Secret is lost', async ({ testEnv, diskEnv }) => {
  await diskEnv.start({ sasLifetime: '14s', sweepInterval: '200ms', refreshInterval: '500ms' });
  const { volume, uri } = await diskEnv.disk('data');
  const expiry = async () => Date.parse(new URLSearchParams(await diskEnv.sasOf(volume)).get('se'));
  const first = await expiry();
  await eventually('a renewal', async () => (await expiry()) > first);
  await testEnv.api('DELETE', `${diskEnv.secrets}/${volume.spec.csi.nodeStageSecretRef.name}`);
  await eventually(
    'a SAS that works',
    async () => (await fetch(`${uri}?${await diskEnv.sasOf(volume)}`, { method: 'HEAD' })).ok,
  );
});

test('a leader that was paused past its Lease writes nothing more', async ({ testEnv, diskEnv }) => {
  testEnv.spawn('disk-provisioner');
  await diskEnv.container().createIfNotExists();
  const paused = await diskEnv.start({ leaseDuration: '3s' });
  diskEnv.proxy.fault('create', ({ pass }) => (paused.signal('SIGSTOP'), pass()));
  await diskEnv.claim('data');
  await eventually('the pause', () => diskEnv.proxy.of('create').length > 0);
  await diskEnv.start();
  const { blob, uri } = await diskEnv.bound('data');
  const intact = await fill(blob);
  const { etag } = await blob.getProperties();
  paused.signal('SIGCONT');
  await eventually('it to notice', () => paused.log().includes('no longer leading'));
  await sleep(500);
  await intact();
  expect([(await blob.getProperties()).etag, await diskEnv.blobs(), await diskEnv.records()]).toMatchObject([
    etag,
    [uri],
    [{ state: 'made' }],
  ]);
  expect(await reasons(testEnv, 'data')).toEqual(['Provisioning', 'ProvisioningSucceeded']);
});

// The proxy before a real account signs every call itself.
test.skipIf(OUTSIDE)(
  'a wrong key in the Secret is told and recorded nowhere, and fixing it needs no restart',
  async ({ testEnv, diskEnv }) => {
    const wrong = { accountName: diskEnv.account, accountKey: btoa('wrong'), blobEndpoint: diskEnv.endpoint() };
    await diskEnv.own('Secret', 'mine', { stringData: wrong });
    await diskEnv.start();
    await diskEnv.claim('data', { storageClassName: await diskEnv.addClass({ secretName: 'mine' }) });
    expect((await testEnv.kubeEvent('data', 'ProvisioningFailed')).message).toMatch(
      /Azure answered 403.*; check the key/,
    );
    expect(await diskEnv.records()).toEqual([]);
    await diskEnv.own('Secret', 'mine', { stringData: { ...wrong, accountKey: `${diskEnv.keyOf()}\r\n` } });
    const { uri, volume } = await diskEnv.bound('data');
    expect((await fetch(`${uri}?${await diskEnv.sasOf(volume)}`, { method: 'HEAD' })).status).toBe(200);
  },
);

test.for([
  ['a blob', 'given'],
  ['a storage account', 'Dedicated'],
])('when its term ends, a call that creates %s is aborted', async ([, kind], { testEnv, diskEnv }) => {
  await diskEnv.container().createIfNotExists();
  const storageClassName = kind === 'given' ? diskEnv.given : await diskEnv.addClass({ kind });
  const hung = new Promise((resolve) => {
    if (kind === 'given') return void diskEnv.proxy.fault('create', resolve);
    diskEnv.arm.intercept = (call, pass) => {
      if (call.kind !== 'put') return pass();
      diskEnv.arm.intercept = (_, later) => later();
      return new Promise(() => resolve());
    };
  });
  // Only the end of the term can end the call, and the next term begins only when it has ended.
  const service = await diskEnv.start({ leaseDuration: '3s', azureTimeout: '1h' });
  await diskEnv.claim('data', { storageClassName });
  await hung;
  const lease = `/apis/coordination.k8s.io/v1/namespaces/${testEnv.ownNamespace}/leases/podtender-disk-provisioner`;
  await testEnv.api('PATCH', lease, { spec: { holderIdentity: 'other', leaseDurationSeconds: 1 } });

  const { uri } = await diskEnv.bound('data');
  expect([service.log().includes('no longer leading'), await diskEnv.blobs()]).toEqual([true, [uri]]);
});
