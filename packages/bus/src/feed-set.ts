import { feedName, whyStale, type Checkpoint } from '@podtender/contracts';

/** The latest checkpoints of one resource. Decides whether a reader of one namespace, or of all, is fresh. */
export class FeedSet {
  constructor(
    private readonly resource: string,
    private readonly namespace: string | undefined,
    /** Oldest first. The newest says which feeds there are; any others are left from an earlier configuration. */
    private readonly checkpoints: readonly Checkpoint[] = [],
  ) {}

  with(checkpoint: Checkpoint): FeedSet {
    const others = this.checkpoints.filter((each) => each.namespace !== checkpoint.namespace);
    return new FeedSet(this.resource, this.namespace, [...others, checkpoint]);
  }

  covers(namespace: string | undefined): boolean {
    const watched = this.checkpoints.at(-1)?.namespaces;
    return !watched || !namespace || watched.includes(namespace);
  }

  get namespaced(): boolean {
    return this.checkpoints.at(-1)?.names?.namespaced ?? false;
  }

  get current(): Checkpoint[] {
    return this.#needed().flatMap(({ checkpoint }) => checkpoint ?? []);
  }

  /** The stream sequence that a reader must reach before it has everything that these checkpoints cover. */
  get sequence(): number {
    return Math.max(0, ...this.current.map(({ sequence }) => sequence));
  }

  /** Whether a feed's epoch or the watched namespaces changed since `earlier`, so that a reader may miss deletions. */
  startedOverSince(earlier: FeedSet): boolean {
    const before = earlier.checkpoints.at(-1);
    const now = this.checkpoints.at(-1);
    if (!before || !now) return false;
    const previous = earlier.checkpoints.find((each) => each.namespace === now.namespace);
    return String(before.namespaces) !== String(now.namespaces) || (previous ?? now).epoch !== now.epoch;
  }

  whyStale(now: number): string | undefined {
    if (!this.covers(this.namespace)) return `podtender does not watch the namespace ${this.namespace ?? ''}`;
    for (const { namespace, checkpoint } of this.#needed()) {
      if (!checkpoint) return `nothing has published ${feedName({ resource: this.resource, namespace })} yet`;
      const reason = whyStale(checkpoint, now);
      if (reason) return reason;
    }
    return undefined;
  }

  #needed(): { namespace: string | undefined; checkpoint: Checkpoint | undefined }[] {
    const watched = this.checkpoints.at(-1)?.namespaces?.filter((each) => !this.namespace || each === this.namespace);
    return (watched ?? [undefined]).map((namespace) => ({
      namespace,
      checkpoint: this.checkpoints.find((each) => each.namespace === namespace),
    }));
  }
}
