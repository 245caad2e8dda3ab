// What keeps a Job's pod from being made, scheduled, started or finished.
import type { Pod } from '@podtender/contracts';
import { whyNotStarted, type StartObstacle } from '@podtender/kube';
import * as z from 'zod';
import { JOB_CONTAINER } from '../api/names.ts';

/** An Event of the type Warning. */
export const warningSchema = z
  .object({
    involvedObject: z.object({ uid: z.string().optional() }),
    reason: z.string().default(''),
    message: z.string().default(''),
    lastTimestamp: z.string().nullish(),
  })
  .transform(({ involvedObject: { uid }, reason, message, lastTimestamp }) => ({
    uid,
    reason,
    message,
    time: lastTimestamp ?? '',
  }));
export type Warning = z.infer<typeof warningSchema>;

export interface Blocker {
  text: string;
  remedy?: string | undefined;
  /** `passing` is a normal stage of any pod. `lasting` ends only when someone acts. */
  kind: 'passing' | 'unclear' | 'lasting';
}

/** Other reasons, such as a hook's failure, come after the container has been started. */
const CANNOT_START = /^(ErrImage\w+|ImagePullBackOff|InvalidImageName|CreateContainer(Config)?Error)$/;
const MAX_QUOTE = 600;

/** Oldest first. */
function about(uid: string, warnings: Warning[]): Warning[] {
  return warnings.filter((each) => each.uid === uid).sort((a, b) => a.time.localeCompare(b.time));
}

export function skipRemedy(initContainer: string): string {
  return `if ${initContainer} waits for the migration, add it to spec.job.skipInitContainers`;
}

/** Why the API server refuses to create the Job's pod, from the Job's FailedCreate Events. */
export function refusalOf(jobUID: string, warnings: Warning[]): Blocker | undefined {
  // Strip the pod's name, which differs on each try, so that the message is stable.
  const why = about(jobUID, warnings)
    .findLast(({ reason }) => reason === 'FailedCreate')
    ?.message.replace('(combined from similar events): ', '')
    .slice(0, MAX_QUOTE)
    .replace(/^Error creating: (pods? ".*?" is \w+: )?/i, '');
  if (!why) return undefined;
  const remedy = /\bquota\b/.test(why)
    ? 'held pods count against a quota too, so raise it, or change spec.job.resources; the Job starts once it fits'
    : 'the Job starts once that is fixed, there or in spec.job';
  return { text: `its pod is refused: ${why}`, remedy, kind: 'lasting' };
}

const UNSCHEDULABLE_REMEDY =
  'held pods keep their room and their volumes, unless the Migrator has podtender.io/wait-with: scheduling-gate; ' +
  "spec.job can also change the Job's resources and its nodes";

function blockerFor(obstacle: StartObstacle): Blocker | undefined {
  switch (obstacle.cause) {
    case 'gated':
      return { text: `its pod has the scheduling gate ${obstacle.gates.join(', ')}`, kind: 'unclear' };
    case 'unscheduled':
      return undefined;
    case 'unschedulable': {
      // The scheduler tries again by itself after an error of its own.
      if (obstacle.reason !== 'Unschedulable') return undefined;
      const why = obstacle.message.replace(/\.? (no new claims|preemption:).*/, '').slice(0, MAX_QUOTE);
      const text = `its pod cannot start: Unschedulable${why ? ` (${why})` : ''}`;
      return { text, remedy: UNSCHEDULABLE_REMEDY, kind: 'lasting' };
    }
    case 'container-waiting': {
      const { reason, message, isPull } = obstacle;
      if (!CANNOT_START.test(reason)) return undefined;
      // The kubelet alternates between two reasons for a failed pull.
      const why = isPull ? 'ImagePullBackOff' : [reason, message.slice(0, MAX_QUOTE)].filter(Boolean).join(', ');
      return { text: `its pod cannot start: ${why}`, kind: 'lasting' };
    }
    case 'starting': {
      const text = `its init container ${obstacle.container} has not ${obstacle.isSidecar ? 'started' : 'ended'}`;
      return { text, remedy: skipRemedy(obstacle.container), kind: 'passing' };
    }
    case 'set-up-failed':
      return { text: `its pod cannot be set up: ${obstacle.message.slice(0, MAX_QUOTE)}`, kind: 'unclear' };
  }
}

function outlived({ status }: Pod): Blocker | undefined {
  const statuses = status?.containerStatuses ?? [];
  const running = statuses.filter(({ state }) => state?.running).map(({ name }) => name);
  if (running.length === 0 || !statuses.find(({ name }) => name === JOB_CONTAINER)?.state?.terminated) return undefined;
  const remedy = 'turn off its injection in spec.annotations or spec.labels, or let the sidecar-unmounter stop it';
  return { text: `the migration has ended, but the container ${running.join(', ')} runs on`, remedy, kind: 'passing' };
}

/** What blocks a pod that has not ended, if anything. */
export function blockerOf(pod: Pod, warnings: Warning[]): Blocker | undefined {
  if ((pod.status?.phase ?? 'Pending') !== 'Pending') return outlived(pod);
  const obstacle = whyNotStarted(pod, about(pod.metadata.uid, warnings));
  return obstacle && blockerFor(obstacle);
}
