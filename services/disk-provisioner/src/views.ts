import {
  CLAIMS,
  claimSchema,
  DISK_DRIVER,
  STORAGE_CLASSES,
  storageClassSchema,
  VOLUMES,
  volumeSchema,
  type Claim,
  type StorageClass,
  type Volume,
} from '@podtender/contracts';
import {
  CLONING_FINALIZER,
  isOwnVolume,
  pendingSourceOf,
  PROVISIONING_FINALIZER,
  wantsDisk,
  wantsMore,
} from '@podtender/disks';
import type { Manager, View } from '@podtender/runtime';
import { holds } from './objects.ts';

export function claimNeedsWork(claim: Claim): boolean {
  return wantsDisk(claim) || holds(claim, PROVISIONING_FINALIZER) || holds(claim, CLONING_FINALIZER);
}

/** The claims that are waiting for something, this installation's volumes, and the driver's classes. */
export class Views {
  /** The blob URI of each of the driver's volumes, from any installation, by volume name. May include deleted ones. */
  readonly handles: Map<string, string> = new Map();
  readonly claims: View<Claim, Claim>;
  readonly volumes: View<Volume, Volume>;
  readonly classes: View<StorageClass, StorageClass>;

  constructor(manager: Manager) {
    const { ownNamespace } = manager.settings;
    this.claims = manager.view({
      resource: CLAIMS,
      schema: claimSchema,
      select: (claim) => (claimNeedsWork(claim) || wantsMore(claim) || pendingSourceOf(claim) ? claim : undefined),
    });
    this.volumes = manager.view({
      resource: VOLUMES,
      schema: volumeSchema,
      select: (volume) => (isOwnVolume(volume, ownNamespace) ? volume : undefined),
      onChange: ({ key, state }) => {
        const csi = state?.deleted ? undefined : state?.object.spec.csi;
        if (csi?.driver === DISK_DRIVER) this.handles.set(key, csi.volumeHandle);
        else this.handles.delete(key);
      },
    });
    this.classes = manager.view({
      resource: STORAGE_CLASSES,
      schema: storageClassSchema,
      select: (each) => (each.provisioner === DISK_DRIVER ? each : undefined),
    });
  }
}
