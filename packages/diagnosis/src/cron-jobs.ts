// Why a CronJob starts nothing, or why what it starts gets nowhere.
import { formatDuration } from '@podtender/async';
import * as z from 'zod';
import { refusal } from './causes/refusals.ts';
import { finalizerCauses } from './causes/terminating.ts';
import { explanation, inside, type Explanation } from './explanation.ts';
import { kubectl, patch, type Finding, type Found, type Sources } from './finding.ts';
import { TYPES } from './kinds.ts';
import { conditionOf, controllerOf, metadataSchema, quoted, workloadSchema, type Workload } from './objects.ts';
import { LONG_STUCK_AFTER_MS } from './stuck-after.ts';
import { fewAtATime } from './reader.ts';
import { nextRun } from './schedule.ts';
import { explainWorkload } from './workloads.ts';

/** Parses a CronJob from the API server or the bus. */
export const cronJobSchema = z.object({
  metadata: metadataSchema,
  spec: z.object({
    schedule: z.string(),
    timeZone: z.string().optional(),
    suspend: z.boolean().optional(),
    concurrencyPolicy: z.string().optional(),
    startingDeadlineSeconds: z.number().optional(),
  }),
  status: z.object({ lastScheduleTime: z.string().optional() }).prefault({}),
});
export type CronJob = z.infer<typeof cronJobSchema>;

/** How late the CronJob controller may be before a run counts as overdue. */
const SLACK_MS = 10_000;
/** A run counts as hung once it takes this many times as long as the longest completed Job that still exists. */
const TOO_LONG = 3;

/** When its next Job is due, in milliseconds since 1970. Infinity when that cannot be told. */
export function dueAt({ metadata, spec, status: { lastScheduleTime } }: CronJob): number {
  const last = Date.parse(lastScheduleTime ?? metadata.creationTimestamp ?? '');
  const [, ownZone, schedule = ''] = /^(?:(?:CRON_)?TZ=(\S+) +)?(.*)/.exec(spec.schedule) ?? [];
  const zone = spec.timeZone ?? ownZone;
  const after = (time: number): number => nextRun(schedule, zone ?? 'UTC', time);
  // Without a time zone, the controller's unknown zone applies. The last run shows whether that is UTC.
  const isElsewhere = !zone && lastScheduleTime && !schedule.startsWith('@every') && after(last - 1000) !== last;
  return isElsewhere || Number.isNaN(last) ? Infinity : after(last);
}

/** When the CronJob's next run counts as overdue, in milliseconds since 1970. */
export function overdueFrom(cronJob: CronJob): number {
  return cronJob.spec.suspend ? Infinity : dueAt(cronJob) + SLACK_MS;
}

export function isOverdue(cronJob: CronJob, now: number): boolean {
  return now >= overdueFrom(cronJob);
}

const hasEnded = ({ status }: Workload): boolean =>
  ['Complete', 'Failed'].some((type) => conditionOf(status.conditions, type, 'True'));
const startOf = ({ metadata }: Workload): number => Date.parse(metadata.creationTimestamp ?? '');

function blockedBy(
  job: Workload,
  told: Explanation | undefined,
  jobs: Workload[],
  { now }: Sources,
): Omit<Found, 'cause'> {
  const runningMs = now - startOf(job);
  const age = formatDuration(Math.floor(runningMs / 60_000) * 60_000 || Math.floor(runningMs / 1000) * 1000);
  const why = `Its concurrencyPolicy is Forbid, so it waits for Job ${job.metadata.name}, which began ${age} ago.`;
  if (told?.stuck) return { why, link: true };
  const usualMs = Math.max(0, ...jobs.map((each) => Date.parse(each.status.completionTime ?? '') - startOf(each) || 0));
  const next = [
    'Set activeDeadlineSeconds in its jobTemplate, so that a hung run ends. Deleting that Job stops its work, and lets the next one start:',
    kubectl('delete', 'job', job.metadata),
  ];
  return {
    why,
    next,
    passing: true,
    unsure: true,
    notBefore: startOf(job) + (TOO_LONG * usualMs || LONG_STUCK_AFTER_MS),
  };
}

async function unstarted(cronJob: CronJob, sources: Sources): Promise<Found> {
  const { metadata, spec } = cronJob;
  const due = dueAt(cronJob);
  const warning = await sources.reader.warning(metadata, /^FailedCreate$/);
  if (warning && Date.parse(warning.time) >= due)
    return refusal(quoted(warning), { kind: 'cronjob', metadata, missing: 1 }, sources);
  const missed = `It has not started the run of ${new Date(due).toISOString().replace('.000', '')}`;
  const deadline = spec.startingDeadlineSeconds;
  if (deadline === undefined)
    return {
      cause: 'cronjob-missed',
      why: `${missed}.`,
      next: ['See that kube-controller-manager runs, and read its log.'],
      passing: true,
    };
  const next = [
    'Raise that deadline. Without one, it starts the latest missed run at once:',
    patch('cronjob', metadata, { spec: { startingDeadlineSeconds: null } }),
  ];
  return {
    cause: 'cronjob-missed',
    why: `${missed}, and startingDeadlineSeconds allows a run to start only ${deadline}s late.`,
    next,
  };
}

async function ownCause(
  cronJob: CronJob,
  jobs: Workload[],
  told: Explanation[],
  sources: Sources,
): Promise<Found | undefined> {
  const { metadata, spec } = cronJob;
  if (spec.suspend)
    return {
      cause: 'suspended',
      why: 'It is suspended.',
      passing: true,
      next: ['To go on:', patch('cronjob', metadata, { spec: { suspend: false } })],
    };
  if (!isOverdue(cronJob, sources.now)) return undefined;
  const since = new Date(dueAt(cronJob)).toISOString().replace('.000', '');
  const blocker = spec.concurrencyPolicy === 'Forbid' ? jobs.find((job) => !hasEnded(job)) : undefined;
  if (!blocker) return { since, ...(await unstarted(cronJob, sources)) };
  const its = told.find(({ uid }) => uid === blocker.metadata.uid);
  return {
    cause: 'cronjob-blocked',
    since,
    involves: [blocker.metadata.uid],
    ...blockedBy(blocker, its, jobs, sources),
  };
}

/** A CronJob's unfinished Jobs, and its latest finished Job, which supersedes any earlier failure. */
export function currentJobs(jobs: Workload[]): Workload[] {
  const last = jobs
    .filter(hasEnded)
    .toSorted((a, b) => startOf(a) - startOf(b))
    .at(-1);
  return jobs.filter((job) => job === last || !hasEnded(job));
}

export async function explainCronJob(cronJob: CronJob, sources: Sources): Promise<Explanation> {
  const { metadata, spec, status } = cronJob;
  const keep = (job: Workload): boolean => controllerOf(job.metadata)?.uid === metadata.uid;
  const jobs = await sources.reader.listIfAllowed(TYPES.job, workloadSchema, { namespace: metadata.namespace, keep });
  const open = currentJobs(jobs).filter((job) => !conditionOf(job.status.conditions, 'Complete', 'True'));
  const told = await fewAtATime(open, (job) => explainWorkload('job', job, undefined, sources));
  const found = await ownCause(cronJob, jobs, told, sources);
  const own: Finding[] = found ? [{ concerns: 'kubernetes', next: [], ...found }] : [];
  const findings = [
    ...(await finalizerCauses('cronjob', metadata, sources)),
    ...own,
    ...told.flatMap((each) => inside(`Job ${each.name}`, each)),
  ];
  const state = `it runs at "${spec.schedule}", ${status.lastScheduleTime ? `last at ${status.lastScheduleTime}` : 'and has not run yet'}`;
  return explanation('cronjob', metadata, { findings, state }, sources.now);
}
