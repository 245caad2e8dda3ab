import type { Disk } from '@podtender/azure-disks';
import type { Claim, Volume } from '@podtender/contracts';
import {
  CLONING_FINALIZER,
  InUse,
  isOwnVolume,
  isSourceOf,
  Outgrown,
  whyNoClone,
  whyTooSmall,
  type Metadata,
  type Order,
} from '@podtender/disks';
import { blobLocationOf, type BlobLocation } from './accounts.ts';
import type { ReconcileContext } from './context.ts';
import { holds } from './objects.ts';
import type { DiskRecord } from './record.ts';

type Source = NonNullable<DiskRecord['source']>;

/** A reconcile copies for this long, and then gives others their turn. */
const SLICE_MS = 5000;
/** Limits concurrent copies, since each holds its chunks in memory. */
const MAX_COPIES = 2;

function explained(error: unknown, source: string): unknown {
  if (error instanceof InUse) error.message = `the claim ${source} is copied once no pod uses it: ${error.message}`;
  if (error instanceof Outgrown) error.message = whyTooSmall(source, error.sourceBytes);
  return error;
}

export class Cloning {
  /** The source that this reconcile has looked at. */
  sourceDisk: BlobLocation | undefined;

  constructor(private readonly context: ReconcileContext) {}

  /** Undefined for an order that is no clone. Throws unless the source can be copied now. */
  async sourceOf(claim: Claim, order: Order): Promise<Source | undefined> {
    const { accounts, settings } = this.context;
    const name = order.source;
    if (!name) return undefined;
    const volume = await this.#sourceVolumeOf(claim, name);
    const why = whyNoClone(claim, order, volume);
    if (why) throw new Error(why);
    if (!isOwnVolume(volume, settings.ownNamespace))
      throw new Error(`the claim ${name} belongs to another installation`);
    this.sourceDisk = blobLocationOf(volume);
    const facts = await (await this.context.openDisk(this.sourceDisk)).facts();
    try {
      (await accounts.azure.get()).sdk.assertCopyable(facts, order.sizeBytes);
    } catch (error) {
      throw explained(error, name);
    }
    return {
      name,
      uid: volume.spec.claimRef?.uid ?? '',
      fsType: volume.spec.csi?.fsType ?? 'ext4',
      ...blobLocationOf(volume),
    };
  }

  /** Finds the volume to copy. A source deleted while the clone waited wins over a newer claim of the same name. */
  async #sourceVolumeOf(clone: Claim, name: string): Promise<Volume> {
    const { objects } = this.context;
    const { namespace } = clone.metadata;
    const source = await objects.claim({ namespace, name });
    const isFormer = ({ spec: { claimRef } }: Volume): boolean =>
      claimRef?.namespace === namespace && claimRef?.name === name && claimRef.uid !== source?.metadata.uid;
    const kept = (await this.#volumesWhere(isFormer)).find((volume) => isSourceOf(volume, clone));
    if (kept) return kept;
    if (!source) throw new Error(`there is no claim ${name} to clone`);
    const volume = source.spec.volumeName ? await objects.volume(source.spec.volumeName) : undefined;
    // Anyone can put a volume's name in a claim, so trust only the volume's claimRef.
    if (volume?.spec.claimRef?.uid !== source.metadata.uid)
      throw new Error(`the claim ${name} is cloned once it is bound`);
    return volume;
  }

  /** Found in the view and confirmed by the API server, oldest first. */
  async #volumesWhere(fits: (volume: Volume) => boolean): Promise<Volume[]> {
    const { objects, views } = this.context;
    const known = views.volumes.lastKnown().filter(fits);
    const read = await Promise.all(known.map(({ metadata }) => objects.volume(metadata.name)));
    const createdAt = ({ metadata }: Volume): number => Date.parse(metadata.creationTimestamp ?? '');
    return read.flatMap((volume) => (volume && fits(volume) ? volume : [])).sort((a, b) => createdAt(a) - createdAt(b));
  }

  get busy(): boolean {
    return this.context.copying.size >= MAX_COPIES;
  }

  /** Adds the finalizer to the source claim. Throws if its volume is no longer bound to it, and may hold others' data. */
  async hold(namespace: string | undefined, { name, uid }: Source): Promise<void> {
    const { objects } = this.context;
    const held = await objects.claim({ namespace, name });
    const own = held?.metadata.uid === uid ? held : undefined;
    const isItsVolume = (volume: Volume | undefined): boolean => volume?.spec.claimRef?.uid === uid;
    const [volume] = own?.spec.volumeName
      ? [await objects.volume(own.spec.volumeName)]
      : await this.#volumesWhere(isItsVolume);
    if (!isItsVolume(volume)) throw new Error(`the claim ${name} went before it was copied; delete this claim`);
    if (own && !own.metadata.deletionTimestamp) await objects.addFinalizer(own, CLONING_FINALIZER);
  }

  /** Copies for one time slice, and returns whether the clone is complete. */
  async copy(
    { claim, volume }: DiskRecord,
    source: Source,
    clone: Disk,
    create: (metadata: Metadata) => Promise<void>,
  ): Promise<boolean> {
    const { accounts, copying } = this.context;
    copying.add(volume);
    this.sourceDisk = source;
    try {
      await this.hold(claim?.namespace, source);
      const { sdk } = await accounts.azure.get();
      await create(sdk.NOT_COPIED);
      return await sdk.copySlice(await this.context.openDisk(source), clone, SLICE_MS);
    } catch (error) {
      throw explained(error, source.name);
    } finally {
      copying.delete(volume);
    }
  }

  /** Removes the cloning finalizer from a source claim once no clone is being copied from it. */
  async release(claim: Claim): Promise<void> {
    if (!holds(claim, CLONING_FINALIZER)) return;
    if (this.context.records.pending().some(({ source }) => source?.uid === claim.metadata.uid)) return;
    await this.context.objects.removeFinalizer(claim, CLONING_FINALIZER);
  }
}
