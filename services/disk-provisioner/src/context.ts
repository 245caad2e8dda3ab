import type { Guard } from '@podtender/async';
import type { Disk } from '@podtender/azure-disks';
import type { Claim, ObjectName } from '@podtender/contracts';
import { InUse } from '@podtender/disks';
import { waiting, type Logger, type Outcome } from '@podtender/runtime';
import type { Accounts, BlobLocation } from './accounts.ts';
import type { Settings } from './config.ts';
import type { DiskEvents } from './events.ts';
import type { Objects } from './objects.ts';
import type { Pool } from './pool.ts';
import type { DiskRecordStore, Entry } from './record-store.ts';
import type { Views } from './views.ts';

/** The dependencies of both look-ups and reconciles. `guard` cancels every call to Azure and blocks every write. */
export interface SharedContext {
  settings: Settings;
  log: Logger;
  views: Views;
  accounts: Accounts;
  guard: Guard;
  objects: Objects;
  events: DiskEvents;
  openDisk: (location: BlobLocation) => Promise<Disk>;
}

/** A claim that waits for its source's disk, or a volume that waits for its own. */
export type Waiter = { disk: BlobLocation | undefined } & ({ claim: ObjectName } | { volume: string });

/** A claim whose volume exists, but whose record is still `pending` and whose finalizer is still set. */
export interface Provisioned {
  claim: Claim;
  entry: Entry;
  /** An earlier create of the blob may still be in flight. */
  repeated: boolean;
}

/** What a leader keeps in memory. None of it is carried over from an earlier term. */
export interface TermState {
  records: DiskRecordStore;
  pool: Pool;
  /** When each blob that must grow was first seen with an expired node lease, by URI. */
  expiredSince: Map<string, number>;
  /** The volumes of the clones that are being copied now. */
  copying: Set<string>;
  enqueue: {
    claim(name: ObjectName): void;
    /**
     * Queues the claim's final writes at low priority, behind claims that have no volume yet. If the queue is lost, the
     * claim's next reconcile makes them.
     */
    finish(provisioned: Provisioned): void;
    /** Queues the volume, but only if its cached state suggests that it needs work. */
    volume(name: string): void;
    account(name: string): void;
    whenFree(waiter: Waiter): void;
  };
}

export type ReconcileContext = SharedContext & TermState;

/** How often to reconcile while a disk stays in use, since the message may change or the wait may time out. */
const IN_USE_RECHECK_MS = 180_000;

/** Turns InUse into a wait that ends when the blob changes. Rethrows any other error, for a retry with back-off. */
export function afterFailure({ enqueue }: ReconcileContext, error: unknown, waiter: Waiter): Outcome {
  if (!(error instanceof InUse)) throw error;
  enqueue.whenFree(waiter);
  return waiting(error.message, IN_USE_RECHECK_MS);
}
