import { decode, StateStore } from '@podtender/bus';
import { firstIssue, stateSubject } from '@podtender/contracts';
import { isOlder } from '@podtender/kube';
import * as z from 'zod';
import type { FeedContext } from './feed-context.ts';
import { contentHashOf, phaseOf, replacedBy, type Content } from './published-index.ts';
import type { Publisher } from './publisher.ts';
import { storedStateSchema } from './restore.ts';
import { isJson, type Json, type Trim } from './trim.ts';

const identitySchema = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string().optional(),
    uid: z.string(),
    resourceVersion: z.string(),
  }),
});

/** An object as the API server showed it, trimmed. */
interface ObservedObject {
  subject: string;
  uid: string;
  resourceVersion: string;
  object: Json & { metadata: Json };
  contentHash: number;
  oversize?: { bytes: number } | undefined;
}

/** Room for the envelope and the headers. */
const PAYLOAD_MARGIN_BYTES = 2048;

/** Turns list and watch results into the messages that bring the bus up to date, skipping unchanged objects. */
export class Mirror {
  constructor(
    private readonly feed: FeedContext,
    private readonly publisher: Publisher,
    private readonly trim: Trim,
  ) {}

  /** A list is authoritative even where its versions are lower than the stored ones. Returns the subject. */
  async listed(raw: unknown): Promise<string | undefined> {
    const observed = this.#observe(raw);
    if (!observed) return undefined;
    await this.#upsert(observed);
    return observed.subject;
  }

  /** A watch resumed from a checkpoint repeats what was published after it; those events are skipped. */
  async watched(raw: unknown, deleted: boolean): Promise<void> {
    const observed = this.#observe(raw);
    if (!observed) return;
    const entry = this.publisher.index.entries.get(observed.subject);
    if (isOlder(observed.resourceVersion, entry?.resourceVersion)) return;
    if (!deleted) await this.#upsert(observed);
    else if (entry?.uid !== observed.uid || !entry.tombstone || entry.tombstone.inferred) {
      await this.#publish(observed, { inferred: false, since: Date.now() });
    }
  }

  /**
   * After a complete list, publishes tombstones for the objects that it lacked. Versions newer than the list's (as
   * after an etcd restore) must go, or a new object of the same name would be skipped as a repeat.
   */
  async inferDeletes(listed: ReadonlySet<string>, version: string | undefined, signal: AbortSignal): Promise<void> {
    const unlisted = [...this.publisher.index.entries].filter(([subject]) => !listed.has(subject));
    for (const [subject, { tombstone, resourceVersion }] of unlisted) {
      signal.throwIfAborted();
      const ahead = isOlder(version, resourceVersion);
      if (!tombstone) await this.#inferDelete(subject, ahead ? version : undefined);
      else if (ahead) await this.publisher.erase(subject);
    }
  }

  async #upsert(observed: ObservedObject): Promise<void> {
    const entry = this.publisher.index.entries.get(observed.subject);
    if (entry && !entry.tombstone) {
      const rewound = isOlder(observed.resourceVersion, entry.resourceVersion);
      if (entry.contentHash === observed.contentHash && !rewound) return;
      if (entry.uid !== observed.uid) await this.#inferDelete(observed.subject);
    }
    await this.#publish(observed, undefined);
  }

  async #inferDelete(subject: string, version?: string): Promise<void> {
    const { bus } = this.feed;
    await this.publisher.blocker(subject);
    const message = await new StateStore(bus).get(subject);
    const last = message && decode(bus, message, storedStateSchema);
    const entry = this.publisher.index.entries.get(subject);
    if (!last || !entry) return this.publisher.erase(subject);
    if (version) last.object.metadata.resourceVersion = version;
    const { object, oversize } = last;
    const observed = { ...entry, subject, object, oversize, resourceVersion: version ?? entry.resourceVersion };
    return this.#publish(observed, { inferred: true, since: Date.now() });
  }

  async #publish(observed: ObservedObject, tombstone: Content['tombstone']): Promise<void> {
    const { subject, uid, resourceVersion, object, contentHash, oversize } = observed;
    for (let blocker; (blocker = this.publisher.blocker(subject));) await blocker;
    const replaced = replacedBy(this.publisher.index.entries.get(subject), uid);
    const deleted = tombstone && { inferred: tombstone.inferred };
    const text = JSON.stringify({ v: 1, object, deleted, replaced, oversize });
    const limit = this.feed.bus.maxPayloadBytes - PAYLOAD_MARGIN_BYTES;
    // A character takes three bytes at most, so most texts need no measuring.
    if (!oversize && text.length * 3 > limit && Buffer.byteLength(text) > limit) {
      await this.#publishIdentity(observed, Buffer.byteLength(text), tombstone);
      return;
    }
    this.publisher.send(subject, text, {
      uid,
      resourceVersion,
      contentHash,
      phase: phaseOf(object),
      replaced,
      tombstone,
      isOversize: oversize !== undefined,
    });
    this.feed.counters.published[tombstone ? 'tombstone' : 'state']++;
  }

  async #publishIdentity(observed: ObservedObject, bytes: number, tombstone: Content['tombstone']): Promise<void> {
    const { apiVersion, kind, metadata } = observed.object;
    const { name, namespace, uid, resourceVersion } = metadata;
    const object = { apiVersion, kind, metadata: { name, namespace, uid, resourceVersion } };
    this.feed.counters.refused++;
    this.feed.log.error(
      { name, namespace, bytes },
      "an object is too large for the bus, which gets only its name; keep fewer of its fields, or raise NATS's max_payload",
    );
    await this.#publish({ ...observed, object, contentHash: contentHashOf(object), oversize: { bytes } }, tombstone);
  }

  #observe(raw: unknown): ObservedObject | undefined {
    const identity = identitySchema.safeParse(raw);
    if (!identity.success || !isJson(raw)) {
      this.feed.counters.refused++;
      this.feed.log.error(`skipped an object: ${identity.error ? firstIssue(identity.error) : 'it is not an object'}`);
      return undefined;
    }
    const { metadata } = identity.data;
    const object = this.trim(raw);
    object.metadata.resourceVersion = metadata.resourceVersion;
    return {
      subject: stateSubject(this.feed.resource, metadata),
      uid: metadata.uid,
      resourceVersion: metadata.resourceVersion,
      object,
      contentHash: contentHashOf(object),
    };
  }
}
