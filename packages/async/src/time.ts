import { setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf, TimedOut } from './errors.ts';

/** Resolves after `ms`, or as soon as the signal aborts. It never rejects. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await delay(ms, undefined, { signal }).catch(() => undefined);
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(), { once: true }));
}

export async function withTimeout<T>(work: Promise<T>, ms: number, what: string): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new TimedOut(`${what} took longer than ${formatDuration(ms)}`)), ms);
  });
  try {
    return await Promise.race([work, expiry]);
  } finally {
    clearTimeout(timer);
  }
}

/** An AbortSignal, or a library's imitation of one. */
interface Abortable {
  aborted: boolean;
  reason?: unknown;
  addEventListener(type: 'abort', listener: () => void): void;
  removeEventListener(type: 'abort', listener: () => void): void;
}

/** Gives `work` a signal that aborts with `parent`, or after `ms`. Once the work has ended, it never aborts. */
export async function withDeadline<T>(
  parent: Abortable | undefined,
  ms: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  setMaxListeners(0, deadline.signal);
  const abort = (): void => deadline.abort(parent?.reason);
  const timer = setTimeout(() => deadline.abort(new TimedOut(`it took longer than ${formatDuration(ms)}`)), ms);
  if (parent?.aborted) abort();
  parent?.addEventListener('abort', abort);
  try {
    return await work(deadline.signal);
  } finally {
    clearTimeout(timer);
    parent?.removeEventListener('abort', abort);
  }
}

export interface WaitOptions {
  timeoutMs: number;
  intervalMs?: number;
  signal?: AbortSignal;
}

/** Polls until `probe` gives a value. A probe that throws counts as "not yet"; the timeout quotes its last error. */
export async function waitFor<T>(
  what: string,
  probe: () => Promise<T | undefined | false> | T | undefined | false,
  { timeoutMs, intervalMs = 100, signal }: WaitOptions,
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  let cause: string;
  do {
    signal?.throwIfAborted();
    try {
      const found = await probe();
      if (found !== undefined && found !== false) return found;
      cause = '';
    } catch (error) {
      cause = `: ${messageOf(error)}`;
    }
    await sleep(intervalMs, signal);
  } while (performance.now() < deadline);
  throw new TimedOut(`gave up after ${formatDuration(timeoutMs)} waiting for ${what}${cause}`);
}

const UNIT_MS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** Reads `500ms`, `30s` or `1h30m`. */
export function parseDuration(text: string): number | undefined {
  const part = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
  const lower = text.toLowerCase();
  if (lower === '' || lower.replace(part, '') !== '') return undefined;
  return [...lower.matchAll(part)].reduce((ms, [, amount, unit = '']) => ms + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}

/** The largest unit that fits twice, as kubectl prints ages: `90s`, `5m`, `3d`. */
export function formatDuration(ms: number): string {
  for (const [unit, size] of Object.entries(UNIT_MS)) {
    if (ms >= 2 * size || ms === size) return `${Math.floor(ms / size)}${unit}`;
  }
  return '0s';
}
