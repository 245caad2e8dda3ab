// What a migration Job and its pods say about it.
import { hasEnded, objectMetaSchema, type Pod } from '@podtender/contracts';
import { firstToFail } from '@podtender/kube';
import * as z from 'zod';
import { JOB_CONTAINER } from '../api/names.ts';
import { createdAt } from '../api/time.ts';
import { blockerOf, refusalOf, skipRemedy, type Blocker, type Warning } from './blockers.ts';

// Annotations of the Job.
export const JOB_RELEASE = 'podtender.io/release';
export const JOB_ALIAS = 'podtender.io/also-known-as';
export const JOB_REVISIONS = 'podtender.io/revisions';
/** Tells a post step's Job from that of an earlier attempt. */
export const JOB_ATTEMPT = 'podtender.io/attempt';
export const JOB_SPEC_HASH = 'podtender.io/spec-hash';
export const JOB_HASH = 'podtender.io/job-hash';
export const JOB_PLACEMENT = 'podtender.io/placement';
export const JOB_MODEL = 'podtender.io/modelled-on';
/** The application's containers that the Job leaves out. */
export const JOB_LEFT_OUT = 'podtender.io/left-out';
export const JOB_RERUN = 'podtender.io/rerun';
/** Present until the runner starts the Job. Distinguishes a new Job from one that someone suspended later. */
export const JOB_UNSTARTED = 'podtender.io/unstarted';

/** Kueue controls `suspend` on a Job with this label, so the runner leaves that field alone. */
const KUEUE_QUEUE = 'kueue.x-k8s.io/queue-name';

export const jobSchema = z.object({
  metadata: objectMetaSchema.extend({ generation: z.number().optional() }),
  spec: z.object({
    suspend: z.boolean().optional(),
    template: z.object({ spec: z.object({ containers: z.array(z.object({ image: z.string().optional() })) }) }),
  }),
  status: z
    .object({
      failed: z.number().optional(),
      succeeded: z.number().optional(),
      conditions: z
        .array(
          z.object({
            type: z.string(),
            status: z.string(),
            reason: z.string().optional(),
            lastTransitionTime: z.string().nullish(),
          }),
        )
        .optional(),
    })
    .optional(),
});
export type Job = z.infer<typeof jobSchema>;

export interface Run {
  name: string;
  uid: string;
  release: string;
  /** The next eight are undefined for a Job that was made without them. */
  alsoKnownAs: string | undefined;
  revisions: string[] | undefined;
  attempt: string | undefined;
  placement: string | undefined;
  specHash: string | undefined;
  jobHash: string | undefined;
  model: string | undefined;
  rerun: string | undefined;
  phase: 'unstarted' | 'running' | 'succeeded' | 'failed';
  deleting: boolean;
  /** In milliseconds since 1970. */
  createdAt: number;
  endedAt: number;
  /** Why it failed, or what blocks it. */
  detail?: string | undefined;
  blocker?: Blocker | undefined;
  /** Whether the migration's own container has ever started. */
  hasRun: boolean;
  /** It has never run, and shows no sign that it will. Ending it interrupts nothing. */
  stuck: boolean;
  /** Safe to delete: the Job is stuck, or too far from running to begin during the deletion. */
  abortable: boolean;
  /** The tries that the Job used up: one per failed pod, none for a disruption, and all for an exceeded deadline. */
  tries: number;
  /** Its only try ended with the message `no-op`. */
  didNothing: boolean;
}

/** After this, a Job that has not begun is taken to be stuck, whatever holds it. */
const START_WITHIN_MS = 300_000;

function lastExit(pods: Pod[]): string | undefined {
  for (const pod of pods.toSorted((a, b) => createdAt(b) - createdAt(a))) {
    const failed = firstToFail(pod);
    const end = failed?.state?.terminated;
    const init = pod.spec.initContainers?.find(({ name }) => name === failed?.name);
    // A sidecar ends with an error merely by being stopped.
    if (!failed || !end || init?.restartPolicy === 'Always') continue;
    const cause = end.reason && end.reason !== 'Error' ? ` (${end.reason})` : '';
    const remedy = init ? `; ${skipRemedy(failed.name)}` : '';
    return `exit code ${end.exitCode}${cause} in the container ${failed.name} of the pod ${pod.metadata.name}${remedy}`;
  }
  // No container failed, so the kubelet refused or evicted the pod.
  return pods.findLast(({ status }) => status?.phase === 'Failed')?.status?.reason;
}

function hasRun({ status }: Job, pods: Pod[]): boolean {
  const started = ({ status: { phase = 'Pending', containerStatuses = [] } = {} }: Pod): boolean =>
    containerStatuses.length > 0 ? containerStatuses.some(({ state }) => !state?.waiting) : phase !== 'Pending';
  const unseen = (status?.failed ?? 0) > pods.filter(hasEnded).length;
  return Boolean(status?.succeeded) || unseen || pods.some(started);
}

function withLeftOut(detail: string, { metadata }: Job): string {
  const names = metadata.annotations?.[JOB_LEFT_OUT];
  return names ? `${detail}; it ran without the application's ${names}, which spec.job.sidecars can keep` : detail;
}

function failedTries(job: Job, pods: Pod[]): string | undefined {
  const failed = job.status?.failed;
  if (!failed) return undefined;
  return withLeftOut(`${failed} of its tries failed, the last with ${lastExit(pods) ?? 'no exit code'}`, job);
}

export function isQueued({ metadata: { labels = {} } }: Job): boolean {
  return KUEUE_QUEUE in labels;
}

export function isUnstarted({ metadata: { annotations = {} }, spec }: Job): boolean {
  return JOB_UNSTARTED in annotations && spec.suspend === true;
}

function whileSuspended(job: Job, pods: Pod[]): Partial<Run> {
  if (!isQueued(job)) return { detail: 'someone has suspended it' };
  const ran = hasRun(job, pods);
  return { detail: 'it waits for Kueue to admit it', hasRun: ran, abortable: !ran };
}

function whileRunning(job: Job, pods: Pod[], warnings: Warning[], now: number): Partial<Run> {
  const { metadata } = job;
  const ran = hasRun(job, pods);
  const overdue = !ran && now - createdAt(job) > START_WITHIN_MS;
  const live = pods.find((pod) => !hasEnded(pod));
  const found = live ? blockerOf(live, warnings) : refusalOf(metadata.uid, warnings);
  const unknown = `its pod cannot start: \`kubectl describe ${live ? 'pod' : 'job'} ${metadata.name}\` says why`;
  const blocker = found ?? (overdue ? ({ text: unknown, kind: 'lasting' } as const) : undefined);
  const detail = [failedTries(job, pods), blocker?.text].filter(Boolean).join('; ') || undefined;
  if (ran) return { detail, blocker };
  const stuck = overdue || blocker?.kind === 'lasting';
  return { detail, blocker, hasRun: false, stuck, abortable: blocker !== undefined || !live?.spec.nodeName };
}

const endSchema = z.object({ message: z.string() });

function didNothing({ status }: Job, pods: Pod[]): boolean {
  const { state } = pods[0]?.status?.containerStatuses?.find(({ name }) => name === JOB_CONTAINER) ?? {};
  const message = endSchema.safeParse(state?.terminated).data?.message;
  return !status?.failed && message?.trim().toLowerCase() === 'no-op';
}

/** What a Job's reason for failing is called, and how many tries it uses up. */
const FAILURES: Record<string, [cause: string, tries?: number]> = {
  BackoffLimitExceeded: [''],
  DeadlineExceeded: ['DeadlineExceeded', 1_000_000],
  PodFailurePolicy: ['its pod was evicted or preempted', 0],
};

/** A webhook that has pinned the image of the Job's pod will do the same to the application's. */
function pinnedRelease(release: string, { spec }: Job, [pod]: Pod[]): string | undefined {
  const written = spec.template.spec.containers[0]?.image ?? '';
  const pinned = pod?.spec.containers.find(({ name }) => name === JOB_CONTAINER)?.image ?? written;
  return pinned !== written && release.split('#')[0] === written ? pinned + release.slice(written.length) : undefined;
}

function failureOf(job: Job, pods: Pod[], reason = 'BackoffLimitExceeded'): Partial<Run> {
  const [cause, tries = job.status?.failed || 1] = FAILURES[reason] ?? [reason];
  const detail = [cause, lastExit(pods) ?? 'no exit code'].filter(Boolean).join(', ');
  return { detail: withLeftOut(detail, job), tries };
}

const conditionsSchema = z.array(z.object({ type: z.string(), reason: z.string().optional() }));

/**
 * The kubelet sets the reason PodCompleted once it has decided on the phase Succeeded. It reports that phase about a second
 * later, when the pod's sandbox is gone, and the Job follows after another second. Waiting pods would lose that time.
 */
function hasSucceeded({ metadata, status = {} }: Pod): boolean {
  if (metadata.deletionTimestamp) return false;
  if (hasEnded({ status })) return status.phase === 'Succeeded';
  const { containerStatuses = [], initContainerStatuses = [] } = status;
  const ready = conditionsSchema.safeParse(status.conditions).data?.find(({ type }) => type === 'ContainersReady');
  // A sidecar may still be writing out what the migration gave it.
  const allStopped = [...initContainerStatuses, ...containerStatuses].every(({ state }) => state?.terminated);
  return ready?.reason === 'PodCompleted' && allStopped;
}

function outcomeOf(job: Job, pods: Pod[], warnings: Warning[], now: number): Pick<Run, 'phase'> & Partial<Run> {
  const end = job.status?.conditions?.find(({ type, status }) => status === 'True' && /^(Complete|Failed)$/.test(type));
  const endedAt = Date.parse(end?.lastTransitionTime ?? '') || 0;
  if (end ? end.type === 'Complete' : pods.some(hasSucceeded))
    return { phase: 'succeeded', endedAt: end ? endedAt : now, didNothing: didNothing(job, pods) };
  if (end) return { phase: 'failed', endedAt, ...failureOf(job, pods, end.reason) };
  if (isUnstarted(job)) return { phase: 'unstarted', hasRun: false, abortable: true };
  return {
    phase: 'running',
    ...(job.spec.suspend ? whileSuspended(job, pods) : whileRunning(job, pods, warnings, now)),
  };
}

/** Summarises a Job. `pods` may include pods of earlier Jobs with the same name. */
export function runOf(job: Job, pods: Pod[], warnings: Warning[], now: number): Run {
  const { name, uid, annotations = {}, deletionTimestamp } = job.metadata;
  const own = pods.filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));
  // A Job that migrations-operator made has no annotation.
  const release = annotations[JOB_RELEASE] ?? job.spec.template.spec.containers[0]?.image ?? '';
  return {
    name,
    uid,
    release,
    alsoKnownAs: annotations[JOB_ALIAS] ?? pinnedRelease(release, job, own),
    revisions: annotations[JOB_REVISIONS]?.split(',').filter(Boolean),
    attempt: annotations[JOB_ATTEMPT],
    placement: annotations[JOB_PLACEMENT],
    specHash: annotations[JOB_SPEC_HASH],
    jobHash: annotations[JOB_HASH],
    model: annotations[JOB_MODEL],
    rerun: annotations[JOB_RERUN],
    deleting: deletionTimestamp !== undefined,
    createdAt: createdAt(job),
    endedAt: 0,
    hasRun: true,
    stuck: false,
    abortable: false,
    tries: 0,
    didNothing: false,
    ...outcomeOf(job, own, warnings, now),
  };
}

/** A running Job's name, and then what blocks it and the remedy. */
export function describe({ name, detail, blocker, stuck }: Run, retry: string, doing = ''): string {
  const remedy = blocker?.remedy ?? (stuck && `once that is fixed, run: ${retry}`);
  return [name + doing, detail, remedy].filter(Boolean).join('; ');
}
