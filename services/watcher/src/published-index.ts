import { hash } from 'node:crypto';
import { PublishedIndex, type Published } from '@podtender/bus';
import type { Replaced } from '@podtender/contracts';
import { isJson, type Json } from './trim.ts';

/** What the bus holds for one subject. The content itself stays on the bus, which keeps the watcher small. */
export interface Content {
  uid: string;
  resourceVersion: string;
  contentHash: number;
  phase: string | undefined;
  replaced: Replaced | undefined;
  tombstone: { inferred: boolean; since: number } | undefined;
  isOversize?: boolean;
}

type Entry = Content & Published;

const DIGEST_RANGE = 2 ** 48;

/** Leaves out the resourceVersion, so that a change to a field that is not kept counts as no change. */
export function contentHashOf(object: Json & { metadata: Json }): number {
  const { resourceVersion } = object.metadata;
  object.metadata.resourceVersion = undefined;
  const text = JSON.stringify(object);
  object.metadata.resourceVersion = resourceVersion;
  return parseInt(hash('sha1', text).slice(0, 12), 16);
}

export function phaseOf(object: Json): string | undefined {
  return isJson(object.status) && typeof object.status.phase === 'string' ? object.status.phase : undefined;
}

/** The `replaced` field for an object with `uid` that is published over `previous`, which had the same name. */
export function replacedBy(previous: Content | undefined, uid: string): Replaced | undefined {
  if (!previous?.uid || previous.uid === uid) return previous?.replaced;
  return { uid: previous.uid, phase: previous.phase, inferred: previous.tombstone?.inferred ?? true };
}

/** What the watcher has published for one feed. */
export class FeedIndex extends PublishedIndex<Entry> {
  /** The sum of the live objects' hashes. Each message carries it, so a new leader can tell if any went missing. */
  digest = 0;
  objects = 0;
  /** The subjects of the objects that are too large for the bus. */
  readonly oversize = new Set<string>();
  readonly #tombstones = new Set<string>();

  record(subject: string, content: Content): Entry {
    if (content.isOversize && !content.tombstone) this.oversize.add(subject);
    else this.oversize.delete(subject);
    const previous = this.entries.get(subject);
    if (previous) this.#count(previous, -1);
    const entry: Entry = {
      sequence: previous?.sequence ?? 0,
      pending: undefined,
      uid: content.uid,
      resourceVersion: content.resourceVersion,
      contentHash: content.contentHash,
      phase: content.phase,
      replaced: content.replaced,
      tombstone: content.tombstone,
    };
    this.entries.set(subject, entry);
    if (entry.tombstone) this.#tombstones.add(subject);
    else if (previous?.tombstone) this.#tombstones.delete(subject);
    this.#count(entry, 1);
    return entry;
  }

  forget(subject: string): void {
    const entry = this.entries.get(subject);
    if (entry) this.#count(entry, -1);
    this.entries.delete(subject);
    this.#tombstones.delete(subject);
    this.oversize.delete(subject);
  }

  *tombstonesBefore(time: number): Generator<string> {
    for (const subject of this.#tombstones) {
      if ((this.entries.get(subject)?.tombstone?.since ?? Infinity) < time) yield subject;
    }
  }

  #count({ tombstone, contentHash }: Content, sign: 1 | -1): void {
    if (tombstone) return;
    this.objects += sign;
    this.digest = (this.digest + sign * contentHash + DIGEST_RANGE) % DIGEST_RANGE;
  }
}
