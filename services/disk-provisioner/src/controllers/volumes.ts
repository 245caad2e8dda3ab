import { messageOf } from '@podtender/async';
import type { Volume } from '@podtender/contracts';
import {
  bytesOf,
  isKeptAgainstPolicy,
  isOwnVolume,
  judgeExpansion,
  judgeVolume,
  parseDiskUri,
  RECLAIM_FINALIZER,
} from '@podtender/disks';
import { again, done, type Outcome } from '@podtender/runtime';
import { blobLocationOf } from '../accounts.ts';
import { afterFailure, type ReconcileContext } from '../context.ts';
import { expand, growingClaimOf } from '../expand.ts';
import { discard } from '../pending-records.ts';
import { reclaim } from '../reclaim.ts';
import type { DiskRecord } from '../record.ts';
import type { Entry } from '../record-store.ts';

function isCurrent({ sas, uri, secretName }: DiskRecord, volume: Volume): boolean {
  const actual = blobLocationOf(volume);
  return sas !== undefined && Date.now() < sas.renewAt && uri === actual.uri && secretName === actual.secretName;
}

/** Judged from memory alone, so that a resync of settled disks makes no call. */
export function volumeNeedsWork(context: ReconcileContext, name: string): boolean {
  const [record, volume] = [context.records.peek(name), context.views.volumes.peek({ name })];
  if (record && record.state !== 'made') return record.state === 'cancelled';
  if (context.views.volumes.unknown.has(name)) return true;
  if (!volume) return record !== undefined && context.views.volumes.whyStale() === undefined;
  if (!record || record.growing || !isCurrent(record, volume) || judgeVolume(volume) !== 'keep') return true;
  if (isKeptAgainstPolicy(volume)) return true;
  const claim = growingClaimOf(context, volume);
  return claim !== undefined && judgeExpansion(claim, volume).step !== 'none';
}

/** Gives the volume a record with a SAS that is fresh, and signed with the account's present key. */
async function renew(
  { openDisk, records, settings }: ReconcileContext,
  volume: Volume,
  entry: Entry | undefined,
): Promise<Entry> {
  const location = blobLocationOf(volume);
  const disk = await openDisk(location);
  if (entry && isCurrent(entry.record, volume) && entry.record.sas?.signer === (await disk.account.signer()))
    return entry;
  const sas = await disk.account.sas(disk.address, settings.sasLifetime);
  const place = { ...location, account: parseDiskUri(location.uri).account };
  if (entry) return records.update(entry, place, sas);
  return records.create(
    { state: 'made', volume: volume.metadata.name, sizeBytes: bytesOf(volume.spec.capacity?.storage), ...place },
    sas,
  );
}

async function afterVolume(context: ReconcileContext, entry: Entry): Promise<Outcome> {
  const { record } = entry;
  if (record.state === 'cancelled') {
    const againInMs = (record.sweepAfter ?? 0) - Date.now();
    await discard(context, record);
    if (againInMs > 0) return again(againInMs);
  }
  await context.records.remove(entry);
  context.pool.recount(record.account);
  return done;
}

async function keep(context: ReconcileContext, volume: Volume, entry: Entry | undefined): Promise<Outcome> {
  const verdict = judgeVolume(volume);
  if (verdict === 'protect') await context.objects.addFinalizer(volume, RECLAIM_FINALIZER);
  if (verdict === 'let-go') await context.objects.removeFinalizer(volume, RECLAIM_FINALIZER);
  if (isKeptAgainstPolicy(volume)) {
    const { uri } = blobLocationOf(volume);
    const message = `The blob is kept whatever the policy, since this volume was imported; delete the volume and ${uri} yourself`;
    await context.events.record(volume.metadata, 'kept', message, { uri, severity: 'Warning' });
  }
  // A volume that has been reclaimed lingers for a moment, and must not get a record again.
  if (!entry && volume.metadata.deletionTimestamp && volume.status?.phase !== 'Bound') return done;
  const renewed = await renew(context, volume, entry).catch(async (error: unknown) => {
    await context.events.failure(volume.metadata, 'renewal-failed', error);
    throw error;
  });
  return expand(context, volume, renewed);
}

/** Reconciles a volume, and its record once that is no longer `pending`. */
export async function reconcileVolume(context: ReconcileContext, name: string): Promise<Outcome> {
  // Read the record first: it becomes `made` only after the volume exists, so a missing volume was then deleted.
  const entry = await context.records.read(name);
  if (entry?.record.state === 'pending') return done;
  const volume = await context.objects.volume(name);
  if (!volume || !isOwnVolume(volume, context.settings.ownNamespace)) return entry ? afterVolume(context, entry) : done;
  // If the volume was created after its claim was cancelled, it has no blob: remove it whatever its policy.
  const cancelled = entry?.record.state === 'cancelled';
  if (cancelled && volume.status?.phase !== 'Released') return done;
  if (!cancelled && judgeVolume(volume) !== 'reclaim') return keep(context, volume, entry);
  try {
    await reclaim(context, volume, entry);
    return done;
  } catch (error) {
    await context.events.failure(volume.metadata, 'delete-failed', error);
    return afterFailure(context, error, { disk: blobLocationOf(volume), volume: name });
  }
}

/** Rotating an account key invalidates every SAS that it signed, with no notification. */
export async function* volumesWithOldKeys(
  { records, openDisk, log }: ReconcileContext,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const made = records.all().filter(({ state }) => state === 'made');
  const accountOf = ({ account, secretName = '' }: DiskRecord): string => `${account} ${secretName}`;
  for (const [key, { uri = '', secretName }] of new Map(made.map((record) => [accountOf(record), record]))) {
    if (signal.aborted) return;
    try {
      const { account } = await openDisk({ uri, secretName });
      await account.check(0);
      const signer = await account.signer();
      yield* made.flatMap((record) =>
        accountOf(record) === key && record.sas?.signer !== signer ? record.volume : [],
      );
    } catch (error) {
      log.warn(messageOf(error));
    }
  }
}
