import { messageOf, scoped, supervise, Wake } from '@podtender/async';
import {
  BadRequest,
  checkpointSchema,
  isUnused,
  keyInSubject,
  keyOf,
  nameOf,
  NotSynced,
  stateFilter,
  stateSchema,
  stateSchemaOf,
  syncFilter,
  type Checkpoint,
  type KubeObject,
  type ObjectName,
  type State,
} from '@podtender/contracts';
import type * as z from 'zod';
import type { Bus } from './bus.ts';
import { decode, parseMessage } from './decode.ts';
import { FeedSet } from './feed-set.ts';
import { replay, type Position, type StoredMessage } from './replay.ts';
import { StateStore } from './state-store.ts';

export interface Change<O, T> {
  key: string;
  before: T | undefined;
  after: T | undefined;
  /** The message behind the change. Absent when a fresh replay showed that the object is gone. */
  state: State<O> | undefined;
  message: Pick<StoredMessage, 'sequence' | 'time'> | undefined;
  /** Why the view no longer knows the object, which may well exist. `after` is then undefined. */
  unknown?: string | undefined;
}

/** A callback that throws or rejects is reported, and the view goes on. */
export interface ViewListener<O, T> {
  /** Called for each message, tombstones and replays included, so the same state may come again. */
  onChange?(change: Change<O, T>): unknown;
  /** Called at each heartbeat, once the view has caught up with it. */
  onHeartbeat?(): unknown;
}

export interface ViewOptions<O extends KubeObject, T> extends ViewListener<O, T> {
  resource: string;
  namespace?: string | undefined;
  schema: z.ZodType<O>;
  /** What to keep of an object; undefined leaves it out. */
  select(object: O): T | undefined;
}

/** After this long without a heartbeat, the view checks whether it has stopped receiving messages itself. */
const CHECK_AFTER_MS = 5000;
const RECHECKS_PER_HEARTBEAT = 10;

/** A slice of the state stream in memory. It follows the stream and knows whether it is fresh. */
export class View<O extends KubeObject, T> {
  readonly listeners: Set<ViewListener<O, T>>;
  readonly #items = new Map<string, T>();
  /** Why each of these objects is not known: it is too large for the bus, or its message cannot be read. */
  readonly #unknown = new Map<string, string>();
  /** The subjects of the messages that cannot be read. */
  readonly #unreadable = new Set<string>();
  readonly #schema: z.ZodType<State<O>>;
  readonly #waiters = new Set<() => void>();
  /** Keys that were held before the current replay and have not yet appeared in it. */
  #unconfirmed = new Set<string>();
  /** The checkpoints that `#items` has caught up with. */
  #applied: FeedSet | undefined;
  #trouble = 'the view has not started';

  constructor(
    private readonly bus: Bus,
    private readonly options: ViewOptions<O, T>,
  ) {
    this.#schema = stateSchemaOf(options.schema);
    this.listeners = new Set([options]);
  }

  /** Follows the stream until the signal aborts. After any break it replays from the start. */
  async run(signal: AbortSignal): Promise<void> {
    const onFailure = (reason: string): void => void (this.#trouble = reason);
    await supervise({ signal, onFailure }, async () => {
      if (!this.bus.connected) onFailure('the connection to NATS is down');
      await this.bus.whenConnected(signal);
      await this.#follow(signal);
    });
    this.#trouble = 'the view is closed';
  }

  get resource(): string {
    return this.options.resource;
  }

  /** The checkpoints that the view has caught up with. */
  get checkpoints(): Checkpoint[] {
    return this.#applied?.current ?? [];
  }

  /** Whether the resource is optional and its CRD is not installed, which is not an error. */
  get isUnused(): boolean {
    return this.checkpoints.some((feed) => isUnused(feed, Date.now()));
  }

  /** The view shows all that happened before this time, in milliseconds since 1970. 0 when it is not fresh. */
  get asOf(): number {
    if (this.whyStale() !== undefined) return 0;
    return Math.min(...this.checkpoints.map(({ asOf, time }) => Date.parse(asOf ?? time)));
  }

  /** Maps the key of each object that is too large or unreadable to the reason. */
  get unknown(): ReadonlyMap<string, string> {
    return this.#unknown;
  }

  covers(namespace: string | undefined): boolean {
    return this.#applied?.covers(namespace) ?? false;
  }

  /** Why the view cannot be trusted now; undefined when it is fresh. */
  whyStale(): string | undefined {
    return this.#applied ? this.#applied.whyStale(Date.now()) : this.#trouble;
  }

  /** Undefined means that there is no such object. A view that does not know throws NotSynced. */
  get(name: ObjectName): T | undefined {
    this.#assertFresh();
    const { namespace, resource } = this.options;
    if (namespace && name.namespace !== namespace)
      throw new BadRequest(`this view holds only the namespace ${namespace}`);
    if (!name.namespace && this.#applied?.namespaced) throw new BadRequest(`${resource} have namespaces; name one`);
    if (!this.covers(name.namespace)) {
      throw new NotSynced(`podtender does not watch the namespace ${name.namespace ?? ''}`);
    }
    const why = this.#unknown.get(keyOf(name));
    if (why) throw new NotSynced(`${keyOf(name)} of ${resource} is not known: ${why}`);
    return this.peek(name);
  }

  /** What the view holds, fresh or not. */
  peek(name: ObjectName): T | undefined {
    return this.#items.get(keyOf(name));
  }

  /** Leaves out what is `unknown`, so that one such object does not hide the others. */
  list(): T[] {
    this.#assertFresh();
    return this.lastKnown();
  }

  /** All that the view holds, fresh or not. */
  lastKnown(): T[] {
    return [...this.#items.values()];
  }

  whenFresh(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    return this.#when(() => this.whyStale() === undefined, timeoutMs, signal);
  }

  /**
   * Waits for a heartbeat later than `time`, which proves that the feed's writer is still alive. On timeout it throws
   * only if the view is stale.
   */
  whenCurrent(time: number, timeoutMs: number, signal?: AbortSignal): Promise<void> {
    return this.#when(() => this.asOf >= time, timeoutMs, signal);
  }

  /** Resolves when the view holds all that the stream does, however old that is. */
  whenReplayed(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    return this.#when(() => this.#applied !== undefined, timeoutMs, signal);
  }

  async #when(holds: () => boolean, timeoutMs: number, signal = new AbortController().signal): Promise<void> {
    if (holds()) return;
    const wake = new Wake();
    const waiter = (): void => (holds() ? wake.call() : undefined);
    this.#waiters.add(waiter);
    const held = await wake.wait(timeoutMs, signal);
    this.#waiters.delete(waiter);
    if (!held) this.#assertFresh();
  }

  #assertFresh(): void {
    const reason = this.whyStale();
    if (reason !== undefined) throw new NotSynced(`${this.options.resource} are not synced: ${reason}`);
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const { resource, namespace } = this.options;
    const heartbeat = new Wake();
    const heard = { feeds: new FeedSet(resource, namespace), replayed: false };
    this.#unconfirmed = new Set([...this.#items.keys(), ...this.#unknown.keys()]);
    await scoped(signal, async (session) => {
      const onCheckpoint = (message: StoredMessage): void => {
        const checkpoint = decode(this.bus, message, checkpointSchema);
        if (!checkpoint) return;
        const feeds = heard.feeds.with(checkpoint);
        if (heard.replayed && feeds.startedOverSince(heard.feeds)) session.abort();
        heard.feeds = feeds;
        heartbeat.call();
      };
      const states = { filter: stateFilter(resource, namespace), onMessage: this.#apply.bind(this) };
      const checkpoints = { filter: syncFilter(resource), onMessage: onCheckpoint };
      try {
        await replay(this.bus, checkpoints, session.signal, async (syncPosition, outer) => {
          await syncPosition.catchUp(outer);
          heard.replayed = true;
          this.#trouble = 'the view is still replaying the stream';
          await replay(this.bus, states, outer, async (position, inner) => {
            while (!inner.aborted) {
              await this.#catchUpWith(heard.feeds, position, inner);
              await this.#dropErased();
              if (!(await heartbeat.wait(CHECK_AFTER_MS, inner))) await syncPosition.catchUp(inner);
            }
          });
        });
      } catch (error) {
        if (!session.signal.aborted) throw error;
      } finally {
        this.#applied = undefined;
      }
    });
  }

  async #catchUpWith(feeds: FeedSet, position: Position, signal: AbortSignal): Promise<void> {
    const wasStale = this.whyStale() !== undefined;
    const behind = position.cursor < feeds.sequence && feeds.sequence !== this.#applied?.sequence;
    if (wasStale || behind) await position.catchUp(signal);
    signal.throwIfAborted();
    const becomesFresh = wasStale && feeds.whyStale(Date.now()) === undefined;
    if (becomesFresh) this.#dropMissing(feeds);
    this.#applied = feeds;
    this.#tell((listener) => listener.onHeartbeat?.());
    for (const waiter of this.#waiters) waiter();
  }

  #dropMissing(feeds: FeedSet): void {
    for (const keys of [this.#items.keys(), this.#unknown.keys()]) {
      for (const key of keys) if (this.#unconfirmed.has(key) || !feeds.covers(nameOf(key).namespace)) this.#set(key);
    }
    this.#unconfirmed.clear();
  }

  /** Forgets unreadable messages that their writer has erased because the object is gone. Erasing leaves no tombstone. */
  async #dropErased(): Promise<void> {
    for (const subject of [...this.#unreadable].slice(0, RECHECKS_PER_HEARTBEAT)) {
      const key = keyInSubject(subject);
      const erased = this.#unknown.has(key) && !(await new StateStore(this.bus).get(subject));
      if (erased && this.#unknown.has(key)) this.#set(key);
      this.#unreadable.delete(subject);
      if (this.#unknown.has(key)) this.#unreadable.add(subject);
    }
  }

  #apply(message: StoredMessage): void {
    const { value: state, why = '' } = parseMessage(message.text, this.#schema);
    if (state && !state.oversize) {
      const after = state.deleted ? undefined : this.options.select(state.object);
      return this.#set(keyOf(state.object.metadata), { after, state, message });
    }
    const { deleted, oversize } = state ?? parseMessage(message.text, stateSchema).value ?? {};
    if (!oversize) {
      this.bus.observer.setAside(message.subject, why);
      this.#unreadable.add(message.subject);
    }
    const unknown = oversize
      ? `it is too large for the bus, at ${oversize.bytes} bytes`
      : `its message is wrong: ${why}`;
    this.#set(keyInSubject(message.subject), { state, message, unknown: deleted ? undefined : unknown });
  }

  #set(key: string, { after, state, message, unknown }: Partial<Change<O, T>> = {}): void {
    const change = { key, before: this.#items.get(key), after, state, message, unknown };
    if (after === undefined) this.#items.delete(key);
    else this.#items.set(key, after);
    if (unknown === undefined) this.#unknown.delete(key);
    else this.#unknown.set(key, unknown);
    this.#unconfirmed.delete(key);
    this.#tell((listener) => listener.onChange?.(change));
  }

  #tell(call: (listener: ViewListener<O, T>) => unknown): void {
    for (const listener of this.listeners) {
      try {
        const result = call(listener);
        if (result instanceof Promise) result.catch(this.#report);
      } catch (error) {
        this.#report(error);
      }
    }
  }

  readonly #report = (error: unknown): void => this.bus.observer.callbackFailed(messageOf(error));
}
