// Each incident is a Lease in podtender's own namespace, so it outlives the diagnoser and the bus. The Leases are also
// the queue of what the sinks have yet to hear.
import { hash } from 'node:crypto';
import { oneAtATime, type Guard } from '@podtender/async';
import { LEASES, leaseSchema, listAll, pathOf, unless, writeLease, type Kube, type Lease } from '@podtender/kube';
import * as z from 'zod';

const LABEL = 'podtender.io/incident';

const incidentSchema = z.object({
  ...{ namespace: z.string(), kind: z.string(), name: z.string(), uid: z.string(), example: z.string() },
  ...{ cause: z.string(), concerns: z.string(), why: z.string(), next: z.array(z.string()), pods: z.number() },
  since: z.string().optional(),
});
const recordSchema = z.object({
  incident: incidentSchema,
  /** The namespace whose scan found the incident. Empty for the scan of cluster-scoped kinds. */
  scope: z.string(),
  /** In milliseconds since 1970. */
  openedAt: z.number(),
  resolvedAt: z.number().optional(),
  /** The last notification delivered to each sink. */
  told: z.record(z.string(), z.enum(['opened', 'resolved'])),
});
export type IncidentRecord = z.infer<typeof recordSchema>;

export function keyOf({ namespace, kind, name, cause }: IncidentRecord['incident']): string {
  return `${namespace} ${kind}/${name} ${cause}`;
}

/** Differs for each recurrence of the same incident. */
export function idOf({ incident, openedAt }: IncidentRecord): string {
  return hash('sha256', `${keyOf(incident)} ${openedAt}`).slice(0, 24);
}

function recordIn({ metadata }: Lease): IncidentRecord | undefined {
  try {
    return recordSchema.parse(JSON.parse(metadata.annotations?.[LABEL] ?? ''));
  } catch {
    return undefined;
  }
}

/** Only what names a version of the Lease is kept, since the rest repeats the record. */
interface Stored {
  record: IncidentRecord;
  lease: { name: string; resourceVersion?: string | undefined; uid?: unknown };
}

function stored(record: IncidentRecord, { metadata: { name, resourceVersion, uid } }: Lease): Stored {
  return { record, lease: { name, resourceVersion, uid } };
}

/** The leader's cache of the incident records. Writes go one at a time, and any failure forces a reload. */
export class Records {
  #byId: Map<string, Stored> | undefined;
  readonly #queue = oneAtATime();

  constructor(
    private readonly kube: Kube,
    private readonly namespace: string,
    private readonly guard: Guard,
  ) {}

  /** As last read, for the metrics. */
  get known(): IncidentRecord[] {
    return [...(this.#byId?.values() ?? [])].map(({ record }) => record);
  }

  /** Oldest first. */
  all(): Promise<IncidentRecord[]> {
    return this.#inTurn(() => Promise.resolve(this.known.sort((a, b) => a.openedAt - b.openedAt)));
  }

  /** Reloads the records, since a former leader that was paused may have added one. */
  reread(): Promise<void> {
    return this.#inTurn(async () => void (this.#byId = await this.#read()));
  }

  /** Two leaders that open the same incident pick the same name, and so one of them fails. */
  add(record: IncidentRecord): Promise<void> {
    return this.#inTurn((byId) => {
      const prefix = `podtender-incident-${hash('sha256', keyOf(record.incident)).slice(0, 24)}-`;
      const taken = new Set<string>();
      for (const { lease } of byId.values()) if (lease.name.startsWith(prefix)) taken.add(lease.name);
      let slot = 0;
      while (taken.has(prefix + String(slot))) slot++;
      return this.#write(record, { name: prefix + String(slot) });
    });
  }

  update(id: string, change: (record: IncidentRecord) => IncidentRecord): Promise<void> {
    return this.#inTurn(async (byId) => {
      const found = byId.get(id);
      if (found) await this.#write(change(found.record), found.lease);
    });
  }

  remove(id: string): Promise<void> {
    return this.#inTurn(async (byId) => {
      const { name, resourceVersion } = byId.get(id)?.lease ?? {};
      const call = {
        method: 'DELETE',
        path: pathOf(LEASES, this.namespace, name),
        body: { preconditions: { resourceVersion } },
      };
      if (name) await unless(this.kube.send(call), 404);
      byId.delete(id);
    });
  }

  async #write(record: IncidentRecord, { name, resourceVersion, uid }: Stored['lease']): Promise<void> {
    const metadata = {
      name,
      namespace: this.namespace,
      resourceVersion,
      // Without the uid, updating a deleted Lease would recreate it.
      uid,
      labels: { [LABEL]: 'true' },
      annotations: { [LABEL]: JSON.stringify(record) },
    };
    const lease = await writeLease(this.kube, { metadata, spec: {} });
    if (!lease) throw new Error(`the Lease ${name} was written by someone else`);
    this.#byId?.set(idOf(record), stored(record, lease));
  }

  #inTurn<T>(work: (byId: Map<string, Stored>) => Promise<T>): Promise<T> {
    return this.#queue(async () => {
      try {
        this.#byId ??= await this.#read();
        this.guard.assertActive();
        return await work(this.#byId);
      } catch (error) {
        this.#byId = undefined;
        throw error;
      }
    });
  }

  async #read(): Promise<Map<string, Stored>> {
    const collection = { path: pathOf(LEASES, this.namespace), labelSelector: LABEL };
    const select = (item: unknown): Stored | undefined => {
      const lease = leaseSchema.parse(item);
      const record = recordIn(lease);
      return record && stored(record, lease);
    };
    const known = await listAll(this.kube, collection, select, this.guard.signal);
    return new Map(known.map((each) => [idOf(each.record), each]));
  }
}
