import { decode, replay, StateStore, type Bus, type StoredMessage } from '@podtender/bus';
import { checkpointSchema, stateFilter, syncSubject, type Checkpoint } from '@podtender/contracts';
import * as z from 'zod';
import { contentHashOf, FeedIndex, phaseOf, type Content } from './published-index.ts';
import { isJson, type Json } from './trim.ts';

export const DIGEST_HEADER = 'Podtender-Digest';

/** Checks the object without copying it: its hash depends on the order of its keys. */
const storedObjectSchema = z.custom<Json & { metadata: Json & { uid: string } }>(
  (value) => isJson(value) && isJson(value.metadata) && typeof value.metadata.uid === 'string',
  'expected an object with metadata.uid',
);

export const storedStateSchema = z.object({
  object: storedObjectSchema,
  deleted: z.object({ inferred: z.boolean() }).optional(),
  replaced: z.object({ uid: z.string(), phase: z.string().optional(), inferred: z.boolean() }).optional(),
  oversize: z.object({ bytes: z.number() }).optional(),
});

const UNREADABLE: Content = {
  uid: '',
  resourceVersion: '',
  contentHash: 1,
  phase: undefined,
  replaced: undefined,
  tombstone: undefined,
};

function contentOf(bus: Bus, message: StoredMessage): Content {
  const state = decode(bus, message, storedStateSchema);
  if (!state) return UNREADABLE;
  const { object, deleted, replaced } = state;
  const { uid, resourceVersion } = object.metadata;
  return {
    uid,
    resourceVersion: typeof resourceVersion === 'string' ? resourceVersion : '',
    contentHash: contentHashOf(object),
    phase: phaseOf(object),
    replaced,
    tombstone: deleted && { inferred: deleted.inferred, since: message.time() },
    isOversize: state.oversize !== undefined,
  };
}

export interface Restored {
  index: FeedIndex;
  checkpoint: Checkpoint | undefined;
  checkpointSequence: number;
  /** Whether the stored objects match the digest in the feed's last message, so that none is missing. */
  whole: boolean;
}

/** Reads back what was published for a feed. While `meanwhile` runs, it also follows the current leader's writes. */
export async function restore(
  bus: Bus,
  { resource, namespace }: { resource: string; namespace?: string | undefined },
  signal: AbortSignal,
  meanwhile?: (index: FeedIndex, catchUp: () => Promise<void>, signal: AbortSignal) => Promise<void>,
): Promise<Restored> {
  const index = new FeedIndex();
  const read: { sync?: StoredMessage | undefined; state?: StoredMessage } = {};
  const onMessage = (message: StoredMessage): void => {
    index.acknowledge(index.record(message.subject, contentOf(bus, message)), message.sequence);
    read.state = message;
  };
  await replay(bus, { filter: stateFilter(resource, namespace), onMessage }, signal, async (position, scope) => {
    await meanwhile?.(index, () => position.catchUp(scope), scope);
    read.sync = await new StateStore(bus).get(syncSubject(resource, namespace));
    await position.catchUp(scope);
  });
  signal.throwIfAborted();
  const { sync, state } = read;
  const last = (state?.sequence ?? 0) > (sync?.sequence ?? 0) ? state : sync;
  return {
    index,
    checkpoint: sync && decode(bus, sync, checkpointSchema),
    checkpointSequence: sync?.sequence ?? 0,
    whole: !last || last.header(DIGEST_HEADER) === String(index.digest),
  };
}
