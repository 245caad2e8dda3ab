import { CLAIMS, STORAGE_CLASSES, VOLUMES } from '@podtender/contracts';
import { under, type AllowList } from './paths.ts';

// Omits a class's parameters, mount options and a volume's attributes, where some drivers keep passwords.
export const STORAGE: Record<string, AllowList> = {
  [CLAIMS]: {
    fields: [
      'metadata.finalizers',
      ...under('spec', 'accessModes', 'resources', 'selector', 'dataSource', 'dataSourceRef'),
      ...under('spec', 'storageClassName', 'volumeAttributesClassName', 'volumeMode', 'volumeName'),
      ...under('status', 'phase', 'capacity', 'allocatedResources', 'allocatedResourceStatuses'),
      ...under('status.conditions', 'type', 'status'),
    ],
    annotations: [
      'volume.kubernetes.io/selected-node',
      'volume.kubernetes.io/storage-provisioner',
      'volume.beta.kubernetes.io/storage-provisioner',
      'volume.beta.kubernetes.io/storage-class',
    ],
  },
  [VOLUMES]: {
    fields: [
      'metadata.finalizers',
      ...under('spec', 'accessModes', 'capacity', 'persistentVolumeReclaimPolicy', 'storageClassName', 'volumeMode'),
      ...under('spec.claimRef', 'namespace', 'name', 'uid'),
      ...under('spec.csi', 'driver', 'volumeHandle', 'fsType', 'nodeStageSecretRef'),
      'status.phase',
    ],
    annotations: ['pv.kubernetes.io/provisioned-by'],
  },
  [STORAGE_CLASSES]: {
    fields: ['provisioner', 'reclaimPolicy', 'volumeBindingMode', 'allowVolumeExpansion', 'allowedTopologies'],
    annotations: ['storageclass.kubernetes.io/is-default-class'],
  },
};
