import { every, messageOf, type Readiness } from '@podtender/async';
import { diskName, type VolumeStatus } from '@podtender/node-disks';
import type { NodeContext } from './context.ts';
import { isMounted } from './mounts.ts';
import type { Staged, Target } from './records.ts';
import { ServerAbsent } from './server-client.ts';

export interface Condition {
  state: 'well' | 'stalled' | 'failed';
  message: string;
}

/** The condition of a mount of the attachment `session`, given what the server has for that disk now. */
export function conditionOf(uri: string, session: string | undefined, status: VolumeStatus | undefined): Condition {
  const disk = `the disk ${diskName(uri)}`;
  const failed = status && status.session === session ? status.failed : 'the disk-server has ended, or given it up';
  if (failed !== undefined) {
    return { state: 'failed', message: `All I/O to ${disk} fails: ${failed}. Delete the pod to mount it again` };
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

/** Tells each pod when its volume stalls, resumes or fails. The kubelet does so only behind a feature gate. */
export async function watchConditions(
  { records, server, events }: NodeContext,
  { readiness, intervalMs, signal }: { readiness: Readiness; intervalMs: number; signal: AbortSignal },
): Promise<void> {
  const topic = 'the disk-server';
  const told = new WeakMap<Target, Condition['state']>();
  const tell = (staged: Staged, target: Target, status: VolumeStatus | undefined): void => {
    const { state, message } = conditionOf(staged.uri, target.session, status);
    if (state === (told.get(target) ?? 'well') || !isMounted(target.path)) return;
    told.set(target, state);
    events.ofTarget(staged, target, { ...NEWS[state], message });
  };
  /** Undefined when it is not known. */
  const ask = async (): Promise<VolumeStatus[] | undefined> => {
    try {
      const attached = await server.list();
      readiness.settled(topic);
      return attached;
    } catch (error) {
      readiness.waiting(topic, messageOf(error));
      return error instanceof ServerAbsent ? [] : undefined;
    }
  };
  readiness.expect(topic, 'connecting');
  await every(intervalMs, signal, async () => {
    // Taken first, so that no target is newer than the server's answer.
    const volumes = records.all;
    const attached = await ask();
    if (!attached) return;
    for (const staged of volumes) {
      const status = attached.find(({ uri }) => uri === staged.uri);
      for (const target of staged.targets) tell(staged, target, status);
    }
  });
}
