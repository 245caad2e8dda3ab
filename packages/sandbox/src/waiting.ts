import { cpus } from 'node:os';
import { formatDuration, messageOf, sleep } from '@podtender/async';

/** The longest that one step of a sandbox's start may take, however slow the machine. */
export const STEP_TIMEOUT_MS = 15 * 60_000;
const STALL_TIMEOUT_MS = 120_000;
const SAMPLE_EVERY_MS = 2000;
const SATURATED = 0.9;

export type Probe<T> = () => Promise<T | undefined | false> | T | undefined | false;

export interface ProgressOptions {
  /** A log, in which a new kind of line counts as progress. */
  log?: () => string;
  signal?: AbortSignal;
  stallTimeoutMs?: number;
  timeoutMs?: number;
  /** Whether the processors have been saturated since the last call. */
  isBusy?: () => boolean;
}

function processorTimes(): { idle: number; total: number } {
  const times = cpus().map((cpu) => cpu.times);
  return {
    idle: times.reduce((sum, { idle }) => sum + idle, 0),
    total: times.reduce((sum, { user, nice, sys, idle, irq }) => sum + user + nice + sys + idle + irq, 0),
  };
}

function saturationMeter(): () => boolean {
  let last = processorTimes();
  return () => {
    const [before, now] = [last, processorTimes()];
    last = now;
    return 1 - (now.idle - before.idle) / (now.total - before.total) > SATURATED;
  };
}

/** Says whether a text has a line not seen before. A retry's line differs only in its times and ids, so is not new. */
function newLineDetector(): (text: string) => boolean {
  const seen = new Set<string>();
  return (text) => {
    const before = seen.size;
    for (const line of text.split('\n')) seen.add(line.replace(/[\da-f]+|\s/g, ''));
    return seen.size > before;
  };
}

/**
 * Polls until `probe` gives a value. It gives up when nothing has progressed for a while: the probe's error and the log
 * say nothing new, and the processors have time to spare.
 */
export async function waitWhileProgressing<T>(what: string, probe: Probe<T>, options: ProgressOptions): Promise<T> {
  const { log, signal, stallTimeoutMs = STALL_TIMEOUT_MS, timeoutMs = STEP_TIMEOUT_MS } = options;
  const [isBusy, isNew] = [options.isBusy ?? saturationMeter(), newLineDetector()];
  const began = performance.now();
  let [progressedAt, sampledAt] = [began, began];
  for (;;) {
    signal?.throwIfAborted();
    let cause = '';
    try {
      const found = await probe();
      if (found !== undefined && found !== false) return found;
    } catch (error) {
      cause = `: ${messageOf(error)}`;
    }
    const now = performance.now();
    if (now - sampledAt >= Math.min(SAMPLE_EVERY_MS, stallTimeoutMs / 4)) {
      sampledAt = now;
      if ([isBusy(), isNew(`${cause}\n${log?.() ?? ''}`)].includes(true)) progressedAt = now;
    }
    if (now - began > timeoutMs)
      throw new Error(`gave up after ${formatDuration(timeoutMs)} waiting for ${what}${cause}`);
    if (now - progressedAt > stallTimeoutMs)
      throw new Error(`gave up waiting for ${what}, after ${formatDuration(stallTimeoutMs)} without progress${cause}`);
    // Less often as time goes by, since on a slow machine the polling would itself hold things up.
    await sleep(Math.min(2000, Math.max(50, (now - began) / 20)), signal);
  }
}
