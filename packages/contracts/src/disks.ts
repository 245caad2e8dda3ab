import * as z from 'zod';
import { pageOf, pagingShape, type LookUp } from './look-up.ts';
import { kubeObjectSchema, objectMetaSchema } from './objects.ts';

/** The `provisioner` of a StorageClass, and the `csi.driver` of a volume. */
export const DISK_DRIVER = 'blobdisk.podtender.io';

/** The key, in the Secret that a volume names, of the SAS for its blob: a query string without the `?`. */
export const SAS_TOKEN_KEY = 'sasToken';
/** The key, in the same Secret, of the size to grow to, so that the node that has the disk mounted can grow it. */
export const WANTED_BYTES_KEY = 'wantedBytes';

export const CLAIMS = 'persistentvolumeclaims';
export const VOLUMES = 'persistentvolumes';
export const STORAGE_CLASSES = 'storageclasses.storage.k8s.io';

const text = z.string().optional();
const texts = z.array(z.string()).optional();
const storage = z.looseObject({ storage: text }).optional();
const finalizable = kubeObjectSchema.extend({ metadata: objectMetaSchema.extend({ finalizers: texts }) });
const sourceSchema = z.looseObject({
  apiGroup: z.string().nullish(),
  kind: z.string(),
  name: z.string(),
  namespace: text,
});

/** A PersistentVolumeClaim, from the bus or the API server. */
export const claimSchema = finalizable.extend({
  spec: z.looseObject({
    accessModes: texts,
    resources: z.looseObject({ requests: storage, limits: storage }).optional(),
    storageClassName: text,
    volumeAttributesClassName: text,
    volumeMode: text,
    volumeName: text,
    selector: z.looseObject({}).optional(),
    dataSource: sourceSchema.optional(),
    dataSourceRef: sourceSchema.optional(),
  }),
  status: z
    .looseObject({
      phase: text,
      capacity: storage,
      allocatedResources: storage,
      allocatedResourceStatuses: storage,
      conditions: z.array(z.looseObject({ type: z.string(), status: z.string() })).optional(),
    })
    .optional(),
});
export type Claim = z.infer<typeof claimSchema>;

/** A PersistentVolume, from the bus or the API server. */
export const volumeSchema = finalizable.extend({
  spec: z.looseObject({
    capacity: storage,
    claimRef: z.looseObject({ namespace: text, name: text, uid: text }).optional(),
    persistentVolumeReclaimPolicy: text,
    storageClassName: text,
    volumeMode: text,
    csi: z
      .looseObject({
        driver: z.string(),
        volumeHandle: z.string(),
        fsType: text,
        nodeStageSecretRef: z.looseObject({ namespace: text, name: text }).optional(),
      })
      .optional(),
  }),
  status: z.looseObject({ phase: text, lastPhaseTransitionTime: text }).optional(),
});
export type Volume = z.infer<typeof volumeSchema>;

/** A StorageClass. Only the API server's has `parameters` and `mountOptions`, where some drivers keep passwords. */
export const storageClassSchema = kubeObjectSchema.extend({
  provisioner: z.string(),
  parameters: z.record(z.string(), z.string()).optional(),
  mountOptions: texts,
  reclaimPolicy: text,
  volumeBindingMode: text,
  allowVolumeExpansion: z.boolean().optional(),
  allowedTopologies: z.array(z.unknown()).optional(),
});
export type StorageClass = z.infer<typeof storageClassSchema>;

export const DISK_EVENT_KINDS = [
  ...(['provisioning', 'provisioned', 'provisioning-failed', 'cancelled', 'deleted', 'kept', 'delete-failed'] as const),
  ...(['resizing', 'resized', 'resize-failed', 'renewal-failed'] as const),
] as const;

/** What events of the topic `disk` add to `data`. */
export const diskEventDataSchema = z.looseObject({
  kind: z.string().describe('Of the object: PersistentVolumeClaim or PersistentVolume.'),
  uri: z.string().optional().describe("The blob's, once it is known."),
});

const claimKey = z.string().nullable().describe('`namespace/name`');

const diskSchema = z.looseObject({
  volume: z.string(),
  claim: claimKey,
  account: z.string(),
  uri: z.string(),
  sizeGiB: z.number(),
  leased: z.boolean().nullable().describe('Null when the blob cannot be read.'),
  node: z.string().optional().describe('The holder of the lease, if that is a node.'),
  problem: z.string().optional().describe('Why the blob cannot be read.'),
});
export type Disk = z.infer<typeof diskSchema>;

const diskAccountSchema = z.looseObject({
  account: z.string(),
  kind: z.string().describe('Shared, Dedicated or Secret.'),
  sku: z.string().nullable(),
  location: z.string().nullable(),
  disks: z.number().nullable().describe("This installation's. Null when the account cannot be read."),
  maxDisks: z.number().nullable().describe('Null outside the shared pool.'),
  sizeGiB: z.number().nullable(),
  problem: z.string().optional(),
});
export type DiskAccount = z.infer<typeof diskAccountSchema>;

const diskFindingSchema = z.looseObject({
  problem: z.string().describe('`orphan`: a blob with no volume. `missing`: a volume with no blob.'),
  uri: z.string(),
  volume: z.string().nullable(),
  claim: claimKey,
  sizeGiB: z.number(),
});
export type DiskFinding = z.infer<typeof diskFindingSchema>;

const importableDiskSchema = z.looseObject({
  uri: z.string(),
  sizeBytes: z.number(),
  leased: z.boolean(),
  ownNamespace: z.string().describe('Where the Secret with its SAS will be.'),
  claim: z.string().optional().describe('`namespace/name` of the claim that it was made for, if the blob records it.'),
  storageClass: z
    .object({ name: z.string(), allowsExpansion: z.boolean() })
    .optional()
    .describe("The class that was asked for, or else the blob's own if that still exists."),
  secretName: z
    .string()
    .optional()
    .describe("The Secret that gives its account: the one that was asked for, or else the class's."),
});
export type ImportableDisk = z.infer<typeof importableDiskSchema>;

const service = 'disk-provisioner';
const paging = z.looseObject(pagingShape);
const name = z.string().min(1).max(253);

export const DISK_LOOK_UPS = {
  list: {
    service,
    method: 'list',
    description: "Every volume with its blob's lease, by name.",
    request: paging,
    reply: pageOf(diskSchema),
  },
  disk: {
    service,
    method: 'disk',
    description: "One volume with its blob's lease.",
    request: z.looseObject({ volume: name }),
    reply: diskSchema,
  },
  accounts: {
    service,
    method: 'accounts',
    description: 'The storage accounts in use, and how full they are.',
    request: paging,
    reply: pageOf(diskAccountSchema),
  },
  audit: {
    service,
    method: 'audit',
    description: 'Blobs with no volume, and volumes with no blob. It is not synced if an account cannot be read.',
    request: paging,
    reply: pageOf(diskFindingSchema),
  },
  inspect: {
    service,
    method: 'inspect',
    description: 'Checks that a blob is a fixed VHD that no volume names.',
    request: z.looseObject({
      uri: z.string().max(2048),
      secretName: name.optional(),
      storageClass: name.optional(),
      claim: z
        .looseObject({ namespace: name, name, volumeName: name })
        .optional()
        .describe('It is refused if this claim exists for another volume.'),
    }),
    reply: importableDiskSchema,
  },
} satisfies Record<string, LookUp>;
