// rclone answers a write once it is in its cache, and drops what it has not uploaded when it is stopped.
import type { Stop } from './actions.ts';
import { wordsOf, type LiveContainer } from './live-pod.ts';
import script from './rclone.sh?raw';

export const RCLONE_DRAIN: Stop = {
  method: "the wait for rclone's uploads",
  command: ['sh', '-c', script, 'sh', 'drain'],
};
export const RCLONE_UNMOUNT: Stop = { method: 'umount', command: ['sh', '-c', script, 'sh', 'unmount'] };

export function mayRunRclone(container: LiveContainer): boolean {
  return [container.name, container.image ?? '', ...wordsOf(container)].some((text) => /\brclone\b/.test(text));
}
