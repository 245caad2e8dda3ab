import type { Guard } from '@podtender/async';
import {
  claimSchema,
  storageClassSchema,
  volumeSchema,
  type Claim,
  type ObjectName,
  type StorageClass,
  type Volume,
} from '@podtender/contracts';
import { CLASSES, listAll, pathOf, PVCS, PVS, unless, type Call, type Kube } from '@podtender/kube';

export function holds({ metadata }: Claim | Volume, finalizer: string): boolean {
  return metadata.finalizers?.includes(finalizer) ?? false;
}

function pathTo({ metadata: { namespace, name } }: Claim | Volume): string {
  return pathOf(namespace ? PVCS : PVS, namespace, name);
}

/** Reads and writes claims, volumes and classes on the API server. Updates and deletes check the uid or the version. */
export class Objects {
  constructor(
    readonly kube: Kube,
    private readonly guard: Guard,
  ) {}

  claim({ namespace, name }: ObjectName): Promise<Claim | undefined> {
    return this.kube.get(pathOf(PVCS, namespace, name), claimSchema);
  }

  claims(namespace: string, keep: (claim: Claim) => boolean): Promise<Claim[]> {
    return listAll(this.kube, { path: pathOf(PVCS, namespace) }, (item) => [claimSchema.parse(item)].find(keep));
  }

  volume(name: string): Promise<Volume | undefined> {
    return this.kube.get(pathOf(PVS, undefined, name), volumeSchema);
  }

  storageClass(name: string): Promise<StorageClass | undefined> {
    return this.kube.get(pathOf(CLASSES, undefined, name), storageClassSchema);
  }

  volumes(keep: (volume: Volume) => boolean): Promise<Volume[]> {
    return listAll(this.kube, { path: pathOf(PVS) }, (item) => [volumeSchema.parse(item)].find(keep));
  }

  storageClasses(): Promise<StorageClass[]> {
    return listAll(this.kube, { path: pathOf(CLASSES) }, (item) => storageClassSchema.parse(item));
  }

  async write(call: Call): Promise<string> {
    this.guard.assertActive();
    return this.kube.send(call);
  }

  async createVolume(body: object): Promise<void> {
    await this.write({ method: 'POST', path: pathOf(PVS), body });
  }

  async deleteVolume(volume: Volume): Promise<void> {
    await unless(
      this.write({ method: 'DELETE', path: pathTo(volume), body: { preconditions: { uid: volume.metadata.uid } } }),
      404,
    );
  }

  async setCapacity(volume: Volume, storage: string): Promise<Volume> {
    const body = { metadata: { uid: volume.metadata.uid }, spec: { capacity: { storage } } };
    return volumeSchema.parse(JSON.parse(await this.write({ method: 'PATCH', path: pathTo(volume), body })));
  }

  async setStatus(claim: Claim, status: object): Promise<Claim> {
    const body = { metadata: { resourceVersion: claim.metadata.resourceVersion }, status };
    const call = { method: 'PATCH', path: `${pathTo(claim)}/status`, body };
    return claimSchema.parse(JSON.parse(await this.write(call)));
  }

  /** It fails if the object is gone, replaced or being deleted. */
  async addFinalizer(object: Claim | Volume, finalizer: string): Promise<void> {
    if (!holds(object, finalizer)) await this.#patchMetadata(object, { finalizers: [finalizer] });
  }

  async removeFinalizer(object: Claim | Volume, finalizer: string): Promise<void> {
    await unless(this.#patchMetadata(object, { '$deleteFromPrimitiveList/finalizers': [finalizer] }), 404);
  }

  /** A strategic patch, so that it does not conflict with what Kubernetes' own controllers write meanwhile. */
  #patchMetadata(object: Claim | Volume, change: object): Promise<string> {
    const body = { metadata: { uid: object.metadata.uid, ...change } };
    return this.write({
      method: 'PATCH',
      path: pathTo(object),
      contentType: 'application/strategic-merge-patch+json',
      body,
    });
  }
}
