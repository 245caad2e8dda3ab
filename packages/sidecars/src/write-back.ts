// Handles write-back mounts, which acknowledge a write once it is cached, and lose pending uploads when stopped.
import juicefs from './juicefs.sh?raw';
import { wordsOf, type LiveContainer } from './live-pod.ts';
import rclone from './rclone.sh?raw';
import type { Stop } from './stop.ts';

export const RCLONE_UNMOUNT: Stop = { method: 'umount', command: ['sh', '-c', rclone, 'sh', 'unmount'] };

const DRAINS: [RegExp, Stop][] = [
  [/\brclone\b/, { method: "the wait for rclone's uploads", command: ['sh', '-c', rclone, 'sh', 'drain'] }],
  [/juicefs|^jfs-mount\b/, { method: "the wait for JuiceFS's uploads", command: ['sh', '-c', juicefs] }],
];

function mentions(container: LiveContainer, program: RegExp): boolean {
  return [container.name, container.image ?? '', ...wordsOf(container)].some((text) => program.test(text));
}

/** The command that waits until the container's cache is empty, if it may have one. */
export function drainOf(container: LiveContainer): Stop | undefined {
  return DRAINS.find(([program]) => mentions(container, program))?.[1];
}

/** A warning for a mount that has a write-back cache but no way to check that it is empty. */
export function whyUnsafeToStop(container: LiveContainer): string | undefined {
  if (!mentions(container, /blobfuse2/) || !mentions(container, /^--lazy-write\b/)) return undefined;
  if (/--lazy-write[= ]false/.test(wordsOf(container).join(' '))) return undefined;
  return 'blobfuse2 with --lazy-write may still hold files that it has not uploaded, and podtender cannot tell; remove that flag';
}
