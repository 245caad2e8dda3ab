// Kills the provisioner after its writes.
import { expect } from 'vitest';
import { eventually } from '../../support/test-env.ts';
import { cloneOf, expectWhole, fill } from './fixtures.ts';

const SETTINGS = { lateCreateWindow: '300ms' };
const MEANWHILE = [{}, { deleted: true }, { wiped: true }, { deleted: true, wiped: true }];

async function filled(diskEnv, name, spec) {
  const disk = await diskEnv.disk(name, spec);
  return { ...disk, intact: await fill(disk.blob) };
}

const created = async (diskEnv, name) => expectWhole((await diskEnv.bound(name)).blob, 1);

const grown = async (diskEnv, name, { blob, intact }) => {
  await eventually(
    'the growth',
    async () => (await diskEnv.getClaim(name)).status.allocatedResourceStatuses?.storage === 'NodeResizePending',
  );
  await expectWhole(blob, 2);
  await intact();
};

/** `prepare` runs undisturbed, and `act` sets off the writes. Then `done` holds, or `deleted` if the claim was. */
export const OPERATIONS = {
  create: { writes: 7, act: (diskEnv, name) => diskEnv.claim(name), done: created },
  'create in a new account': {
    writes: 11,
    act: async (diskEnv, name) =>
      diskEnv.claim(name, { storageClassName: await diskEnv.addClass({ kind: 'Dedicated', location: name }) }),
    done: created,
  },
  grow: { writes: 12, prepare: filled, act: (diskEnv, name) => diskEnv.resize(name, '2Gi'), done: grown },
  'grow a retained disk': {
    writes: 12,
    prepare: async (diskEnv, name) =>
      filled(diskEnv, name, {
        storageClassName: await diskEnv.addClass({ secretName: 'account' }, { reclaimPolicy: 'Retain' }),
      }),
    act: (diskEnv, name) => diskEnv.resize(name, '2Gi'),
    done: grown,
    async deleted(diskEnv, _, { name, blob, intact }) {
      await eventually('a whole disk', async () => {
        await expectWhole(blob, parseInt((await diskEnv.getVolume(name)).spec.capacity.storage));
        return true;
      });
      await intact();
    },
  },
  clone: {
    writes: 17,
    prepare: (diskEnv, name) => filled(diskEnv, `${name}-source`),
    act: (diskEnv, name) => diskEnv.claim(name, cloneOf(`${name}-source`, { storage: '2Gi' })),
    async done(diskEnv, name, source) {
      const { blob } = await diskEnv.bound(name);
      await expectWhole(blob, 2);
      await source.intact(blob);
      await this.deleted(diskEnv, name, source);
    },
    deleted: (diskEnv, name, { intact }) => diskEnv.bound(`${name}-source`).then(() => intact()),
  },
  delete: {
    writes: 4,
    prepare: filled,
    act: (diskEnv, name) => diskEnv.deleteClaim(name),
    done: (diskEnv, _, { name }) => diskEnv.gone(name),
  },
};

/** Counts the writes to Kubernetes, Azure's blobs and Resource Manager, and kills after the one that `at` names. */
function tripwire(diskEnv) {
  const { testEnv, proxy, arm, killAfter } = diskEnv;
  const wire = { writes: 0, at: 0 };
  const trips = (isWrite) => isWrite && ++wire.writes === wire.at;
  testEnv.proxy.fault(
    ({ method, path }) => trips(method !== 'GET' && !/\/(leases|events)/.test(path)),
    killAfter,
    Infinity,
  );
  proxy.fault(({ method }) => trips(method === 'PUT' || method === 'DELETE'), killAfter, Infinity);
  arm.intercept = async ({ kind }, pass) => {
    const answer = await pass();
    if (trips(kind === 'put')) diskEnv.service.signal('SIGKILL');
    return answer;
  };
  return wire;
}

/** By Kubernetes and Azure themselves, and then by the audit. */
async function expectSettled(diskEnv) {
  await eventually('one blob and one record for each volume', async () => {
    const volumes = await diskEnv.volumes();
    const uris = volumes.map(({ spec }) => spec.csi.volumeHandle).sort();
    const records = (await diskEnv.records())
      .map(({ state, growing, uri }) => (state === 'made' && !growing ? uri : state))
      .sort();
    const { items: claims } = await diskEnv.testEnv.api('GET', diskEnv.claims);
    const kept = volumes.filter(
      ({ spec }) =>
        spec.persistentVolumeReclaimPolicy === 'Retain' ||
        claims.some(({ metadata }) => metadata.uid === spec.claimRef.uid),
    );
    expect([await diskEnv.blobs(), records, kept.length]).toEqual([uris, uris, uris.length]);
    expect(JSON.stringify(claims.map(({ metadata }) => metadata.finalizers))).not.toContain('podtender');
    return true;
  });
  // An audit that has lost a connection says so, and is asked again.
  const audit = await eventually('a synced audit', () => diskEnv.ask('audit').then((each) => each.synced && each));
  expect(audit.items).toEqual([]);
}

const variantsOf = (what) => MEANWHILE.filter(({ deleted }) => !(deleted && what === 'delete'));

const everyCase = (what, writes) =>
  variantsOf(what).flatMap((variant) =>
    Array.from({ length: writes }, (_, index) => ({ after: index + 1, ...variant })),
  );

export async function killDuring(what, diskEnv) {
  const { testEnv } = diskEnv;
  testEnv.spawn('disk-provisioner');
  const operation = OPERATIONS[what];
  const wire = tripwire(diskEnv);
  await diskEnv.start(SETTINGS);
  const bystander = await filled(diskEnv, 'bystander');
  const begin = async (name, at) => {
    const prepared = await operation.prepare?.(diskEnv, name);
    Object.assign(wire, { writes: 0, at });
    await operation.act(diskEnv, name);
    return prepared;
  };

  await operation.done(diskEnv, 'undisturbed', await begin('undisturbed', 0));
  await expectSettled(diskEnv);
  expect(wire.writes, 'the writes that the matrix covers').toBe(operation.writes);

  for (const { after, deleted, wiped } of everyCase(what, operation.writes)) {
    const name = `after${after}${deleted ? 'deleted' : ''}${wiped ? 'wiped' : ''}`;
    // Each start lists the accounts, and so many starts would use up Resource Manager's quota.
    diskEnv.arm.calls.length = 0;
    const prepared = await begin(name, after);
    await eventually(`the kill ${name}`, () => !diskEnv.service.running);
    wire.at = 0;
    if (deleted) await diskEnv.deleteClaim(name);
    if (wiped) await testEnv.nats.wipe();
    await diskEnv.restart(SETTINGS);
    if (deleted) await eventually(`${name} to go`, async () => !(await diskEnv.getClaim(name)));
    await operation[deleted ? 'deleted' : 'done']?.(diskEnv, name, prepared);
    await expectSettled(diskEnv);
  }
  await bystander.intact();
}
