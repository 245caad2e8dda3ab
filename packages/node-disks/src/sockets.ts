import { mkdirSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname } from 'node:path';
import { hasErrno, sleep, type Readiness } from '@podtender/async';

/** Whether a failure to connect to a Unix socket proves that no process listens there. */
export function nobodyListens(error: unknown): boolean {
  return hasErrno(error, 'ENOENT', 'ECONNREFUSED');
}

export function isServed(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => resolve(Boolean(socket.destroy())));
    socket.on('error', (error) => resolve(!nobodyListens(error)));
  });
}

/** Waits until no other process listens on `path`, then removes the stale socket file. Throws if the signal aborts. */
export async function claimSocket(path: string, readiness: Readiness, signal: AbortSignal): Promise<void> {
  const topic = 'its socket';
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  while (await isServed(path)) {
    readiness.waiting(topic, `another process serves ${path}; a node can run only one, so is there a second release?`);
    await sleep(1000, signal);
    signal.throwIfAborted();
  }
  readiness.settled(topic);
  rmSync(path, { force: true });
}
