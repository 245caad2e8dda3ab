import { every, formatDuration, messageOf } from '@podtender/async';
import type { NodeContext } from './context.ts';
import { isMounted } from './mounts.ts';
import { detach } from './staging.ts';
import type { VolumeLocks } from './volume-locks.ts';

/**
 * Gives up disks that no pod has used for a while. A kubelet that restarts between a stage and its publish forgets the
 * volume, and its lease would keep every other node out for good. The record stays, so a late publish attaches it again.
 */
export async function releaseUnused(
  context: NodeContext,
  { locks, timeoutMs, signal }: { locks: VolumeLocks; timeoutMs: number; signal: AbortSignal },
): Promise<void> {
  const { records, server, log } = context;
  // Each publish and unpublish makes a new record, and so starts the clock again.
  const unusedSince = new WeakMap<object, number>();
  await every(timeoutMs / 10, signal, async () => {
    for (const { uri } of await server.list().catch(() => [])) {
      const staged = records.get(uri);
      if (!staged || staged.targets.some(({ path }) => isMounted(path))) continue;
      const since = unusedSince.get(staged) ?? performance.now();
      unusedSince.set(staged, since);
      if (performance.now() - since < timeoutMs) continue;
      locks
        .hold(uri, 'unstaged', () =>
          detach(context, staged, `, where no pod had used it for ${formatDuration(timeoutMs)}`),
        )
        .catch((error: unknown) => log.warn({ uri }, `an unused disk stays attached: ${messageOf(error)}`));
    }
  });
}
