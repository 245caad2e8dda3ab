// Follows objects until all are done or one cannot be, for `wait` and `install`.
import { formatDuration, messageOf, scoped, sleep, Wake } from '@podtender/async';
import { NotFound, type Explanation, type Finding, type Verdict } from '@podtender/diagnosis';
import { isApiError } from '@podtender/kube';
import { labelOf, type Selection } from '../selection/selection.ts';
import type { Line, Progress } from './progress.ts';
import { Rounds, type Round, type RoundOptions } from './rounds.ts';

export interface Following extends RoundOptions {
  signal: AbortSignal;
  timeoutMs: number;
  /** How long ready pods must have stayed ready, with no restart. */
  stableForMs: number;
  /** How long a cause that might clear by itself may last before it counts as a failure. */
  timeoutFor?: (finding: Finding) => number;
  progress: Progress;
  /** Receives what could not be read in the last round. */
  onGaps?: (gaps: string[]) => void;
}

export interface Ending {
  outcome: 'done' | 'failed' | 'timed-out' | 'superseded' | 'abandoned';
  explanation: Explanation;
}

/** A verdict can change with time alone, so it is rechecked on a timer. That makes no request. */
const TICK_MS = 1000;
const MIN_PAUSE_MS = 200;
/** The watches of two kinds may be a moment apart, so an outcome must persist this long before the wait ends. */
const CONFIRM_MS = 300;
/** Kubernetes' times are cut to whole seconds. */
const ROUNDING_MS = 1000;
/** An object with one of these causes cannot succeed, but must not end the wait for the others. */
const ABSENT = /^(not-found|unknown-kind|manifest-unreadable)$/;

interface State extends Line {
  ending: Ending['outcome'] | 'absent' | undefined;
  explanation: Explanation;
}

function textOf({ outcome, explanation: { state, findings } }: Verdict): string {
  if (outcome === 'done') return `done: ${state ?? 'it is ready'}`;
  const why = findings.map((finding) => finding.why).join(' ');
  return (why || (state ?? '')).replace(/\s+/g, ' ');
}

/** What is remembered about one object from round to round. */
class Tracker {
  #identity = '';
  #ready: { since: number; seenAt: number } | undefined;
  /** When each cause that still holds was first seen, for each pod. */
  #firstSeen = new Map<string, number>();

  constructor(private readonly options: Following) {}

  stateOf(key: string, verdict: Verdict, isApplying: boolean): State {
    const { outcome, explanation } = verdict;
    const state = { key, label: labelOf(explanation), outcome, text: textOf(verdict), explanation, ending: undefined };
    const unstableMs = this.#unstableFor(verdict);
    // Pin the first template that is seen after Helm has finished applying; a later one supersedes the wait.
    if (isApplying || !this.#identity) this.#identity = isApplying ? '' : verdict.identity;
    if (this.#identity && verdict.identity && verdict.identity !== this.#identity)
      return { ...state, ending: 'superseded' };
    if (outcome === 'failed' || this.#hasLastedTooLong(verdict))
      return { ...state, outcome: 'failed', ending: 'failed' };
    if (outcome === 'waiting') {
      const isAbsent = !isApplying && ABSENT.test(explanation.cause ?? '');
      return { ...state, ending: isAbsent ? 'absent' : undefined };
    }
    if (unstableMs <= 0) return { ...state, ending: 'done' };
    const staying = `${explanation.state ?? 'it is ready'}, and must stay so for`;
    const text = `${staying} ${formatDuration(this.options.stableForMs)}`;
    return { ...state, outcome: 'waiting', text, live: `${staying} ${Math.ceil(unstableMs / 1000)}s more` };
  }

  /**
   * How much longer the object must stay ready. Uses the cluster's times or our own, whichever is sooner, in case of
   * clock skew.
   */
  #unstableFor({ outcome, readySince }: Verdict): number {
    const { stableForMs, kube } = this.options;
    if (outcome !== 'done' || !readySince || stableForMs === 0) {
      this.#ready = undefined;
      return 0;
    }
    if (this.#ready?.since !== readySince) this.#ready = { since: readySince, seenAt: performance.now() };
    return stableForMs - Math.max(performance.now() - this.#ready.seenAt, kube.now() - readySince - ROUNDING_MS);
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
    return seen.some(({ finding, since }) => now - since > (this.options.timeoutFor?.(finding) ?? Infinity));
  }
}

function isOver(states: State[]): boolean {
  return (
    states.some(({ ending }) => ending === 'failed' || ending === 'superseded') || states.every(({ ending }) => ending)
  );
}

function endingsOf(states: State[], otherwise: Ending['outcome']): Ending[] {
  return states.map(({ ending = otherwise, explanation }) => ({
    outcome: ending === 'absent' ? 'failed' : ending,
    explanation,
  }));
}

/** An API server that is unreachable for a while must not fail a pipeline. */
function passOver(error: unknown, { signal, progress }: Following): undefined {
  if (signal.aborted || error instanceof NotFound || isApiError(error, 401, 403)) throw error;
  progress.warn(`will look again: ${messageOf(error)}`);
  return undefined;
}

/** Throws at once if a named object does not exist, or may not be read. */
export function follow(selection: Selection, options: Following): Promise<Ending[]> {
  return scoped(options.signal, async ({ signal }) => {
    const until = performance.now() + options.timeoutMs;
    const changed = new Wake();
    const rounds = await Rounds.open(selection, options, signal, () => changed.call());
    const trackers = new Map<string, Tracker>();
    const statesOf = ({ verdicts, isApplying, gaps }: Round): State[] => {
      options.progress.warn(undefined);
      options.onGaps?.(gaps);
      return [...verdicts].map(([key, verdict]) => {
        const tracker = trackers.get(key) ?? new Tracker(options);
        trackers.set(key, tracker);
        return tracker.stateOf(key, verdict, isApplying);
      });
    };
    let states = statesOf(await rounds.look(signal));
    for (let wasOver = false, isCurrent = true; ;) {
      options.progress.show(states);
      const over: boolean = isCurrent && isOver(states);
      const isLast = performance.now() >= until;
      if (over && (wasOver || isLast)) return endingsOf(states, 'abandoned');
      if (isLast)
        return endingsOf(isCurrent ? states : states.map((each) => ({ ...each, ending: undefined })), 'timed-out');
      await sleep(over ? CONFIRM_MS : MIN_PAUSE_MS, signal);
      if (!over) await changed.wait(Math.min(TICK_MS - MIN_PAUSE_MS, until - performance.now()), signal);
      signal.throwIfAborted();
      const round = await rounds.look(signal).catch((error: unknown) => passOver(error, options));
      [wasOver, isCurrent, states] = [over, round !== undefined, round ? statesOf(round) : states];
    }
  });
}
