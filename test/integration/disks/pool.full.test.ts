import { randomBytes } from 'node:crypto';
import { createBlank } from '@podtender/azure-disks';
import { GIB, METADATA } from '@podtender/disks';
import { Authority, Azurite, FakeResourceManager, refusal } from '@podtender/sandbox';
import { expect } from 'vitest';
import { answer } from '../../support/api-proxy.ts';
import { refuse } from '../../support/blob-proxy.ts';
import { FULL } from '../../support/fixtures.ts';
import { eventually, execute } from '../../support/test-env.ts';
import { expectWhole, test } from './fixtures.ts';

const unique = (prefix) => prefix + randomBytes(6).toString('hex');

/** An account that is already in the group, with some of this installation's blobs. It is in the pool unless `tags` says not. */
async function addAccount(diskEnv, name, { disks = 0, sku = 'Standard_LRS', ...more } = {}) {
  const tags = { 'podtender-installation': diskEnv.installation, 'podtender-kind': 'Shared' };
  await diskEnv.arm.accounts.add(name, { location: 'westeurope', sku: { name: sku }, tags, ...more });
  for (let each = 0; each < disks; each++) {
    const metadata = { [METADATA.installation]: diskEnv.installation, [METADATA.claimUid]: `${name}-${each}` };
    await createBlank(diskEnv.container(name), { name: `old-${each}.vhd`, sizeBytes: GIB, metadata });
  }
  return name;
}

const shared = async (diskEnv, parameters) => ({
  storageClassName: await diskEnv.addClass({ kind: 'Shared', ...parameters }),
});
const counts = (disks) =>
  [...new Set(disks.map(({ account }) => account))].map(
    (name) => disks.filter(({ account }) => account === name).length,
  );

test('a class without parameters gets a private Standard account of the pool, and others what they ask for', async ({
  diskEnv,
}) => {
  const foreign = [
    await addAccount(diskEnv, unique('dsbackup'), { tags: {} }),
    await addAccount(diskEnv, unique('private'), { tags: {}, properties: { publicNetworkAccess: 'Disabled' } }),
    await addAccount(diskEnv, unique('ds'), {
      tags: { 'podtender-installation': 'another', 'podtender-kind': 'Shared' },
    }),
    await addAccount(diskEnv, unique('ds'), { location: 'eastus' }),
  ];
  const service = await diskEnv.start();
  const plain = await diskEnv.disk('plain', { storage: '1.2Gi', storageClassName: await diskEnv.addClass() });
  expect((await plain.blob.getProperties()).contentLength).toBe(2147484160);
  await expectWhole(plain.blob, 2);
  expect(plain.account).toMatch(/^ds[0-9a-f]{21}$/);
  expect(diskEnv.arm.accounts.all.get(plain.account)).toMatchObject({
    sku: { name: 'Standard_LRS' },
    kind: 'StorageV2',
    location: 'westeurope',
    tags: { 'podtender-installation': diskEnv.installation },
    properties: { supportsHttpsTrafficOnly: true, allowBlobPublicAccess: false, minimumTlsVersion: 'TLS1_2' },
  });
  expect((await diskEnv.container(plain.account).getProperties()).blobPublicAccess).toBeUndefined();

  const premium = await diskEnv.disk('premium', {
    storageClassName: await diskEnv.addClass({ SKUNAME: 'Premium_LRS' }),
  });
  expect(diskEnv.arm.accounts.all.get(premium.account).sku.name).toBe('Premium_LRS');
  const dedicated = await diskEnv.manyDisks(3, { storageClassName: await diskEnv.addClass({ kind: 'Dedicated' }) });
  expect([counts(dedicated), dedicated[0].account.slice(0, 2)]).toEqual([[3], 'dd']);
  expect(diskEnv.armCalls('put')).toHaveLength(3);
  expect([...diskEnv.arm.calls, ...diskEnv.proxy.calls].filter(({ account }) => foreign.includes(account))).toEqual([]);
  expect(service.log()).not.toContain(diskEnv.keyOf(plain.account));
  expect(service.log()).not.toContain(diskEnv.arm.signIn.secret);
});

test('a named account is used as it is, and one that will not do is named in an Event', async ({
  testEnv,
  diskEnv,
}) => {
  const [good, lake] = [
    await addAccount(diskEnv, unique('mine'), { tags: {} }),
    await addAccount(diskEnv, unique('lake'), { tags: {}, properties: { isHnsEnabled: true } }),
  ];
  await diskEnv.start();
  const named = async (storageAccount, more) => ({
    storageClassName: await diskEnv.addClass({ kind: 'Dedicated', storageAccount, ...more }),
  });
  expect((await diskEnv.disk('good', await named(good))).account).toBe(good);
  for (const [name, spec, why] of [
    ['absent', await named('nosuchaccount'), 'there is no storage account nosuchaccount in the resource group sandbox'],
    ['lake', await named(lake), 'cannot hold page blobs'],
    ['slow', await named(good, { skuName: 'Premium_LRS' }), 'is Standard_LRS, but the class asks for Premium_LRS'],
  ]) {
    await diskEnv.claim(name, spec);
    expect((await testEnv.kubeEvent(name, 'ProvisioningFailed')).message).toContain(why);
  }
  expect([diskEnv.armCalls('put'), await diskEnv.records()]).toMatchObject([[], [{ account: good }]]);
});

test('40 claims at once, with two replicas and an empty pool, make two accounts', async ({ diskEnv }) => {
  await Promise.all([await diskEnv.start(), await diskEnv.start()].map((service) => service.ready()));
  const disks = await diskEnv.manyDisks(40, await shared(diskEnv));
  expect([counts(disks).length, diskEnv.armCalls('put').length, (await diskEnv.volumes()).length]).toEqual([2, 2, 40]);
  expect(await diskEnv.blobs()).toEqual(disks.map(({ uri }) => uri).sort());
});

test('claims wait for an account that is being created, through a restart, and it is asked for once', async ({
  diskEnv,
}) => {
  diskEnv.testEnv.spawn('disk-provisioner');
  Object.assign(diskEnv.arm.options, { creationMs: 4000, retryAfterSeconds: 1 });
  await diskEnv.start({ concurrency: 1 });
  const waiting = diskEnv.manyDisks(5, await shared(diskEnv));
  await eventually('a look at the creation', () => diskEnv.armCalls('operation').length > 0);
  expect(diskEnv.armCalls('operation')[0].at - diskEnv.armCalls('put')[0].at).toBeGreaterThanOrEqual(1000);
  await diskEnv.restart({ concurrency: 1 });
  const disks = await waiting;
  expect([counts(disks), diskEnv.armCalls('put').length]).toEqual([[5], 1]);
  expect(diskEnv.proxy.calls[0].at).toBeGreaterThanOrEqual(diskEnv.arm.accounts.all.get(disks[0].account).readyAt);
});

test('a name that is taken gives way to another, and the records follow', async ({ diskEnv }) => {
  diskEnv.arm.options.isTaken = (name) => name === diskEnv.armCalls('put')[0].account;
  await diskEnv.start();
  const disks = await diskEnv.manyDisks(3, await shared(diskEnv));
  const [taken, free] = diskEnv.armCalls('put');
  expect([taken.status, free.status, diskEnv.arm.accounts.all.size]).toEqual([409, 202, 1]);
  expect([...disks, ...(await diskEnv.records())].map(({ account }) => account)).toEqual(Array(6).fill(free.account));
});

test('a creation that Azure refuses is told to its claims, which can be deleted or given a better class', async ({
  testEnv,
  diskEnv,
}) => {
  const denied = refusal(403, 'RequestDisallowedByPolicy', 'That region is not allowed.');
  diskEnv.arm.intercept = ({ kind, account }, pass) =>
    kind === 'put' && account === diskEnv.armCalls('put')[0].account ? denied : pass();
  await diskEnv.start();
  const storageClassName = await diskEnv.addClass({ kind: 'Dedicated', location: 'Far Away' });
  for (const name of ['kept', 'dropped']) await diskEnv.claim(name, { storageClassName });
  for (const name of ['kept', 'dropped'])
    expect((await testEnv.kubeEvent(name, 'ProvisioningFailed')).message).toContain('That region is not allowed');
  await diskEnv.deleteClaim('dropped');
  await eventually('it to go', async () => !(await diskEnv.getClaim('dropped')));
  await diskEnv.deleteClass(storageClassName);
  await diskEnv.addClass({ kind: 'Dedicated' }, { name: storageClassName });
  const { account } = await diskEnv.bound('kept');
  expect(await diskEnv.records()).toMatchObject([{ account, managed: { location: 'westeurope' } }]);
});

test('a crash between blob and footer is finished in the recorded account, though another is emptier', async ({
  diskEnv,
}) => {
  diskEnv.testEnv.spawn('disk-provisioner');
  const first = await addAccount(diskEnv, unique('dsb'), { disks: 1 });
  diskEnv.proxy.fault('create', diskEnv.killAfter);
  await diskEnv.start();
  await diskEnv.claim('data', await shared(diskEnv));
  await diskEnv.service.exited;
  await addAccount(diskEnv, unique('dsa'));
  await diskEnv.restart();
  const { account, blob } = await diskEnv.bound('data');
  await expectWhole(blob, 1);
  expect([account, (await diskEnv.blobs()).length]).toEqual([first, 2]);
});

test('a failure of Resource Manager is never taken for an absent account', async ({ testEnv, diskEnv }) => {
  const failing = new Set(['list', 'get']);
  diskEnv.arm.intercept = ({ kind }, pass) => (failing.has(kind) ? refusal(500, 'InternalError', 'It broke.') : pass());
  await diskEnv.start();
  await diskEnv.claim('data', await shared(diskEnv));
  expect((await testEnv.kubeEvent('data', 'ProvisioningFailed')).message).toBe(
    'cannot list the storage accounts of sandbox: Azure answered 500 InternalError: It broke',
  );
  expect(await diskEnv.records()).toEqual([]);
  failing.delete('list');
  await eventually('a second failed read', () => diskEnv.armCalls('get').length > 1);
  expect(diskEnv.armCalls('put')).toEqual([]);
  failing.clear();
  await diskEnv.bound('data');
});

test(
  'Retry-After is kept to, and calls grow with accounts, not with claims',
  { timeout: 400_000 },
  async ({ diskEnv }) => {
    const [claims, seconds] = FULL ? [200, 16] : [30, 2];
    const disksPerAccount = FULL ? 60 : 20;
    diskEnv.arm.intercept = (call, pass) =>
      call === diskEnv.armCalls('put')[1] ? refusal(429, 'TooManyRequests', 'Slow down.', seconds) : pass();
    await diskEnv.start({ disksPerAccount });
    const disks = await diskEnv.manyDisks(claims, await shared(diskEnv));
    const accounts = Math.ceil((2 * claims) / disksPerAccount);
    const throttled = diskEnv.arm.calls.filter(({ status }) => status === 429);
    // Calls that were on their way when the answer came cannot know of it.
    const early = diskEnv.arm.calls.filter(
      ({ at }) => at > throttled[0].at + 1000 && at < throttled[0].at + seconds * 1000,
    );
    const [, retry] = diskEnv.armCalls('put').filter(({ account }) => account === throttled[0].account);
    expect([throttled.length, early, counts(disks).length]).toEqual([1, [], accounts]);
    expect(retry.at - throttled[0].at).toBeGreaterThanOrEqual(seconds * 1000);
    expect([diskEnv.armCalls('list').length, diskEnv.armCalls('keys').length]).toEqual([1, accounts]);
    expect(diskEnv.arm.calls.length).toBeLessThanOrEqual(8 * accounts);
  },
);

test('the first key is used wherever it is listed, and when it is replaced every SAS is signed again', async ({
  diskEnv,
  azurite,
}) => {
  await diskEnv.start({ sweepInterval: '300ms' });
  const disks = [await diskEnv.disk('pooled', await shared(diskEnv))];
  const works = async ({ uri, volume }) =>
    (await fetch(`${uri}?${await diskEnv.sasOf(volume)}`, { method: 'HEAD' })).ok;
  const old = await diskEnv.sasOf(disks[0].volume);
  await azurite.rotateKey(disks[0].account);
  expect((await fetch(`${disks[0].uri}?${old}`, { method: 'HEAD' })).status).toBe(403);
  disks.push(await diskEnv.disk('later', await shared(diskEnv)));
  for (const disk of disks) await eventually('a SAS that works', () => works(disk));
  expect(diskEnv.armCalls('keys')).toHaveLength(2);
});

test('a pool that may not grow uses what room it has, counted over every page, and then says that it is full', async ({
  testEnv,
  diskEnv,
}) => {
  Object.assign(diskEnv.arm.options, { pageSize: 40 });
  diskEnv.proxy.pageSize = 11;
  for (let each = 0; each < 99; each++) await addAccount(diskEnv, unique('dsp'), { sku: 'Premium_LRS' });
  const standard = await addAccount(diskEnv, unique('dss'), { disks: 30 });
  await createBlank(diskEnv.container(standard), { name: 'foreign.vhd', sizeBytes: GIB });
  await diskEnv.start({ disksPerAccount: 31 });
  const spec = await shared(diskEnv);
  const last = await diskEnv.disk('last', spec);
  expect([last.account, diskEnv.armCalls('list').length, diskEnv.proxy.of('list').length]).toEqual([standard, 3, 3]);

  await diskEnv.claim('one-too-many', spec);
  expect((await testEnv.kubeEvent('one-too-many', 'ProvisioningFailed')).message).toContain('the shared pool is full');
  expect([await testEnv.kubeEvents('one-too-many'), await diskEnv.records(), diskEnv.armCalls('put')]).toMatchObject([
    [{}],
    [{}],
    [],
  ]);
});

test('a slot is freed once and only when its blob is gone: not by Retain, a failed delete or a restart', async ({
  testEnv,
  diskEnv,
}) => {
  testEnv.spawn('disk-provisioner');
  const settings = { disksPerAccount: 3, maxAccounts: 1, sweepInterval: '300ms' };
  await diskEnv.start(settings);
  const spec = await shared(diskEnv);
  const [retained, stubborn, vanished] = await diskEnv.manyDisks(3, spec);
  const isFull = async (name) => {
    await diskEnv.claim(name, spec);
    expect((await testEnv.kubeEvent(name, 'ProvisioningFailed')).message).toContain('the shared pool is full');
  };
  await testEnv.api('PATCH', `/api/v1/persistentvolumes/${retained.name}`, {
    spec: { persistentVolumeReclaimPolicy: 'Retain' },
  });
  await diskEnv.deleteClaim('many-0');
  await eventually(
    'its finalizer to go',
    async () => !(await diskEnv.getVolume(retained.name)).metadata.finalizers.join().includes('external-provisioner'),
  );
  await testEnv.api('DELETE', `/api/v1/persistentvolumes/${retained.name}`);
  await eventually('its record to go', async () => (await diskEnv.records()).length === 2);
  await isFull('first');

  await vanished.blob.delete();
  testEnv.proxy.fault(
    ({ method, path }) => method === 'DELETE' && path.endsWith(`volumes/${vanished.name}`),
    answer(500),
  );
  await diskEnv.deleteClaim('many-2');
  await diskEnv.gone(vanished.name);
  await diskEnv.bound('first');

  const lift = diskEnv.proxy.fault('delete', refuse(500, 'InternalError'), Infinity);
  await testEnv.crash(diskEnv.service);
  await diskEnv.deleteClaim('many-1');
  await diskEnv.start(settings);
  expect((await diskEnv.volumeEvent(stubborn.name, 'VolumeFailedDelete')).message).toContain('500 InternalError');
  await isFull('second');
  expect((await diskEnv.getVolume(stubborn.name)).metadata.finalizers).toContain(
    'external-provisioner.volume.kubernetes.io/finalizer',
  );
  lift();
  await diskEnv.bound('second');
  expect([await retained.blob.exists(), await stubborn.blob.exists()]).toEqual([true, false]);
});

test('an account that cannot be read is skipped, and is no reason to create another', async ({ diskEnv }) => {
  const [walled, open] = [
    await addAccount(diskEnv, unique('dsa')),
    await addAccount(diskEnv, unique('dsb'), { disks: 3 }),
  ];
  diskEnv.proxy.fault(({ account }) => account === walled, refuse(403, 'AuthorizationFailure'), Infinity);
  await diskEnv.start({ disksPerAccount: 4 });
  expect([(await diskEnv.disk('data', await shared(diskEnv))).account, diskEnv.armCalls('put')]).toEqual([open, []]);
  expect(await diskEnv.ask('audit')).toMatchObject({
    synced: false,
    reason: expect.stringContaining("the account's firewall"),
  });
});

test('with shared keys off it works by token, under workload identity, and says which role it lacks', async ({
  testEnv,
  diskEnv,
}) => {
  testEnv.spawn('disk-provisioner');
  const { workDir } = testEnv;
  const authority = await Authority.create();
  const { key, certificate } = await authority.issue('CN=Azurite', ['127.0.0.1']);
  const azurite = await Azurite.start(workDir, {
    tls: { key: workDir.write('azurite.key', key), cert: workDir.write('azurite.crt', certificate) },
  });
  const arm = await FakeResourceManager.start(workDir, azurite);
  Object.assign(arm.options, { creationMs: 0, retryAfterSeconds: 0 });
  const trust = { NODE_EXTRA_CA_CERTS: workDir.write('azurite-ca.crt', authority.certificate) };
  const env = { ...arm.environment, ...trust, PODTENDER_AZURE_CLIENT_SECRET: '' };
  await diskEnv.start(
    {
      azureCredential: 'workload-identity',
      azureTokenFile: workDir.write('token', arm.signIn.secret),
      disableSharedKeys: true,
    },
    { env },
  );
  await diskEnv.claim('data', await shared(diskEnv));
  const volume = await eventually('its volume', async () => (await diskEnv.volumes())[0]);
  const sas = await diskEnv.sasOf(volume);
  const head = 'fetch(process.argv[1], { method: "HEAD" }).then(({ status }) => console.log(status))';
  expect(
    (await execute(process.execPath, ['-e', head, `${volume.spec.csi.volumeHandle}?${sas}`], { env: trust })).stdout,
  ).toBe('200\n');
  expect(Object.fromEntries(new URLSearchParams(sas))).toMatchObject({
    skoid: arm.signIn.clientId,
    spr: 'https',
    sp: 'rw',
  });
  expect([...arm.accounts.all.values()]).toMatchObject([{ properties: { allowSharedKeyAccess: false } }]);

  // Azurite has no roles. It refuses a token from an issuer that it does not know, with the same status.
  arm.signIn.issuer = 'https://elsewhere.example';
  await arm.accounts.add('locked', { location: 'westeurope', properties: { allowSharedKeyAccess: false } });
  await testEnv.crash(diskEnv.service);
  await diskEnv.start({}, { env: { ...arm.environment, ...trust } });
  await diskEnv.claim('locked', { storageClassName: await diskEnv.addClass({ storageAccount: 'locked' }) });
  expect((await testEnv.kubeEvent('locked', 'ProvisioningFailed')).message).toContain(
    'needs the role Storage Blob Data Contributor',
  );
  expect([
    arm.accounts.all.size,
    arm.calls.filter(({ kind }) => kind === 'keys'),
    (await diskEnv.records()).length,
  ]).toEqual([2, [], 1]);
  arm.close();
});

test('a wrong client secret is told to the claim, and not repeated', async ({ testEnv, diskEnv }) => {
  const service = await diskEnv.start({ azureClientSecret: 'hunter2' });
  await diskEnv.claim('data', await shared(diskEnv));
  const { message } = await testEnv.kubeEvent('data', 'ProvisioningFailed');
  expect(message).toContain('Invalid client secret');
  expect(message + service.log()).not.toContain('hunter2');
});
