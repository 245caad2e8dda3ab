// A round judges every object of a wait once, from watched copies.
import { withDeadline } from '@podtender/async';
import {
  allowingForDependencies,
  fewAtATime,
  judge,
  judgeRemoved,
  NotFound,
  outcomeOf,
  typeOf,
  withFindings,
  type AnyTarget,
  type Explanation,
  type Goal,
  type Verdict,
} from '@podtender/diagnosis';
import { pathOf, WatchedReads, type Kube } from '@podtender/kube';
import type { ApiSources, Installation } from '../explain/installation.ts';
import { hasNoStatus, presenceOf } from '../selection/presence.ts';
import { absence, keyOf, type Member, type Members, type Selection } from '../selection/selection.ts';

export interface RoundOptions {
  kube: Kube;
  podtender: Installation;
  goal: Goal;
  /** Decides the final verdict on an object that is not done. */
  review?: (verdict: Verdict) => Promise<Verdict>;
}

export interface Round {
  /** Keyed by an id that stays the same from round to round. */
  verdicts: Map<string, Verdict>;
  isApplying: boolean;
  /** What could not be read. */
  gaps: string[];
}

const ROUND_TIMEOUT_MS = 120_000;
/** With more objects than this, one watch of each kind costs less than one for each object. */
const FEW = 2;
const MAX_LOGS = 200;
const RECHECK_MS = 60_000;

function verdictFrom(explanation: Explanation): Verdict {
  return { identity: '', outcome: outcomeOf(explanation.findings, 'done'), explanation };
}

/** Makes failures from before Helm began non-final, since they may be the very thing that this revision fixes. */
function sinceHelmBegan(verdict: Verdict, applyingSince: number, now: number): Verdict {
  const findings = verdict.explanation.findings.map((finding) =>
    Date.parse(finding.since ?? '') >= Math.floor(applyingSince / 1000) * 1000 ? finding : { ...finding, final: false },
  );
  const explanation = withFindings(verdict.explanation, findings, now);
  return { ...verdict, outcome: outcomeOf(findings, verdict.outcome), explanation };
}

export class Rounds {
  readonly #earlier = new Map<string, Verdict>();
  readonly #missing = new Map<string, { at: number; applyingSince: number | undefined }>();
  readonly #logs = new Map<string, Promise<string | undefined>>();

  private constructor(
    private readonly selection: Selection,
    private readonly reads: WatchedReads,
    private readonly options: RoundOptions,
  ) {}

  /** The watches last until the signal aborts. */
  static async open(
    selection: Selection,
    options: RoundOptions,
    signal: AbortSignal,
    onChange: () => void,
  ): Promise<Rounds> {
    const { members } = await selection(options.kube);
    const many = members.filter(({ target }) => !hasNoStatus(target)).length > FEW;
    return new Rounds(selection, new WatchedReads(options.kube, { signal, many, onChange }), options);
  }

  look(signal: AbortSignal): Promise<Round> {
    return withDeadline(signal, ROUND_TIMEOUT_MS, async (deadline) => {
      const { kube, podtender, review } = this.options;
      const all = await this.selection(this.reads);
      if (this.#logs.size > MAX_LOGS) this.#logs.clear();
      const byNamespace = new Map<string | undefined, ApiSources>();
      const judged = await fewAtATime(all.members, async (member) => {
        const { namespace, type } = member.target;
        const sources =
          byNamespace.get(namespace) ??
          podtender.sourcesIn(kube, namespace, deadline, { reads: this.reads, logs: this.#logs });
        byNamespace.set(namespace, sources);
        const key = `${keyOf(member.target)} ${type?.apiVersion ?? ''}`;
        return { key, sources, verdict: await this.#judge(member, key, all, sources) };
      });
      const allowed = await allowingForDependencies(judged);
      const readers = [...byNamespace.values()].map(({ reader }) => reader);
      const failure = readers.find((reader) => reader.failure)?.failure;
      if (failure) throw new Error(failure);
      const verdicts = new Map(all.given.map((each) => [`${keyOf(each)} given`, verdictFrom(each)]));
      for (const [index, { key, verdict: own }] of judged.entries()) {
        const verdict = allowed[index] ?? own;
        verdicts.set(key, verdict.outcome !== 'done' && review ? await review(verdict) : verdict);
      }
      const gaps = [...new Set(readers.flatMap((reader) => [...reader.gaps]))];
      return { verdicts, isApplying: all.applyingSince !== undefined, gaps };
    });
  }

  async #judge(member: Member, key: string, all: Members, sources: ApiSources): Promise<Verdict> {
    const found = await this.#judgePresent(member, this.#earlier.get(key), all, sources);
    if (!found) return verdictFrom(absence(member, all));
    this.#earlier.set(key, found);
    return all.applyingSince === undefined ? found : sinceHelmBegan(found, all.applyingSince, sources.now);
  }

  async #judgePresent(
    { target, ifAbsent }: Member,
    earlier: Verdict | undefined,
    { applyingSince }: Members,
    sources: ApiSources,
  ): Promise<Verdict | undefined> {
    const { kube, signal } = sources.reader;
    if (hasNoStatus(target) && ifAbsent !== 'error') {
      if (earlier ?? ifAbsent === 'succeeded') return earlier;
      const found = await this.#presence(target, applyingSince, () => presenceOf(target, kube, signal));
      return found && verdictFrom(found);
    }
    try {
      return await judge(target, this.options.goal, sources);
    } catch (error) {
      if (!(error instanceof NotFound)) throw error;
      const lastState = this.reads.lastStateOf(pathOf(typeOf(target), target.namespace, target.name));
      // While Helm is applying, a deleted Job may be the previous deploy's hook, so its result must not count.
      const isOwn = earlier && applyingSince === undefined && ifAbsent !== 'succeeded';
      const ended = isOwn ? await judgeRemoved(earlier, lastState, sources) : undefined;
      if (!ended && ifAbsent === 'error') throw error;
      return ended;
    }
  }

  /**
   * Objects without a status are not watched. A missing one is checked again once a minute, and when Helm has finished.
   */
  async #presence(
    target: AnyTarget,
    applyingSince: number | undefined,
    read: () => Promise<Explanation | undefined>,
  ): Promise<Explanation | undefined> {
    const last = this.#missing.get(keyOf(target));
    if (last && last.applyingSince === applyingSince && performance.now() - last.at < RECHECK_MS) return undefined;
    const found = await read();
    if (!found) this.#missing.set(keyOf(target), { at: performance.now(), applyingSince });
    return found;
  }
}
