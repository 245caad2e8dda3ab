import { Wake } from '@podtender/async';
import { syncSubject, type Checkpoint } from '@podtender/contracts';
import type { DiscoveredType } from '@podtender/kube';
import type { FeedContext } from './feed-context.ts';
import type { Publisher } from './publisher.ts';
import type { Restored } from './restore.ts';

export type Phase = 'starting' | 'listing' | 'watching' | 'retrying' | 'absent';

/** How far a feed has read and how it is doing, and the checkpoint that tells everyone else. */
export class Progress {
  /** Everything up to here has been sent to the bus. Undefined when the feed must list. */
  resourceVersion: string | undefined;
  #phase: Phase = 'starting';
  #reason: string | undefined;
  #epoch: number;
  #names: Checkpoint['names'];
  #lastGap: Checkpoint['lastGap'];
  #checkpointSequence: number;
  #writing: Promise<void> = Promise.resolve();
  readonly #changed = new Wake();

  constructor(
    private readonly feed: FeedContext,
    private readonly publisher: Publisher,
    { checkpoint, checkpointSequence, whole }: Restored,
  ) {
    this.#checkpointSequence = checkpointSequence;
    this.#names = checkpoint?.names;
    const from = (checkpoint?.synced ? checkpoint.time : checkpoint?.lastGap?.from) ?? new Date().toISOString();
    this.#lastGap = { from, afterSequence: publisher.ledger.sequence };
    this.#epoch = checkpoint?.epoch ?? Date.now();
    if (!whole) this.startOver();
    else if (checkpoint?.allowListHash === feed.hash) this.resourceVersion = checkpoint.resourceVersion;
  }

  get phase(): Phase {
    return this.#phase;
  }

  get synced(): boolean {
    return this.#phase === 'watching';
  }

  describe({ kind, singular, shortNames, namespaced }: DiscoveredType): void {
    this.#names = { kind, singular, shortNames, namespaced };
  }

  enter(phase: Phase, reason?: string): void {
    if (phase === this.#phase && reason === this.#reason) return;
    if (this.synced) this.#lastGap = { from: new Date().toISOString(), afterSequence: this.publisher.ledger.sequence };
    this.#phase = phase;
    this.#reason = reason;
    const message = `the feed is ${phase}${reason ? `: ${reason}` : ''}`;
    if (phase === 'retrying' || phase === 'absent') this.feed.log.warn(message);
    else this.feed.log.info(message);
    this.#changed.call();
  }

  /** What is stored can no longer be trusted. The feed lists again, and readers replay it. */
  startOver(): void {
    this.resourceVersion = undefined;
    this.#epoch = Math.max(Date.now(), this.#epoch + 1);
  }

  /** Writes the checkpoint at each change of phase, and on a timer. */
  async beat(signal: AbortSignal): Promise<void> {
    for (;;) {
      await this.#changed.wait(this.feed.settings.heartbeatInterval, signal);
      if (signal.aborted) return;
      await this.save();
    }
  }

  /** Writes the checkpoint as it is now, once all that it covers is acknowledged. */
  save(): Promise<void> {
    const position = {
      resourceVersion: this.resourceVersion,
      phase: this.#phase,
      reason: this.#reason,
      epoch: this.#epoch,
      lastGap: this.#lastGap,
    };
    this.#writing = Promise.all([this.#writing, this.publisher.flush()]).then(() => this.#write(position));
    return this.#writing;
  }

  async #write(
    position: Pick<Checkpoint, 'resourceVersion' | 'phase' | 'reason' | 'epoch' | 'lastGap'>,
  ): Promise<void> {
    const { resource, namespace, namespaces, labelSelector, fieldSelector, settings } = this.feed;
    const { sequence, objects } = this.publisher.ledger;
    const checkpoint: Checkpoint = {
      v: 1,
      resource,
      namespace,
      namespaces,
      service: 'watcher',
      writer: this.feed.replica,
      synced: position.phase === 'watching',
      ...position,
      time: new Date().toISOString(),
      staleAfterSeconds: settings.staleAfter / 1000,
      sequence,
      objects,
      allowListHash: this.feed.hash,
      tombstoneSeconds: settings.tombstoneTtl / 1000,
      labelSelector,
      fieldSelector,
      names: this.#names,
    };
    const subject = syncSubject(resource, namespace);
    this.#checkpointSequence = await this.publisher.put(subject, JSON.stringify(checkpoint), this.#checkpointSequence);
    this.feed.counters.now = { synced: checkpoint.synced, objects };
  }
}
