import { keyInSubject, type Checkpoint } from '@podtender/contracts';
import type { DiscoveredType } from '@podtender/kube';
import { CheckpointWriter } from '@podtender/runtime';
import type { FeedContext } from './feed-context.ts';
import type { Publisher } from './publisher.ts';
import type { Restored } from './restore.ts';

export type Phase = 'starting' | 'listing' | 'watching' | 'retrying' | 'absent';

const MAX_OVERSIZE_NAMED = 20;

/** Tracks a feed's resourceVersion and phase, and publishes them as its checkpoint. */
export class Progress {
  /** Everything up to here has been sent to the bus. Undefined when the feed must list. */
  resourceVersion: string | undefined;
  #phase: Phase = 'starting';
  #reason: string | undefined;
  #epoch: number;
  #names: Checkpoint['names'];
  #lastGap: Checkpoint['lastGap'];
  #writing: Promise<void> = Promise.resolve();
  readonly #checkpoints: CheckpointWriter;

  constructor(
    private readonly feed: FeedContext,
    private readonly publisher: Publisher,
    { checkpoint, checkpointSequence, whole }: Restored,
  ) {
    const put = publisher.put.bind(publisher);
    this.#checkpoints = new CheckpointWriter({ ...feed, writer: feed, sequence: checkpointSequence, put });
    this.#names = checkpoint?.names;
    const from = (checkpoint?.synced ? checkpoint.time : checkpoint?.lastGap?.from) ?? new Date().toISOString();
    this.#lastGap = { from, afterSequence: publisher.index.sequence };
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
    if (this.synced) this.#lastGap = { from: new Date().toISOString(), afterSequence: this.publisher.index.sequence };
    this.#phase = phase;
    this.#reason = reason;
    const message = `the feed is ${phase}${reason ? `: ${reason}` : ''}`;
    if (phase === 'retrying' || phase === 'absent') this.feed.log.warn(message);
    else this.feed.log.info(message);
    this.#checkpoints.soon();
  }

  /** What is stored can no longer be trusted. The feed lists again, and readers replay it. */
  startOver(): void {
    this.resourceVersion = undefined;
    this.#epoch = Math.max(Date.now(), this.#epoch + 1);
  }

  /** Writes the checkpoint at each change of phase, and on a timer. */
  beat(signal: AbortSignal): Promise<void> {
    return this.#checkpoints.beat(() => this.save(), signal);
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
    const { namespaces, labelSelector, fieldSelector, hash: allowListHash, counters } = this.feed;
    const { sequence, objects, oversize } = this.publisher.index;
    const named = oversize.size > 0 ? [...oversize].slice(0, MAX_OVERSIZE_NAMED).map(keyInSubject) : undefined;
    const scope = { namespaces, labelSelector, fieldSelector, allowListHash, names: this.#names };
    await this.#checkpoints.write({ ...position, ...scope, sequence, objects, oversize: named });
    counters.now = { synced: position.phase === 'watching', objects };
  }
}
