// What keeps a Job's pod from being made, scheduled, started or finished.
import type { Pod } from '@podtender/contracts';
import * as z from 'zod';
import { JOB_CONTAINER } from '../api/names.ts';
import { gatesOf } from '../releases/pods.ts';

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
  /** `passing` is what every pod goes through. `lasting` ends only when someone acts. */
  kind: 'passing' | 'unclear' | 'lasting';
}

const CANNOT_START = /^(ErrImage\w+|ImagePullBackOff|InvalidImageName|CreateContainer(Config)?Error)$/;
const SET_UP_FAILED = /^Failed(Mount|AttachVolume|MapVolume|CreatePodSandBox|PrepareDynamicResources)$/;
const MAX_QUOTE = 600;

const told = z.object({ reason: z.string().optional(), message: z.string().optional() });
const conditionsSchema = z.array(told).catch([]);

function latest(warnings: Warning[], uid: string, reasons: RegExp): string | undefined {
  const found = warnings.filter((each) => each.uid === uid && reasons.test(each.reason));
  const { message } = found.toSorted((a, b) => a.time.localeCompare(b.time)).at(-1) ?? {};
  return message?.replace('(combined from similar events): ', '').slice(0, MAX_QUOTE);
}

export function skipRemedy(initContainer: string): string {
  return `if ${initContainer} waits for the migration, add it to spec.job.skipInitContainers`;
}

/** For a Job that has no pod. */
export function refusalOf(jobUID: string, warnings: Warning[]): Blocker | undefined {
  // Each try has a new name for the pod.
  const why = latest(warnings, jobUID, /^FailedCreate$/)?.replace(/^Error creating: (pods? ".*?" is \w+: )?/i, '');
  if (!why) return undefined;
  const remedy = /\bquota\b/.test(why)
    ? 'held pods count against a quota too, so raise it, or change spec.job.resources; the Job starts once it fits'
    : 'the Job starts once that is fixed, there or in spec.job';
  return { text: `its pod is refused: ${why}`, remedy, kind: 'lasting' };
}

function unscheduled(pod: Pod): Blocker | undefined {
  const gates = gatesOf(pod);
  if (gates.length > 0) return { text: `its pod has the scheduling gate ${gates.join(', ')}`, kind: 'unclear' };
  const refusal = conditionsSchema.parse(pod.status?.conditions).find(({ reason }) => reason === 'Unschedulable');
  if (!refusal) return undefined;
  const why = refusal.message?.replace(/\.? (no new claims|preemption:).*/, '').slice(0, MAX_QUOTE);
  const remedy =
    'held pods keep their room and their volumes, unless the Migrator has podtender.io/wait-with: scheduling-gate; ' +
    "spec.job can also change the Job's resources and its nodes";
  return { text: `its pod cannot start: Unschedulable${why ? ` (${why})` : ''}`, remedy, kind: 'lasting' };
}

function cannotStart({ status }: Pod): Blocker | undefined {
  for (const { state } of [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])]) {
    const { reason = '', message } = told.parse(state?.waiting ?? {});
    if (!CANNOT_START.test(reason)) continue;
    // The kubelet goes to and fro between these two.
    const pulls = reason === 'ErrImagePull' || reason === 'ImagePullBackOff';
    const why = pulls ? 'ImagePullBackOff' : [reason, message?.slice(0, MAX_QUOTE)].filter(Boolean).join(', ');
    return { text: `its pod cannot start: ${why}`, kind: 'lasting' };
  }
  return undefined;
}

function inInitContainer({ spec, status }: Pod): Blocker | undefined {
  for (const { name, restartPolicy } of spec.initContainers ?? []) {
    const found = status?.initContainerStatuses?.find((each) => each.name === name);
    const { state, restartCount } = found ?? {};
    const isSidecar = restartPolicy === 'Always';
    if (isSidecar ? found?.started : state?.terminated?.exitCode === 0) continue;
    if (!state?.running && !restartCount) return undefined;
    const text = `its init container ${name} has not ${isSidecar ? 'started' : 'ended'}`;
    return { text, remedy: skipRemedy(name), kind: 'passing' };
  }
  return undefined;
}

function outlived({ status }: Pod): Blocker | undefined {
  const statuses = status?.containerStatuses ?? [];
  const running = statuses.filter(({ state }) => state?.running).map(({ name }) => name);
  if (running.length === 0 || !statuses.find(({ name }) => name === JOB_CONTAINER)?.state?.terminated) return undefined;
  const remedy = 'turn off its injection in spec.annotations or spec.labels, or let the sidecar-unmounter stop it';
  return { text: `the migration has ended, but the container ${running.join(', ')} runs on`, remedy, kind: 'passing' };
}

/** For a pod that has not ended. */
export function blockerOf(pod: Pod, warnings: Warning[]): Blocker | undefined {
  if ((pod.status?.phase ?? 'Pending') !== 'Pending') return outlived(pod);
  const setUp = latest(warnings, pod.metadata.uid, SET_UP_FAILED);
  const found = cannotStart(pod) ?? unscheduled(pod) ?? inInitContainer(pod);
  return found ?? (setUp ? { text: `its pod cannot be set up: ${setUp}`, kind: 'unclear' } : undefined);
}
