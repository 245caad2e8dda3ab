import { describe, expect, test } from 'vitest';
import { judgeClaim, judgeExpansion, judgeVolume, readParameters, RECLAIM_FINALIZER, statusFor } from './index.ts';

const DRIVER = 'blobdisk.podtender.io';
const classOf = (more) => ({ metadata: { name: 'disks', uid: 'c' }, provisioner: DRIVER, ...more });
const claimOf = ({ storage = '1Gi', limits, metadata, status, ...spec } = {}) => ({
  metadata: {
    namespace: 'a',
    name: 'data',
    uid: 'u',
    annotations: { 'volume.kubernetes.io/storage-provisioner': DRIVER },
    ...metadata,
  },
  spec: {
    accessModes: ['ReadWriteOnce'],
    storageClassName: 'disks',
    resources: { requests: { storage }, limits },
    ...spec,
  },
  status,
});

describe('parameters', () => {
  test.for([
    [{}, { fsType: 'ext4' }],
    [
      { SKUNAME: 'premium_lrs', Kind: 'shared' },
      { kind: 'Shared', sku: 'Premium_LRS', fsType: 'ext4' },
    ],
    [
      { storageAccountType: 'Standard_GRS', skuName: 'Standard_GRS' },
      { sku: 'Standard_GRS', fsType: 'ext4' },
    ],
    [
      { kind: 'Shared', location: 'eastus', storageAccount: 'mine' },
      { kind: 'Shared', fsType: 'ext4' },
    ],
    [
      { location: 'West Europe', fsType: 'XFS\r' },
      { kind: 'Dedicated', location: 'westeurope', fsType: 'xfs' },
    ],
    [
      { storageAccount: ' Mine ', cachingMode: 'None', zoned: 'false', skuName: '' },
      { kind: 'Dedicated', storageAccount: 'mine', fsType: 'ext4' },
    ],
    [
      { secretName: 'azure', 'csi.storage.k8s.io/fstype': 'xfs' },
      { secretName: 'azure', fsType: 'xfs' },
    ],
  ])('%j are read', ([parameters, expected]) => {
    expect(readParameters({ parameters })).toEqual(expected);
  });

  test.for([
    [{ skuu: 'x' }, 'there is no parameter "skuu"; there are kind, skuName'],
    [{ constructor: 'x' }, 'there is no parameter "constructor"'],
    [{ skuName: 'StandardSSD_LRS' }, 'skuName is "StandardSSD_LRS", but must be Standard_LRS or'],
    [{ skuName: 'Premium_LRS', storageAccountType: 'Standard_LRS' }, 'skuName is given twice'],
    [{ kind: 'Managed' }, 'must be Shared or Dedicated'],
    [{ fsType: 'ntfs' }, 'must be ext4 or xfs'],
    [{ zoned: 'true' }, 'zoned is "true"'],
    [{ zones: 'a' }, 'the parameter zones is not supported'],
    [{ resourceGroup: 'a' }, 'the parameter resourceGroup is not supported'],
    [{ storageAccount: '../x' }, '3 to 24 letters and digits'],
    [{ secretName: 'a', kind: 'Shared' }, 'kind must be left out'],
  ])('%j are refused', ([parameters, why]) => {
    expect(() => readParameters({ parameters })).toThrow(why);
  });
});

describe('a claim', () => {
  test.for([
    ['1Mi', 1],
    ['1Gi', 1],
    ['1073741825', 2],
    ['1.2Gi', 2],
    ['1000G', 932],
    ['8191Gi', 8191],
  ])('of %s gets %d GiB', ([storage, gib]) => {
    expect(judgeClaim(claimOf({ storage }), classOf()).sizeBytes).toBe(gib * 2 ** 30);
  });

  const waiting = { volumeBindingMode: 'WaitForFirstConsumer' };
  test.for([
    [{ storage: '8192Gi' }, {}, 'refuse', 'at most 8191Gi'],
    [{ storage: '9E' }, {}, 'refuse', 'at most 8191Gi'],
    [{ storage: '4Ti' }, { parameters: { skuName: 'Premium_LRS' } }, 'refuse', 'at most 4095Gi'],
    [{ storage: '1500Mi', limits: { storage: '1800Mi' } }, {}, 'refuse', '2Gi is over the limit'],
    [{ accessModes: ['ReadWriteOnce', 'ReadOnlyMany'] }, {}, 'refuse', 'ReadOnlyMany is not supported'],
    [{ selector: {} }, {}, 'refuse', 'selector'],
    [{ volumeAttributesClassName: 'fast' }, {}, 'refuse', 'volumeAttributesClassName'],
    [{}, { allowedTopologies: [{}] }, 'refuse', 'in the StorageClass disks, allowedTopologies'],
    [
      { dataSourceRef: { kind: 'PersistentVolumeClaim', name: 'b', namespace: 'other' } },
      {},
      'refuse',
      'same namespace',
    ],
    [{ dataSourceRef: { apiGroup: 'x.io', kind: 'PersistentVolumeClaim', name: 'b' } }, {}, 'ignore', 'populator'],
    [{ storage: '9Ti' }, waiting, 'refuse', 'at most'],
    [{}, waiting, 'wait', 'to be scheduled'],
    [{ metadata: { annotations: {} } }, {}, 'wait', 'has not asked'],
    [{}, { provisioner: 'other' }, 'ignore', 'its class is for other'],
    [{ volumeName: 'v' }, {}, 'ignore', 'it has the volume v'],
    [{ metadata: { deletionTimestamp: 'now' } }, {}, 'ignore', 'being deleted'],
  ])('%j of the class %j: %s', ([claim, storageClass, verdict, why]) => {
    expect(judgeClaim(claimOf(claim), classOf(storageClass))).toEqual({ verdict, why: expect.stringContaining(why) });
  });

  test('waits for a missing class, and is also asked for by the beta annotation', () => {
    const annotations = { 'volume.beta.kubernetes.io/storage-provisioner': DRIVER };
    expect(judgeClaim(claimOf(), undefined)).toEqual({ verdict: 'wait', why: 'there is no StorageClass disks' });
    expect(judgeClaim(claimOf({ metadata: { annotations } }), classOf()).verdict).toBe('provision');
  });
});

test.for([
  [{}, 'keep'],
  [{ phase: 'Released' }, 'reclaim'],
  [{ phase: 'Released', terminating: true }, 'reclaim'],
  [{ phase: 'Released', held: false }, 'reclaim'],
  [{ phase: 'Released', terminating: true, held: false }, 'keep'],
  [{ phase: 'Released', policy: 'Retain' }, 'let-go'],
  [{ phase: 'Released', by: 'someone', held: false }, 'keep'],
  [{ phase: 'Released', claimRef: {} }, 'keep'],
  [{ phase: 'Available', claimRef: {}, terminating: true }, 'let-go'],
  [{ terminating: true }, 'keep'],
  [{ held: false }, 'protect'],
])('a volume %j: %s', ([facts, verdict]) => {
  const { phase = 'Bound', policy = 'Delete', held = true, terminating, by = DRIVER, claimRef = { uid: 'u' } } = facts;
  const metadata = {
    finalizers: held ? [RECLAIM_FINALIZER] : [],
    deletionTimestamp: terminating && 'now',
    annotations: { 'pv.kubernetes.io/provisioned-by': by },
  };
  expect(judgeVolume({ metadata, spec: { persistentVolumeReclaimPolicy: policy, claimRef }, status: { phase } })).toBe(
    verdict,
  );
});

describe('expansion', () => {
  const bound = (storage, status) =>
    claimOf({ storage, status: { phase: 'Bound', capacity: { storage: '1Gi' }, ...status } });
  const volumeOf = (storage, spec) => ({ spec: { capacity: { storage }, claimRef: { uid: 'u' }, ...spec } });

  test.for([
    [bound('1Gi'), volumeOf('1Gi'), 'none'],
    [bound('2Gi'), volumeOf('1Gi'), 'grow'],
    [bound('2Gi'), volumeOf('1Gi', { claimRef: { uid: 'another' } }), 'none'],
    [bound('9Ti'), volumeOf('1Gi'), 'refuse'],
    [bound('1.5Gi'), volumeOf('2Gi'), 'hand-over'],
    [bound('2Gi'), volumeOf('2Gi', { volumeMode: 'Block' }), 'finish'],
    [bound('2Gi', { allocatedResourceStatuses: { storage: 'NodeResizeInProgress' } }), volumeOf('2Gi'), 'none'],
    [bound('2Gi', { conditions: [{ type: 'FileSystemResizePending' }] }), volumeOf('2Gi'), 'none'],
  ])('case %#', ([claim, volume, step]) => {
    expect(judgeExpansion(claim, volume).step).toBe(step);
  });

  test("the status keeps others' conditions, and is written once", () => {
    const step = { step: 'grow', sizeBytes: 2 ** 31 };
    const status = statusFor(
      bound('2Gi', { conditions: [{ type: 'Unused' }, { type: 'ControllerResizeError' }] }),
      step,
      new Date(0),
    );
    expect(status.conditions.map(({ type }) => type)).toEqual(['Unused', 'Resizing']);
    expect(statusFor(bound('2Gi', status), step, new Date())).toBeUndefined();
  });
});
