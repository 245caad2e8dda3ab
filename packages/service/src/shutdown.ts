import { setMaxListeners } from 'node:events';
import { formatDuration } from '@podtender/async';
import type { Logger } from './log.ts';
import type { Readiness } from './readiness.ts';

/** Aborts on SIGTERM or SIGINT, and ends the process if it has not drained in time. */
export function stopSignal(drainTimeoutMs: number, readiness: Readiness, log: Logger): AbortSignal {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const stop = (cause: string): void => {
    if (stopping.signal.aborted) return;
    log.info(`draining after ${cause}`);
    readiness.expect('the work in hand', 'the service is stopping');
    setTimeout(() => {
      log.warn(`stopped with work in hand after ${formatDuration(drainTimeoutMs)}; another replica will take it up`);
      process.exit(0);
    }, drainTimeoutMs);
    stopping.abort();
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  // Only when another process started this one over a channel, as `podtender run` does.
  process.on('disconnect', () => stop('the end of its parent'));
  return stopping.signal;
}
