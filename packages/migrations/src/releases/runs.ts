// `status.runs`: each Job that was started and each skip, the latest first. It is only a record, and decides nothing.
import type { MigratorStatus, RunRecord } from '../api/migrator.ts';
import { timestamp } from '../api/time.ts';
import type { Context } from '../context.ts';
import type { Run } from '../job/run.ts';

const MAX_RUNS = 50;
const MAX_MESSAGE = 300;

export function withRun(status: MigratorStatus, run: Omit<RunRecord, 'startedAt'>, now: number): MigratorStatus {
  const { runs = [] } = status;
  if (run.jobUID !== undefined && runs.some(({ jobUID }) => jobUID === run.jobUID)) return status;
  return { ...status, runs: [{ ...run, startedAt: timestamp(now) }, ...runs].slice(0, MAX_RUNS) };
}

function endOf(record: RunRecord, job: Run | undefined, { status }: Context): Partial<RunRecord> | undefined {
  if (!job) return { result: 'Deleted', message: 'its Job was deleted before it was seen to end' };
  if (job.phase === 'failed') return { result: 'Failed', message: job.detail?.slice(0, MAX_MESSAGE) };
  if (job.phase !== 'succeeded') return undefined;
  const counts = record.step === 'post' || status.history?.some(({ jobUID }) => jobUID === job.uid);
  if (!counts)
    return { result: 'Overtaken', message: 'it succeeded, but the deploy or the spec had changed meanwhile' };
  return { result: 'Succeeded', message: job.didNothing ? 'no-op' : undefined };
}

/** Returns `status.runs`, with the result filled in for each Job that has ended or been deleted. */
export function runsOf(context: Context): RunRecord[] | undefined {
  const { status, run, postRun, now } = context;
  return status.runs?.map((record) => {
    const job = [run, postRun].find((each) => each?.uid === record.jobUID);
    const end = record.result === 'Running' ? endOf(record, job, context) : undefined;
    return end ? { ...record, ...end, endedAt: timestamp(job?.endedAt || now) } : record;
  });
}
