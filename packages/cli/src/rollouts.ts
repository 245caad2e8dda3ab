// Following rollouts to their end, for `wait` and `install`.
import { messageOf, sleep, withDeadline } from '@podtender/async';
import { judgeRemovedJob, judgeRollout, NotFound, type Finding, type Target, type Verdict } from '@podtender/diagnosis';
import { isApiError, type Kube } from '@podtender/kube';
import type { Installation } from './explain/installation.ts';

export interface Following {
  kube: Kube;
  podtender: Installation;
  signal: AbortSignal;
  timeoutMs: number;
  withPost?: boolean;
  /** Makes a cause final that waiting might cure, once it has lasted this long. */
  patienceFor?: (finding: Finding) => number;
  /** Has the last word on a rollout that is not done. */
  review?: (verdict: Verdict, target: Target) => Promise<Verdict>;
  tell: (line: string) => void;
}

export interface Ending {
  target: Target;
  outcome: 'done' | 'failed' | 'timed-out' | 'superseded' | 'abandoned';
  verdict: Verdict;
}

const POLL_MS = 1000;
const LOOK_TIMEOUT_MS = 30_000;

function lineFor({ outcome, explanation: { state, findings } }: Verdict): string {
  if (outcome === 'done') return `done: ${state ?? 'it is ready'}`;
  const why = findings.map((finding) => finding.why).join(' ');
  return (why || (state ?? '')).replace(/\s+/g, ' ');
}

class Follower {
  #said = '';
  #trouble = '';
  /** When each cause that still holds was first seen, for each pod. */
  #firstSeen = new Map<string, number>();

  constructor(
    private readonly target: Target,
    private readonly options: Following,
  ) {}

  /** `first` is given from the second look on. */
  async look(first?: Verdict): Promise<Verdict> {
    const { kube, podtender, signal, withPost = false } = this.options;
    return withDeadline(signal, LOOK_TIMEOUT_MS, async (deadline) => {
      const sources = podtender.sourcesIn(kube, this.target.namespace, deadline);
      const verdict = await judgeRollout(this.target, withPost, sources).catch(async (error: unknown) => {
        const ended = error instanceof NotFound && first && (await judgeRemovedJob(first, sources));
        if (!ended) throw error;
        return ended;
      });
      if (sources.reader.failure) throw new Error(sources.reader.failure);
      return verdict.outcome === 'done' ? verdict : (this.options.review?.(verdict, this.target) ?? verdict);
    });
  }

  /** `first` is what the object was when the wait began, which is the generation that counts. */
  async untilEnded(first: Verdict, others: AbortSignal): Promise<Ending> {
    const { target, options } = this;
    const until = performance.now() + options.timeoutMs;
    for (let verdict = first, wasDone = false; ;) {
      const isLast = performance.now() >= until;
      // A pod that crashes at once is ready for a moment, so a rollout must be seen done twice.
      const outcome = this.#outcomeOf(verdict, first, wasDone || isLast || target.kind === 'job');
      if (outcome ?? (isLast || others.aborted))
        return { target, verdict, outcome: outcome ?? (isLast ? 'timed-out' : 'abandoned') };
      await sleep(Math.min(POLL_MS, until - performance.now()), others);
      const next = await this.look(first).catch((error: unknown) => this.#passOver(error));
      wasDone = next !== undefined && verdict.outcome === 'done';
      verdict = next ?? verdict;
    }
  }

  #outcomeOf(verdict: Verdict, first: Verdict, trustsDone: boolean): Ending['outcome'] | undefined {
    if (verdict.identity !== first.identity) return 'superseded';
    if (verdict.outcome === 'failed' || this.#hasLastedTooLong(verdict)) return 'failed';
    if (verdict.outcome === 'done' && !trustsDone) return undefined;
    const line = lineFor(verdict);
    if (line !== this.#said) this.#say((this.#said = line));
    return verdict.outcome === 'done' ? 'done' : undefined;
  }

  /** An API server that is away for a moment must not fail a pipeline. */
  #passOver(error: unknown): undefined {
    if (this.options.signal.aborted || error instanceof NotFound || isApiError(error, 401, 403)) throw error;
    if (messageOf(error) !== this.#trouble) this.#say(`will look again: ${(this.#trouble = messageOf(error))}`);
    return undefined;
  }

  #hasLastedTooLong({ explanation: { findings } }: Verdict): boolean {
    const now = performance.now();
    const seen = findings.flatMap((finding) =>
      (finding.pods ?? ['']).map((pod) => {
        const key = `${finding.cause} ${pod}`;
        return { finding, key, since: this.#firstSeen.get(key) ?? now };
      }),
    );
    this.#firstSeen = new Map(seen.map(({ key, since }) => [key, since]));
    return seen.some(({ finding, since }) => now - since > (this.options.patienceFor?.(finding) ?? Infinity));
  }

  #say(line: string): void {
    this.options.tell(`${this.target.kind}/${this.target.name}: ${line}`);
  }
}

/** Resolves when all are done, or as soon as one cannot be. Throws at once if one does not exist or may not be read. */
export async function followRollouts(targets: Target[], options: Following): Promise<Ending[]> {
  const followers = targets.map((target) => new Follower(target, options));
  const started = await Promise.all(followers.map(async (follower) => ({ follower, first: await follower.look() })));
  const failed = new AbortController();
  try {
    return await Promise.all(
      started.map(async ({ follower, first }) => {
        const ending = await follower.untilEnded(first, AbortSignal.any([failed.signal, options.signal]));
        if (ending.outcome === 'failed' || ending.outcome === 'superseded') failed.abort();
        return ending;
      }),
    );
  } finally {
    failed.abort();
  }
}
