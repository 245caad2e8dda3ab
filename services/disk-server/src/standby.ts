// One server at a time serves a node's disks. In an upgrade the new one starts first, and waits for the old to exit.
import { spawnSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { sleep } from '@podtender/async';
import { isServed, requireTools, toolEnvironment } from '@podtender/node-disks';
import type { LocalManager } from '@podtender/runtime/local';
import type { Settings } from './config.ts';

export const SOCKET_TOPIC = 'its socket';
const POLL_MS = 200;

/** The lock belongs to the open file, so it outlives the `flock` command and is released when this process exits. */
function tryLock(file: number): boolean {
  requireTools(['flock']);
  return (
    spawnSync('flock', ['--nonblock', '3'], { env: toolEnvironment(), stdio: ['ignore', 'ignore', 'ignore', file] })
      .status === 0
  );
}

/** Waits until this is the node's only server, then removes the stale socket file. False if the signal aborts first. */
export async function standBy(manager: LocalManager<Settings>, socket: string, signal: AbortSignal): Promise<boolean> {
  const { readiness, settings } = manager;
  mkdirSync(dirname(socket), { recursive: true, mode: 0o700 });
  const lock = openSync(join(dirname(socket), 'lock'), 'a');
  manager.onStop(() => Promise.resolve(closeSync(lock)));
  while (!signal.aborted) {
    if (await isServed(socket)) {
      // Report ready, so that Kubernetes ends the old server's pod. The disk-holder keeps the devices meanwhile.
      if (settings.useHolderPod) readiness.settled(SOCKET_TOPIC);
      else readiness.waiting(SOCKET_TOPIC, `another process serves ${socket}; a node can run only one`);
    } else if (tryLock(lock)) {
      rmSync(socket, { force: true });
      return true;
    }
    await sleep(POLL_MS, signal);
  }
  return false;
}
