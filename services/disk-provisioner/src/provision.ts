import type { Disk } from '@podtender/azure-disks';
import type { Claim } from '@podtender/contracts';
import {
  classNameOf,
  judgeClaim,
  METADATA,
  Outgrown,
  provisionedVolume,
  PROVISIONING_FINALIZER,
  quantityOf,
  volumeNameOf,
  type Metadata,
  type Order,
} from '@podtender/disks';
import { isApiError } from '@podtender/kube';
import { again, done, stalled, waiting, type Outcome } from '@podtender/runtime';
import type { Cloning } from './cloning.ts';
import type { Provisioned, ReconcileContext } from './context.ts';
import { holds } from './objects.ts';
import { markMade, resolvePending } from './pending-records.ts';
import { sameKind, type DiskRecord } from './record.ts';
import type { Entry } from './record-store.ts';

function versioningWarning(account: string): string {
  return `The account ${account} has blob versioning on, so Azure keeps and bills old versions of this disk, even once it is deleted; turn it off, or add a lifecycle rule for versions`;
}

/**
 * One try at giving a claim its volume. The writes come in an order that is safe to interrupt anywhere:
 * 1. a finalizer on the claim and a `pending` record, so that whatever follows can be found again;
 * 2. the blob with its VHD footer, and then the PersistentVolume;
 * 3. the record becomes `made`, and the finalizer is removed.
 */
export class Provision {
  readonly #volume: string;

  constructor(
    private readonly context: ReconcileContext,
    private readonly cloning: Cloning,
    private readonly claim: Claim,
  ) {
    this.#volume = volumeNameOf(claim.metadata.uid);
  }

  async run(): Promise<Outcome> {
    const { objects, records, events, views } = this.context;
    const { claim } = this;
    const begun = holds(claim, PROVISIONING_FINALIZER) || records.peek(this.#volume) !== undefined;
    const earlier = begun ? await records.read(this.#volume) : undefined;
    // Read the volume only if there is a sign of one. If one exists unnoticed, creating it fails safely.
    const volume = (begun || views.volumes.peek({ name: this.#volume })) && (await objects.volume(this.#volume));
    if (volume) {
      await resolvePending(this.context, earlier);
      if (holds(claim, PROVISIONING_FINALIZER)) await objects.removeFinalizer(claim, PROVISIONING_FINALIZER);
      return done;
    }
    const order = judgeClaim(claim, await objects.storageClass(classNameOf(claim)));
    if (order.verdict === 'refuse')
      return events.record(claim.metadata, 'provisioning-failed', order.why).then(() => stalled(order.why));
    if (order.verdict !== 'provision') return done;
    const entry = (earlier && (await this.#resume(earlier, order))) ?? (await this.#place(order));
    const { uri, account, secretName, source } = entry.record;
    if (source && !earlier) await this.cloning.hold(claim.metadata.namespace, source);
    if (!uri) {
      await events.record(claim.metadata, 'provisioning', `Waiting for Azure to create the storage account ${account}`);
      this.context.enqueue.account(account);
      return done;
    }
    const disk = await this.context.openDisk({ uri, secretName });
    return this.#make(entry, order, disk, earlier?.record.uri !== undefined);
  }

  /** Continues from an earlier record. Undefined when an account must be chosen for the claim again. */
  async #resume(entry: Entry, order: Order): Promise<Entry | undefined> {
    const { records, pool, objects, accounts, settings } = this.context;
    const { record } = entry;
    await objects.addFinalizer(this.claim, PROVISIONING_FINALIZER);
    // A cancelled clone may be impossible for good, so check its source again before resuming.
    if (record.state === 'cancelled') await this.cloning.sourceOf(this.claim, order);
    if (record.uri) return record.state === 'pending' ? entry : records.update(entry, { state: 'pending' });
    // The class was replaced with another kind of account, perhaps because the first kind could not be created.
    if (!sameKind(record.managed, pool.managedFor(order.parameters))) return void (await records.remove(entry));
    if (!accounts.managed.isReady(record.account)) return entry;
    const disk = await accounts.newDisk(record, this.#volume, this.context.guard);
    return records.update(entry, { uri: disk.uri }, await disk.account.sas(disk.address, settings.sasLifetime));
  }

  /** Rethrows. If the source has outgrown the clone, first cancels it, which deletes the blob and frees the source. */
  async #giveUp(entry: Entry, error: unknown): Promise<never> {
    if (error instanceof Outgrown) await resolvePending(this.context, entry);
    throw error;
  }

  async #place(order: Order): Promise<Entry> {
    const { records, pool } = this.context;
    const { namespace = '', name, uid } = this.claim.metadata;
    const source = await this.cloning.sourceOf(this.claim, order);
    return pool.choose(order, (place) => {
      const record: DiskRecord = {
        state: 'pending',
        volume: this.#volume,
        claim: { namespace, name, uid },
        sizeBytes: order.sizeBytes,
        source,
        ...place,
      };
      return records.reserving(record, () => this.#store(record));
    });
  }

  async #store(record: DiskRecord): Promise<Entry> {
    const { records, accounts, objects, settings } = this.context;
    const ready = !record.managed || accounts.managed.isReady(record.account);
    const disk = ready ? await accounts.newDisk(record, this.#volume, this.context.guard) : undefined;
    // A record ties the claim to its account, so check the account's name and key before writing one.
    await disk?.account.check(settings.refreshInterval);
    const sas = await disk?.account.sas(disk.address, settings.sasLifetime);
    await objects.addFinalizer(this.claim, PROVISIONING_FINALIZER);
    try {
      return await records.create({ ...record, uri: disk?.uri }, sas);
    } catch (error) {
      // Cache the existing record, so that the next try resumes from it.
      if (isApiError(error, 409)) await records.read(this.#volume);
      throw error;
    }
  }

  async #make(entry: Entry, order: Order, disk: Disk, repeated: boolean): Promise<Outcome> {
    const { objects, accounts, events, settings } = this.context;
    const { claim } = this;
    const { uri } = disk;
    const { sizeBytes, source, secretName } = entry.record;
    const what = source ? `a clone of the claim ${source.name}` : 'a disk';
    const recording = events.record(
      claim.metadata,
      'provisioning',
      `Creating ${what} of ${quantityOf(sizeBytes)} at ${uri}`,
      { uri },
    );
    const metadata = {
      [METADATA.installation]: await accounts.installation.get(),
      [METADATA.claimUid]: claim.metadata.uid,
      [METADATA.claim]: `${claim.metadata.namespace ?? ''}/${claim.metadata.name}`,
      [METADATA.storageClass]: order.storageClass.metadata.name,
    };
    const warn = (): void =>
      void events.record(claim.metadata, 'provisioning', versioningWarning(entry.record.account), {
        reason: 'BlobVersioningOn',
        severity: 'Warning',
      });
    const create = (more: Metadata): Promise<void> => disk.ensure(sizeBytes, { ...metadata, ...more }, warn);
    if (!source) await create({});
    else if (this.cloning.busy) return waiting('other clones are being copied', settings.inUseInterval);
    else if (
      !(await this.cloning
        .copy(entry.record, source, disk, create)
        .catch((error: unknown) => this.#giveUp(entry, error)))
    )
      return again(250);
    const fsType = claim.spec.volumeMode === 'Block' ? undefined : (source?.fsType ?? order.parameters.fsType);
    const volume = { name: this.#volume, uri, sizeBytes, fsType, secretName, ownNamespace: settings.ownNamespace };
    await objects.createVolume(provisionedVolume(volume, claim, order.storageClass));
    await recording;
    this.context.enqueue.finish({ claim, entry, repeated });
    return done;
  }
}

/** Step 3 of a `Provision`, which runs in a reconcile of its own. */
export async function finishProvision(
  context: ReconcileContext,
  { claim, entry, repeated }: Provisioned,
): Promise<Outcome> {
  await markMade(context, entry, repeated);
  await context.objects.removeFinalizer(claim, PROVISIONING_FINALIZER);
  return done;
}
