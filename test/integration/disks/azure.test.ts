// Azure's answers that Azurite never gives, as its REST reference has them.
import { GIB, tierToCreate, tierToGrow } from '@podtender/disks';
import { expect } from 'vitest';
import { refuse } from '../../support/blob-proxy.ts';
import { eventually } from '../../support/test-env.ts';
import { cloneOf, expectWhole, fill, test } from './fixtures.ts';

test('a clone finishes while a third of its requests get 503, and writes each range once', async ({ diskEnv }) => {
  await diskEnv.start();
  const source = await diskEnv.disk('source');
  const intact = await fill(source.blob, 40 * 2 ** 20);
  let calls = 0;
  diskEnv.proxy.fault(() => ++calls % 3 === 0, refuse(503, 'ServerBusy'), Infinity);
  await diskEnv.claim('copy', cloneOf('source'));
  const copy = await diskEnv.bound('copy');
  await intact(copy.blob);
  await expectWhole(copy.blob, 1);
  // Twelve ranges, and the footer.
  expect(
    diskEnv.proxy.of('page').filter(({ path, status }) => status === 201 && path.includes(copy.name)),
  ).toHaveLength(13);
});

test('a copy that fails goes on from where it was', async ({ diskEnv }) => {
  await diskEnv.start();
  const source = await diskEnv.disk('source');
  const intact = await fill(source.blob, 40 * 2 ** 20);
  const ranges = () => diskEnv.proxy.of('page').map(({ headers }) => headers['x-ms-range']);
  diskEnv.proxy.fault(({ kind }) => kind === 'page' && ranges().length === 9, refuse(500, 'OperationTimedOut'));
  await diskEnv.claim('copy', cloneOf('source'));
  await intact((await diskEnv.bound('copy')).blob);
  expect(ranges().filter((range) => range.startsWith('bytes=0-'))).toHaveLength(1);
});

test('a SAS suits an account whose expiration policy blocks any that lacks a start or lasts over seven days', async ({
  diskEnv,
}) => {
  await diskEnv.start();
  const { uri, volume } = await diskEnv.disk('data');
  const breaksPolicy = ({ query }) =>
    query.has('sig') && !(Date.parse(query.get('se')) - Date.parse(query.get('st')) <= 7 * 86_400_000);
  diskEnv.proxy.fault(breaksPolicy, refuse(403, 'AuthorizationFailure'), Infinity);
  expect((await fetch(`${uri}?${await diskEnv.sasOf(volume)}`, { method: 'HEAD' })).status).toBe(200);
});

test('a small Premium disk is made with its tier, which is raised before it grows past that', async ({ diskEnv }) => {
  const { proxy } = diskEnv;
  let tier;
  const noteTier = ({ headers }) => ((tier = headers['x-ms-access-tier']), delete headers['x-ms-access-tier']);
  proxy.fault('account', ({ pass }) => pass({ 'x-ms-sku-name': 'Premium_LRS' }), Infinity);
  // A signature covers the header, and Azurite refuses it, so the blob is made beside the proxy.
  proxy.fault('create', async ({ call, response }) => {
    noteTier(call);
    await diskEnv.container().createIfNotExists();
    const { etag } = await diskEnv
      .container()
      .getPageBlobClient(call.path.split('/').at(-1))
      .create(GIB + 512);
    response.writeHead(201, { etag }).end();
  });
  proxy.fault(
    'read',
    ({ pass }) => pass(tier && { 'x-ms-access-tier': tier, 'x-ms-access-tier-inferred': 'false' }),
    Infinity,
  );
  proxy.fault('tier', ({ call, response }) => (noteTier(call), response.end()), Infinity);
  proxy.fault(
    ({ kind }) => kind === 'resize' && tier === 'P4',
    refuse(409, 'ContentLengthLargerThanTierLimit'),
    Infinity,
  );
  await diskEnv.start();
  const { blob } = await diskEnv.disk('raw', { volumeMode: 'Block' });
  expect(tier).toBe('P4');
  await diskEnv.resize('raw', '100Gi');
  await eventually('the new size', async () => (await diskEnv.getClaim('raw')).status.capacity.storage === '100Gi');
  expect(tier).toBe('P10');
  await expectWhole(blob, 100);
  await blob.delete();
  expect([31, 32, 63, 64].map((gib) => tierToCreate(gib * GIB + 512))).toEqual(['P4', 'P6', 'P6', undefined]);
  expect([undefined, 'Hot', 'P30', 'P6'].map((each) => tierToGrow(each, 200 * GIB))).toEqual([
    undefined,
    undefined,
    undefined,
    'P15',
  ]);
});

test('a claim is told that its account keeps versions', async ({ testEnv, diskEnv }) => {
  diskEnv.proxy.fault('create', ({ pass }) => pass({ 'x-ms-version-id': '2026-01-01T00:00:00.0000000Z' }), Infinity);
  await diskEnv.start();
  await diskEnv.disk('data');
  expect(await testEnv.kubeEvent('data', 'BlobVersioningOn')).toMatchObject({
    type: 'Warning',
    message: expect.stringContaining(diskEnv.account),
  });
});
