// Builds PersistentVolume manifests, and decides when a volume is reclaimed.
import { DISK_DRIVER, type Claim, type StorageClass, type Volume } from '@podtender/contracts';
import { quantityOf } from './sizes.ts';

/** The same finalizer name that external-provisioner uses, so that other tools recognize it. */
export const RECLAIM_FINALIZER = 'external-provisioner.volume.kubernetes.io/finalizer';
const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';
/** On a volume: the name of the Secret that configures its account. Absent for accounts from Resource Manager. */
export const ACCOUNT_SECRET_ANNOTATION = 'podtender.io/account-secret';

const VOLUME_PREFIX = 'pvc-';

export function volumeNameOf(claimUid: string): string {
  return VOLUME_PREFIX + claimUid;
}

/** The uid of the claim that a provisioned volume was made for, whichever claim has it now. */
export function firstClaimUidOf(volumeName: string): string {
  return volumeName.slice(VOLUME_PREFIX.length);
}

/** The Secret in podtender's namespace that holds a volume's record and its SAS. */
export function recordNameOf(volumeName: string): string {
  return `podtender-disk-${volumeName}`;
}

/** Whether the volume is managed by the podtender installation in `ownNamespace`. */
export function isOwnVolume({ metadata, spec: { csi } }: Volume, ownNamespace: string): boolean {
  const secret = csi?.nodeStageSecretRef;
  return (
    csi?.driver === DISK_DRIVER && secret?.namespace === ownNamespace && secret.name === recordNameOf(metadata.name)
  );
}

export interface VolumeSource {
  name: string;
  uri: string;
  sizeBytes: number;
  /** Undefined for a raw block device. */
  fsType: string | undefined;
  ownNamespace: string;
  /** The name of the Secret that configures the storage account, if there is one. */
  secretName: string | undefined;
}

function manifest(
  source: VolumeSource,
  metadata: { annotations?: object; finalizers?: string[] },
  spec: object,
): object {
  const { name, uri, fsType, secretName } = source;
  const secret = { namespace: source.ownNamespace, name: recordNameOf(name) };
  const annotations = secretName
    ? { ...metadata.annotations, [ACCOUNT_SECRET_ANNOTATION]: secretName }
    : metadata.annotations;
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name, ...metadata, annotations },
    spec: {
      capacity: { storage: quantityOf(source.sizeBytes) },
      volumeMode: fsType ? 'Filesystem' : 'Block',
      ...spec,
      csi: {
        driver: DISK_DRIVER,
        volumeHandle: uri,
        fsType,
        nodeStageSecretRef: secret,
        nodePublishSecretRef: { ...secret },
      },
    },
  };
}

export function provisionedVolume(source: VolumeSource, claim: Claim, storageClass: StorageClass): object {
  const { namespace, name, uid } = claim.metadata;
  const { reclaimPolicy = 'Delete', mountOptions } = storageClass;
  return manifest(
    source,
    {
      annotations: { [PROVISIONED_BY]: DISK_DRIVER },
      finalizers: reclaimPolicy === 'Delete' ? [RECLAIM_FINALIZER] : [],
    },
    {
      accessModes: claim.spec.accessModes,
      claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name, uid },
      storageClassName: storageClass.metadata.name,
      persistentVolumeReclaimPolicy: reclaimPolicy,
      mountOptions,
    },
  );
}

/** A static volume for an existing blob, and the claim that it is pre-bound to. */
export function importedVolume(
  source: VolumeSource,
  claim: { namespace: string; name: string },
  storageClassName: string,
): object[] {
  const common = { accessModes: ['ReadWriteOnce'], storageClassName };
  const spec = {
    ...common,
    volumeName: source.name,
    volumeMode: source.fsType ? 'Filesystem' : 'Block',
    resources: { requests: { storage: quantityOf(source.sizeBytes) } },
  };
  return [
    manifest(source, {}, { ...common, persistentVolumeReclaimPolicy: 'Retain', claimRef: claim }),
    { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: claim, spec },
  ];
}

/** `reclaim` deletes the blob and the volume. `protect` adds the finalizer, and `let-go` removes it. */
export type VolumeVerdict = 'keep' | 'reclaim' | 'protect' | 'let-go';

export function judgeVolume(volume: Volume): VolumeVerdict {
  const { metadata, spec, status } = volume;
  const held = metadata.finalizers?.includes(RECLAIM_FINALIZER) ?? false;
  const claimed = Boolean(spec.claimRef?.uid);
  // People clear a volume's claimRef to keep its data, so deleting an unclaimed volume keeps the blob.
  if (!isDeletable(volume) || (metadata.deletionTimestamp && !claimed)) return held ? 'let-go' : 'keep';
  if (metadata.deletionTimestamp && !held) return 'keep';
  if (status?.phase === 'Released' && claimed) return 'reclaim';
  return held ? 'keep' : 'protect';
}

/** Whether this is a released imported volume with the Delete policy. podtender never deletes an imported blob. */
export function isKeptAgainstPolicy(volume: Volume): boolean {
  return (
    volume.spec.persistentVolumeReclaimPolicy === 'Delete' &&
    /^(Released|Failed)$/.test(volume.status?.phase ?? '') &&
    !isDeletable(volume)
  );
}

function isDeletable({ metadata, spec }: Volume): boolean {
  return metadata.annotations?.[PROVISIONED_BY] === DISK_DRIVER && spec.persistentVolumeReclaimPolicy === 'Delete';
}

/** `namespace/name` */
export function claimKeyOf({ spec: { claimRef } }: Volume): string | null {
  return claimRef?.name ? `${claimRef.namespace ?? ''}/${claimRef.name}` : null;
}
