// The provisioner's controllers, and the sources that queue their keys.
import { every, messageOf, sleep, type Guard } from '@podtender/async';
import { keyOf, nameOf, type Claim, type ObjectName } from '@podtender/contracts';
import { classNameOf, isSourceOf, pendingSourceOf, wantsDisk, wantsMore } from '@podtender/disks';
import { watch, type Term } from '@podtender/runtime';
import type { BlobLocation } from './accounts.ts';
import type { Provisioned, ReconcileContext, SharedContext, TermState } from './context.ts';
import { AccountReconciler } from './controllers/accounts.ts';
import { reconcileClaim } from './controllers/claims.ts';
import { LeaseWatcher } from './controllers/leases.ts';
import { reconcileVolume, volumeNeedsWork, volumesWithOldKeys } from './controllers/volumes.ts';
import { Pool } from './pool.ts';
import { finishProvision } from './provision.ts';
import { DiskRecordStore } from './record-store.ts';
import { claimNeedsWork } from './views.ts';

/** Generous, because each call within a reconcile has its own timeout. */
const RECONCILE_TIMEOUT_MS = 600_000;

/** The fields of a claim whose change needs a reconcile. The provisioner's own writes change none of them. */
function summary(claim: Claim | undefined): string {
  const { uid, deletionTimestamp, annotations } = claim?.metadata ?? {};
  const sizes = [claim?.spec.resources?.requests?.storage, claim?.status?.capacity?.storage];
  const node = annotations?.['volume.kubernetes.io/selected-node'];
  return [uid, deletionTimestamp, node, claim && wantsDisk(claim), ...sizes].join();
}

function startControllers(
  term: Term,
  contextFor: (guard: Guard) => SharedContext,
  stored: Pick<TermState, 'records' | 'pool'>,
): ReconcileContext {
  const { settings, views } = contextFor(term.guard);
  const unfinished = new Map<string, Provisioned>();
  const state: TermState = {
    ...stored,
    expiredSince: new Map(),
    copying: new Set(),
    enqueue: {
      claim: (name) => void claims.add(name),
      finish(provisioned) {
        const { metadata } = provisioned.claim;
        unfinished.set(keyOf(metadata), provisioned);
        void claims.add(metadata, 'resync');
      },
      volume: (name) => void (volumeNeedsWork(context, name) && volumes.add(name)),
      account: (name) => void accounts.add(name),
      whenFree(waiter) {
        if (!waiter.disk) return;
        leaseWatcher.add(waiter.disk, waiter);
        leases.addAfter(waiter.disk, settings.inUseInterval);
      },
    },
  };
  const within = (guard: Guard): ReconcileContext => ({ ...contextFor(guard), ...state });
  const context = within(term.guard);
  const limits = { concurrency: settings.concurrency, timeoutMs: RECONCILE_TIMEOUT_MS };
  const needsWork = (claim: Claim): boolean => claimNeedsWork(claim) && !unfinished.has(keyOf(claim.metadata));

  const claims = term.control<ObjectName>({
    ...limits,
    name: 'claims',
    idOf: keyOf,
    sources: [
      watch(views.claims, ({ key, before, after, unknown }, controller) => {
        if (after ? summary(before) !== summary(after) && needsWork(after) : unknown) void controller.add(nameOf(key));
      }),
      watch(views.classes, ({ key, before, after, unknown }, controller) => {
        for (const claim of (after ?? unknown) && after?.metadata.uid !== before?.metadata.uid
          ? views.claims.lastKnown()
          : [])
          if (classNameOf(claim) === key && needsWork(claim)) void controller.add(claim.metadata);
      }),
    ],
    resync: {
      everyMs: settings.sweepInterval,
      keys: () => [
        ...views.claims.lastKnown().flatMap((claim) => (needsWork(claim) ? claim.metadata : [])),
        ...[...views.claims.unknown.keys()].map(nameOf),
        ...stored.records.pending().flatMap(({ claim }) => claim ?? []),
      ],
    },
    reconcile(name, guard) {
      const provisioned = unfinished.get(keyOf(name));
      unfinished.delete(keyOf(name));
      return provisioned ? finishProvision(within(guard), provisioned) : reconcileClaim(within(guard), name);
    },
  });

  const volumes = term.control<string>({
    ...limits,
    name: 'volumes',
    idOf: (name) => name,
    sources: [
      watch(views.volumes, ({ key, before, after, unknown }) => {
        if (before ?? after ?? unknown) state.enqueue.volume(key);
      }),
      watch(views.claims, ({ before, after }) => {
        if (after?.spec.volumeName && wantsMore(after) && summary(before) !== summary(after))
          state.enqueue.volume(after.spec.volumeName);
        if (before && pendingSourceOf(before) && !(after && pendingSourceOf(after)))
          for (const volume of views.volumes.lastKnown())
            if (isSourceOf(volume, before)) state.enqueue.volume(volume.metadata.name);
      }),
    ],
    resync: {
      everyMs: settings.sweepInterval,
      keys() {
        const known = views.volumes.lastKnown().map(({ metadata }) => metadata.name);
        const names = new Set([
          ...known,
          ...views.volumes.unknown.keys(),
          ...stored.records.all().map(({ volume }) => volume),
        ]);
        return [...names].filter((name) => volumeNeedsWork(context, name));
      },
    },
    reconcile: (name, guard) => reconcileVolume(within(guard), name),
  });
  term.run((signal) =>
    every(settings.sweepInterval, signal, async () => {
      for await (const volume of volumesWithOldKeys(context, signal)) void volumes.add(volume);
    }),
  );

  const leaseWatcher = new LeaseWatcher(
    (waiter) => void ('claim' in waiter ? claims.add(waiter.claim) : volumes.add(waiter.volume)),
  );
  const leases = term.control<BlobLocation>({
    ...limits,
    name: 'leases',
    idOf: ({ uri }) => uri,
    reconcile: (disk, guard) => leaseWatcher.reconcile(within(guard), disk),
  });

  const creating = new AccountReconciler();
  const accounts = term.control<string>({
    ...limits,
    name: 'accounts',
    idOf: (name) => name,
    reconcile: (name, guard) => creating.reconcile(within(guard), name),
  });
  return context;
}

/** Reads the disks' records, and then starts the controllers. */
export async function startTerm(term: Term, contextFor: (guard: Guard) => SharedContext): Promise<TermState> {
  const { settings, log, accounts, objects } = contextFor(term.guard);
  const records = new DiskRecordStore(objects, settings.ownNamespace, log);
  const load = async (): Promise<void> => {
    // The installation's id is made here, before any claim, so that a backup of the cluster has it.
    await accounts.installation.get(0);
    await records.load();
  };
  await load();
  term.run(async (signal) => {
    await sleep(settings.refreshInterval, signal);
    await every(settings.refreshInterval, signal, () =>
      load().catch((error: unknown) => log.warn(`cannot read the disks' records: ${messageOf(error)}`)),
    );
  });
  return startControllers(term, contextFor, { records, pool: new Pool(settings, accounts, records) });
}
