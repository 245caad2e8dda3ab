import { buildFooter, GIB } from '@podtender/disks';
import { expect } from 'vitest';
import { VOLUMES } from '../../support/disk-env.ts';
import { kubectl, scratchFile, succeeds } from '../../support/helm.ts';
import { eventually } from '../../support/test-env.ts';
import { expectWhole, fill, test } from './fixtures.ts';

const json = async (testEnv, ...args) => JSON.parse((await testEnv.cli('disks', ...args, '-o', 'json')).stdout);

test('disks lists them with their leases, accounts says how full, and audit finds what is amiss and deletes nothing', async ({
  testEnv,
  diskEnv,
}) => {
  await (await diskEnv.start()).ready();
  const given = await diskEnv.disk('given', { storage: '2Gi' });
  const pooled = await diskEnv.disk('pooled', { storageClassName: await diskEnv.addClass({ kind: 'Shared' }) });
  await diskEnv.attach(pooled.blob, 'node-3');
  const item = ({ name, claim, account, uri }, more) => ({
    volume: name,
    claim: `${testEnv.namespace}/${claim.metadata.name}`,
    account,
    uri,
    ...more,
  });
  const items = [
    item(given, { sizeGiB: 2, leased: false }),
    item(pooled, { sizeGiB: 1, leased: true, node: 'node-3' }),
  ];
  await testEnv.checkpoint(undefined, 'persistentvolumes', '');
  expect(await json(testEnv)).toEqual({ items: expect.arrayContaining(items), synced: true });
  expect((await testEnv.cli('disks')).stdout).toMatch(
    new RegExp(`^${pooled.name} +${testEnv.namespace}/pooled +${pooled.account} +1Gi +node-3$`, 'm'),
  );
  const { stdout } = await testEnv.cli('disks', 'accounts');
  expect(stdout).toMatch(new RegExp(`^${pooled.account} +Shared +Standard_LRS +westeurope +1/60 +1Gi$`, 'm'));
  expect(stdout).toMatch(new RegExp(`^${given.account} +Secret +- +- +1 +2Gi$`, 'm'));
  expect(await testEnv.cli('disks', 'audit')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Every volume has its blob'),
  });

  await testEnv.api('PATCH', `${VOLUMES}/${pooled.name}`, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  await diskEnv.deleteClaim('pooled');
  await testEnv.api('DELETE', `${VOLUMES}/${pooled.name}`);
  await diskEnv.gone(pooled.name);
  await given.blob.delete();
  const audit = await testEnv.cli('disks', 'audit', '-o', 'json');
  expect([audit.code, audit.stderr]).toEqual([
    1,
    'podtender: orphaned blobs: 1, missing blobs: 1; nothing was deleted\n',
  ]);
  expect(JSON.parse(audit.stdout).items).toEqual(
    expect.arrayContaining([
      { problem: 'orphan', uri: pooled.uri, volume: null, claim: `${testEnv.namespace}/pooled`, sizeGiB: 1 },
      { problem: 'missing', uri: given.uri, volume: given.name, claim: `${testEnv.namespace}/given`, sizeGiB: 2 },
    ]),
  );
  expect(await diskEnv.blobs()).toEqual([pooled.uri]);

  await diskEnv.service.stop();
  expect(await testEnv.cli('disks', 'audit')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('disk-provisioner is not running'),
  });
});

test("the old controller's disk is imported, gets a SAS, can grow, and is kept whatever its policy", async ({
  testEnv,
  diskEnv,
}) => {
  await (await diskEnv.start({ azureSecret: 'account' })).ready();
  await diskEnv.container().createIfNotExists();
  const name = `${diskEnv.installation}-dynamic-PVC_1.vhd`;
  const uri = `${diskEnv.endpoint()}/vhds/${name}`;
  const blob = diskEnv.blob(uri);
  const importing = (target, ...flags) => testEnv.cli('disks', 'import', target, '-n', testEnv.namespace, ...flags);
  expect(await importing(uri)).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('there is no blob'),
  });
  expect(await importing(`${uri}?sig=hunter2`)).toMatchObject({
    code: 2,
    stderr: expect.not.stringContaining('hunter2'),
  });
  await blob.create(GIB + 512, { metadata: { createdby: 'k8sAzureDataDisk' } });
  expect((await importing(uri)).stderr).toContain('is not a disk: its last 512 bytes are not a VHD footer');
  await blob.uploadPages(buildFooter(GIB), GIB, 512);
  const intact = await fill(blob);

  const manifests = await succeeds(importing(uri, '--claim', 'old', '--class', diskEnv.given));
  await succeeds(kubectl('apply', '-f', scratchFile(manifests)));
  const { volume } = await diskEnv.bound('old');
  expect(volume.spec).toMatchObject({
    persistentVolumeReclaimPolicy: 'Retain',
    capacity: { storage: '1Gi' },
    csi: { volumeHandle: uri, fsType: 'ext4' },
  });
  await eventually(
    'a SAS that works',
    async () => (await fetch(`${uri}?${await diskEnv.sasOf(volume)}`, { method: 'HEAD' })).ok,
  );
  expect((await importing(uri)).stderr).toContain(`already has the volume ${volume.metadata.name}`);
  await diskEnv.resize('old', '2Gi');
  await testEnv.kubeEvent('old', 'FileSystemResizeRequired');
  expect(await diskEnv.ask('audit')).toEqual({ items: [], synced: true });

  await testEnv.api('PATCH', `${VOLUMES}/${volume.metadata.name}`, {
    spec: { persistentVolumeReclaimPolicy: 'Delete' },
  });
  await diskEnv.deleteClaim('old');
  expect((await diskEnv.volumeEvent(volume.metadata.name, 'VolumeKept')).message).toContain(uri);
  await testEnv.api('DELETE', `${VOLUMES}/${volume.metadata.name}`);
  await eventually('its record to go', async () => (await diskEnv.records()).length === 0);
  await expectWhole(blob, 2);
  await intact();
  expect((await blob.getProperties()).metadata).toEqual({ createdby: 'k8sAzureDataDisk' });
});

test("a retained disk is imported under its old claim and class, by the class's Secret, and a wrong class or a claim that exists is refused", async ({
  testEnv,
  diskEnv,
}) => {
  await (await diskEnv.start()).ready();
  const storageClassName = await diskEnv.addClass({ secretName: 'account' }, { reclaimPolicy: 'Retain' });
  const [{ name, uri }] = await Promise.all([diskEnv.disk('data', { storageClassName }), diskEnv.disk('taken')]);
  await diskEnv.deleteClaim('data');
  await testEnv.api('DELETE', `${VOLUMES}/${name}`);
  await diskEnv.gone(name);
  const importing = (...flags) => testEnv.cli('disks', 'import', uri, '-o', 'json', ...flags);
  const imported = async (...flags) => {
    const { stdout, stderr } = await importing(...flags);
    expect(stdout, stderr).not.toBe('');
    const [volume, claim] = JSON.parse(stdout).items;
    return [
      claim.metadata,
      claim.spec.storageClassName,
      volume.metadata.annotations['podtender.io/account-secret'],
      stderr,
    ];
  };
  const claim = { namespace: testEnv.namespace, name: 'data' };
  expect(await imported()).toEqual([claim, storageClassName, 'account', '']);
  expect(await imported('--class', diskEnv.given)).toEqual([claim, diskEnv.given, 'account', '']);
  for (const [flags, why] of [
    [['--class', 'absent'], 'there is no StorageClass absent'],
    [['--claim', 'taken', '-n', testEnv.namespace], '/taken exists'],
  ])
    expect(await importing(...flags)).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(why) });
  await diskEnv.deleteClass(storageClassName);
  expect(await imported()).toEqual([claim, '', 'account', expect.stringContaining('can never grow')]);
});
