import type { Checkpoint } from '@podtender/contracts';
import type { ApplicationIndex, TrackedPod } from './application-index.ts';
import type { News } from './member.ts';
import type { Gap } from './report.ts';

/**
 * Tracks gaps (periods when pods were not watched), and notes on each pod what happened to it in one. The watcher can
 * be back before its absence is noticed, so changes are held until a heartbeat says whether they came from a gap.
 */
export class Gaps {
  open: Gap | undefined;
  #held: { tracked: TrackedPod; news: News[]; sequence: number }[] = [];
  readonly #known = new Map<string | undefined, string | undefined>();

  hear(tracked: TrackedPod, news: News[], sequence: number): void {
    if (news.length > 0 && this.open?.compared !== false)
      this.#held.push({ tracked, news, sequence: this.open ? Infinity : sequence });
  }

  /** Opens a gap, because the view of pods went stale. It was complete up to `asOf`. */
  begin(asOf: number): void {
    this.open ??= { from: asOf, compared: true };
  }

  /** Ends the gap once its report is made. Changes that are still held count as ordinary ones. */
  close(): void {
    this.open = undefined;
    this.#held = [];
  }

  /** The view is fresh, with these checkpoints. Returns the gap that has to be reported, if there is one. */
  settle(checkpoints: Checkpoint[], asOf: number, index: ApplicationIndex): Gap | undefined {
    const interrupted = checkpoints.filter(({ namespace, lastGap }) => this.#known.get(namespace) !== lastGap?.from);
    for (const { namespace, lastGap } of interrupted) this.#known.set(namespace, lastGap?.from);
    if (interrupted.length > 0) this.begin(asOf);
    const gap = this.open;
    if (gap) {
      const after = Math.min(Number.MAX_SAFE_INTEGER, ...interrupted.map(({ lastGap }) => lastGap?.afterSequence ?? 0));
      for (const { tracked, news, sequence } of this.#held.splice(0))
        if (sequence > after) note(index, tracked, gap, news);
    } else {
      const covered = new Map(checkpoints.map(({ namespace, sequence }) => [namespace, sequence]));
      const isCovered = ({ group }: TrackedPod, sequence: number): boolean =>
        sequence <= (covered.get(group.namespace) ?? covered.get(undefined) ?? Infinity);
      this.#held = this.#held.filter(({ tracked, sequence }) => !isCovered(tracked, sequence));
    }
    return gap;
  }
}

function note(index: ApplicationIndex, tracked: TrackedPod, gap: Gap, news: News[]): void {
  const { member } = tracked;
  const earlier = member.noted?.gap === gap.from ? member.noted.news : [];
  index.update(tracked, { ...member, noted: { gap: gap.from, news: [...new Set([...earlier, ...news])] } }, 0);
}
