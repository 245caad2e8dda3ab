import { deepStrictEqual, ok } from 'node:assert';
import { GIB, whyBadFooter } from '@podtender/disks';
import { unless } from '@podtender/kube';
import { DiskEnv } from '../../support/disk-env.ts';
import { eventually } from '../../support/test-env.ts';
import { blobWrite, exchangeOf } from './writes.ts';

const DATA = Buffer.alloc(512, 'data');
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();

async function prepare({ testEnv, azurite, onWrite }) {
  const diskEnv = await new DiskEnv(testEnv, azurite).open();
  diskEnv.proxy.fault(blobWrite, (given) => onWrite(blobWrite(given.call), exchangeOf(given)), Infinity);
  diskEnv.arm.intercept = ({ kind }, pass) => {
    if (kind !== 'put') return pass();
    return new Promise((resolve, reject) => {
      const drop = () => reject(new Error('dropped'));
      void onWrite('arm-put', { pass: () => resolve(pass()), drop, passUnanswered: () => pass().then(drop) });
    });
  };
  const settings = { inUseInterval: '300ms', sweepInterval: '2s' };
  return { diskEnv, settings, env: diskEnv.arm.environment, close: () => diskEnv.close() };
}

async function describeBlob(blob) {
  const { contentLength, leaseStatus, metadata } = await blob.getProperties();
  const [first, footer] = await Promise.all([0, contentLength - 512].map((at) => blob.downloadToBuffer(at, 512)));
  return [
    contentLength,
    leaseStatus,
    Object.keys(metadata).sort(),
    first.equals(DATA),
    whyBadFooter(footer, contentLength),
  ];
}

/** All that Kubernetes and Azure have. A cancelled record stays for a while by design, and stands for nothing. */
async function stateOf(diskEnv) {
  const [{ items }, volumes, records, uris] = await Promise.all([
    diskEnv.testEnv.api('GET', diskEnv.claims),
    diskEnv.volumes(),
    diskEnv.records(),
    diskEnv.blobs(),
  ]);
  deepStrictEqual(uris, volumes.map(({ spec }) => spec.csi.volumeHandle).sort(), 'a disk is lost or leaked');
  return {
    claims: sorted(
      items.map(({ metadata, status }) => [status.phase, metadata.finalizers, status.allocatedResourceStatuses]),
    ),
    volumes: sorted(
      volumes.map(({ metadata, spec, status }) => [status.phase, spec.capacity, metadata.finalizers.toSorted()]),
    ),
    records: sorted(
      records.flatMap(({ state, growing, sizeBytes }) => (state === 'cancelled' ? [] : [[state, growing, sizeBytes]])),
    ),
    blobs: sorted(await Promise.all(uris.map((uri) => describeBlob(diskEnv.blob(uri))))),
  };
}

const settled =
  (count) =>
  ({ claims, volumes, records }) =>
    [claims, volumes, records].every(({ length }) => length === count) &&
    !/Pending"\]|\["Pending|podtender|pending|true/.test([...claims, ...records].join());

/** `spec` gives the claim that is made, if one is. With `filled`, the disk `<name>-old` is there first, with data. */
function scenario({ filled, spec, begin, isOver, keepsData = true, ...more }) {
  return {
    ...more,
    remakes: Boolean(spec),
    async prepare({ diskEnv, testEnv }, name) {
      // Each start lists the accounts, and so many starts would use up Resource Manager's quota.
      diskEnv.arm.calls.length = diskEnv.proxy.calls.length = 0;
      const old = filled && (await diskEnv.disk(`${name}-old`));
      if (old) await old.blob.uploadPages(DATA, 0, 512);
      const claim = await spec?.(diskEnv, name);
      const create = () => diskEnv.claim(name, claim);
      return {
        begin: () => (begin ? begin(diskEnv, `${name}-old`) : create()),
        async remake() {
          await diskEnv.deleteClaim(name);
          await unless(testEnv.api('PATCH', `${diskEnv.claims}/${name}`, { metadata: { finalizers: null } }), 404);
          await create();
        },
        step: async () => old && keepsData && ok(await old.blob.exists(), 'a disk that is in use was deleted'),
        state: () => stateOf(diskEnv),
        isOver,
        async end() {
          await testEnv.api('DELETE', diskEnv.claims);
          await eventually('every disk to be deleted', async () => settled(0)(await stateOf(diskEnv)));
          await testEnv.api('DELETE', `${diskEnv.secrets}?labelSelector=podtender.io/disk-record`);
        },
      };
    },
  };
}

export const DISKS = {
  service: 'disk-provisioner',
  leads: true,
  lanes: 4,
  prepare,
  scenarios: {
    claim: scenario({ spec: () => ({}), isOver: settled(1), weight: 3 }),
    // Each run makes an account, and none is ever deleted.
    'new-account': scenario({
      spec: async (diskEnv, name) => ({
        storageClassName: await diskEnv.addClass({ kind: 'Dedicated', location: name }),
      }),
      isOver: settled(1),
      weight: 0,
    }),
    grow: scenario({
      filled: true,
      begin: (diskEnv, name) => diskEnv.resize(name, '2Gi'),
      isOver: (state) =>
        settled(1)(state) && state.claims[0].includes('NodeResizePending') && state.records[0].includes(2 * GIB),
      weight: 2,
    }),
    clone: scenario({
      filled: true,
      spec: (_, name) => ({ storage: '2Gi', dataSource: { kind: 'PersistentVolumeClaim', name: `${name}-old` } }),
      isOver: settled(2),
      weight: 2,
    }),
    delete: scenario({
      filled: true,
      keepsData: false,
      begin: (diskEnv, name) => diskEnv.deleteClaim(name),
      isOver: settled(0),
    }),
  },
};
