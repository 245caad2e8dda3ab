import { every, formatDuration, messageOf } from '@podtender/async';
import type { NodeContext } from './context.ts';
import { isMounted } from './mounts.ts';
import { detach } from './staging.ts';
import type { VolumeLocks } from './volume-locks.ts';

/**
 * Detaches disks that no pod has used for a while. A kubelet that restarts between stage and publish forgets the
 * volume, whose lease would then lock out other nodes for ever. The record stays, so a late publish reattaches it.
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
