import { every, messageOf, type Readiness } from '@podtender/async';
import { diskName, ServerAbsent, type DiskServer, type VolumeStatus } from '@podtender/node-disks';
import type { NodeContext } from './context.ts';
import type { Evictions } from './evictions.ts';
import { isMounted } from './mounts.ts';
import type { Staged, Target } from './records.ts';

export interface Condition {
  state: 'well' | 'stalled' | 'failed';
  message: string;
}

/** The volumes that the disk-server has attached, or ServerAbsent if none is running. */
export type Attachments = VolumeStatus[] | ServerAbsent;

export function attachmentsOf(server: DiskServer): Promise<Attachments> {
  return server.list().catch((error: unknown) => {
    if (error instanceof ServerAbsent) return error;
    throw error;
  });
}

/** The condition of a mount of the attachment `session`. */
export function conditionOf(uri: string, session: string | undefined, attachments: Attachments): Condition {
  const disk = `the disk ${diskName(uri)}`;
  if (attachments instanceof ServerAbsent)
    return { state: 'stalled', message: `I/O to ${disk} is waiting: ${attachments.message}` };
  const status = attachments.find((each) => each.uri === uri);
  const failed = status && status.session === session ? status.failed : 'its device has ended';
  if (failed !== undefined) {
    return {
      state: 'failed',
      message: `All I/O to ${disk} fails: ${failed}. Delete the pod, unless it is evicted, to mount it again`,
    };
  }
  if (status?.stalled !== undefined)
    return { state: 'stalled', message: `I/O to ${disk} is waiting: ${status.stalled}` };
  return { state: 'well', message: `I/O to ${disk} is flowing` };
}

const NEWS = {
  well: { what: 'resumed', reason: 'VolumeResumed' },
  stalled: { what: 'stalled', reason: 'VolumeStalled' },
  failed: { what: 'failed', reason: 'VolumeFailed' },
} as const;

interface Watching {
  readiness: Readiness;
  evictions: Evictions | undefined;
  intervalMs: number;
  signal: AbortSignal;
}

/** Tells each pod when its volume stalls, resumes or fails. The kubelet does so only behind a feature gate. */
export async function watchConditions(
  { records, server, events }: NodeContext,
  { readiness, evictions, intervalMs, signal }: Watching,
): Promise<void> {
  const topic = 'the disk-server';
  const told = new WeakMap<Target, Condition['state']>();
  const tell = async (staged: Staged, target: Target, attachments: Attachments): Promise<void> => {
    const { state, message } = conditionOf(staged.uri, target.session, attachments);
    const before = told.get(target) ?? 'well';
    if (state === before && state !== 'failed') return;
    if (!records.get(staged.uri)?.targets.includes(target) || !isMounted(target.path)) return;
    if (state !== before && before !== 'failed') {
      told.set(target, state);
      events.ofTarget(staged, target, { ...NEWS[state], message });
    }
    if (state === 'failed') await evictions?.replace(staged, target);
  };
  readiness.expect(topic, 'connecting');
  await every(intervalMs, signal, async () => {
    // Read the records before asking the server, so that no target is newer than the server's answer.
    const volumes = records.all;
    const attachments = await attachmentsOf(server).catch(
      (error: unknown) => void readiness.waiting(topic, messageOf(error)),
    );
    if (!attachments) return;
    if (attachments instanceof ServerAbsent) readiness.waiting(topic, attachments.message);
    else readiness.settled(topic);
    await Promise.all(volumes.flatMap((staged) => staged.targets.map((target) => tell(staged, target, attachments))));
  });
}
