import { messageOf } from '@podtender/async';
import type { Sas } from '@podtender/azure-disks';
import { SAS_TOKEN_KEY, WANTED_BYTES_KEY } from '@podtender/contracts';
import { recordNameOf } from '@podtender/disks';
import { listAll, pathOf, SECRETS, unless } from '@podtender/kube';
import type { Logger } from '@podtender/runtime';
import * as z from 'zod';
import { type Objects } from './objects.ts';
import { recordSchema, type DiskRecord } from './record.ts';

const LABEL = 'podtender.io/disk-record';
const ANNOTATION = 'podtender.io/record';
/** A SAS is renewed early, so that mounted disks outlast a long absence of the provisioner. */
const RENEW_AFTER_SHARE = 1 / 7;

const secretSchema = z.object({
  metadata: z.object({
    name: z.string(),
    resourceVersion: z.string(),
    annotations: z.record(z.string(), z.string()).optional(),
  }),
  data: z.record(z.string(), z.string()).optional(),
});
type Secret = z.infer<typeof secretSchema>;

export interface Entry {
  record: DiskRecord;
  version: string;
}

function entryOf({ metadata, data }: Secret): Entry {
  try {
    const record = recordSchema.parse(JSON.parse(metadata.annotations?.[ANNOTATION] ?? ''));
    return {
      record: data?.[SAS_TOKEN_KEY] ? record : { ...record, sas: undefined },
      version: metadata.resourceVersion,
    };
  } catch {
    throw new Error(`the Secret ${metadata.name} is not a disk's record; delete it, and a volume's is made again`);
  }
}

function contentOf(record: DiskRecord, sas: Sas | undefined): { annotations: object; data: object } {
  const now = Date.now();
  const noted = sas && {
    renewAt: Math.round(now + (sas.expiresAt - now) * RENEW_AFTER_SHARE),
    expiresAt: sas.expiresAt,
    signer: sas.signer,
  };
  const token = record.state === 'cancelled' ? null : sas && btoa(sas.token);
  return {
    annotations: { [ANNOTATION]: JSON.stringify({ ...record, sas: noted ?? record.sas }) },
    data: { [SAS_TOKEN_KEY]: token, [WANTED_BYTES_KEY]: record.asked && btoa(String(record.asked.bytes)) },
  };
}

/**
 * One Secret per disk, in podtender's namespace, holds its record and the SAS that the kubelet hands to nodes. The
 * cache is only for counting and finding work: every write fails if the Secret has changed since it was read.
 */
export class DiskRecordStore {
  readonly #records = new Map<string, DiskRecord>();
  readonly #reserved = new Set<DiskRecord>();
  /** The volumes read or written since the latest list began, whose cached record may be newer than the list's. */
  #fresher = new Set<string>();

  constructor(
    private readonly objects: Objects,
    private readonly namespace: string,
    private readonly log: Logger,
  ) {}

  async load(): Promise<void> {
    this.#fresher = new Set();
    const listed = await listAll(this.objects.kube, { path: this.#path(), labelSelector: LABEL }, (item) => {
      try {
        return entryOf(secretSchema.parse(item)).record;
      } catch (error) {
        return void this.log.warn(messageOf(error));
      }
    });
    for (const volume of this.#records.keys()) if (!this.#fresher.has(volume)) this.#records.delete(volume);
    for (const record of listed) if (!this.#fresher.has(record.volume)) this.#records.set(record.volume, record);
  }

  peek(volume: string): DiskRecord | undefined {
    return this.#records.get(volume);
  }

  /** Every cached record, including reserved ones that are not stored yet. */
  all(): DiskRecord[] {
    return [...this.#records.values(), ...this.#reserved];
  }

  pending(): DiskRecord[] {
    return this.all().filter(({ state }) => state === 'pending');
  }

  /** Counts the record while `store` is writing it, so that concurrent placements see it. */
  async reserving<T>(record: DiskRecord, store: () => Promise<T>): Promise<T> {
    this.#reserved.add(record);
    try {
      return await store();
    } finally {
      this.#reserved.delete(record);
    }
  }

  async read(volume: string): Promise<Entry | undefined> {
    const secret = await this.objects.kube.get(this.#path(volume), secretSchema);
    const entry = secret && entryOf(secret);
    this.#note(volume, entry?.record);
    return entry;
  }

  create(record: DiskRecord, sas?: Sas): Promise<Entry> {
    const { annotations, data } = contentOf(record, sas);
    const body = { metadata: { name: recordNameOf(record.volume), labels: { [LABEL]: 'true' }, annotations }, data };
    return this.#stored(this.objects.write({ method: 'POST', path: this.#path(), body }));
  }

  update({ record, version }: Entry, change: Partial<DiskRecord>, sas?: Sas): Promise<Entry> {
    const changed = { ...record, ...change };
    const { annotations, data } = contentOf(changed, sas);
    // Keep the wanted size in the Secret, since a node may have grown the blob but not yet its device.
    const reached = record.asked && !changed.asked && { [WANTED_BYTES_KEY]: btoa(String(changed.sizeBytes)) };
    const body = {
      metadata: { resourceVersion: version, annotations },
      data: { ...data, ...reached },
    };
    return this.#stored(this.objects.write({ method: 'PATCH', path: this.#path(record.volume), body }));
  }

  async remove({ record, version }: Entry): Promise<void> {
    const body = { preconditions: { resourceVersion: version } };
    await unless(this.objects.write({ method: 'DELETE', path: this.#path(record.volume), body }), 404);
    this.#note(record.volume, undefined);
  }

  async #stored(answer: Promise<string>): Promise<Entry> {
    const entry = entryOf(secretSchema.parse(JSON.parse(await answer)));
    this.#note(entry.record.volume, entry.record);
    return entry;
  }

  #note(volume: string, record: DiskRecord | undefined): void {
    this.#fresher.add(volume);
    if (record) this.#records.set(volume, record);
    else this.#records.delete(volume);
  }

  #path(volume?: string): string {
    return pathOf(SECRETS, this.namespace, volume && recordNameOf(volume));
  }
}
