import { RetryLater } from '@podtender/async';

export type CallKind = 'list' | 'read' | 'write';

const MINUTE_MS = 60_000;

/** Half of what Resource Manager allows a subscription, which others use too. */
const ALLOWANCES: Record<CallKind, { calls: number; perMs: number }[]> = {
  list: [{ calls: 50, perMs: 5 * MINUTE_MS }],
  read: [{ calls: 400, perMs: 5 * MINUTE_MS }],
  write: [
    { calls: 5, perMs: 1000 },
    { calls: 600, perMs: 60 * MINUTE_MS },
  ],
};
const MOST_CALLS = 600;

/** Thrown in place of a call that would exceed the rate limit. Nothing was sent to Azure. */
export class HeldBack extends RetryLater {}

/** Keeps calls to Resource Manager within its rate limits, and honours Retry-After. */
export class Budget {
  readonly #spent: Record<CallKind, number[]> = { list: [], read: [], write: [] };
  #pausedUntil = 0;

  pause(ms: number, now: number): void {
    this.#pausedUntil = Math.max(this.#pausedUntil, now + ms);
  }

  /** Counts one call against the limits, or throws HeldBack if the call must wait. */
  spend(kind: CallKind, now: number): void {
    if (now < this.#pausedUntil) throw new HeldBack('Resource Manager is throttling requests', this.#pausedUntil - now);
    const spent = this.#spent[kind];
    const freeAt = Math.max(...ALLOWANCES[kind].map(({ calls, perMs }) => (spent.at(-calls) ?? -Infinity) + perMs));
    if (now < freeAt) throw new HeldBack("pausing to stay within Resource Manager's limits", freeAt - now);
    if (spent.push(now) > MOST_CALLS) spent.shift();
  }
}
