// When a cron schedule is next due, as Kubernetes reads it.
import { parseDuration } from '@podtender/async';
import { Cron } from 'croner';

const DAY_MS = 86_400_000;

/** Kubernetes joins the day of the month and the day of the week with "or", unless one of them is a star in any spelling. */
function normalised(schedule: string): string {
  const isStar = (field: string): boolean => field.split(',').some((part) => /^[*?](\/0*1)?$/.test(part));
  const fields = schedule.trim().replace('@midnight', '@daily').split(/\s+/);
  return fields.map((field) => (isStar(field) ? '*' : field.replaceAll('?', '*'))).join(' ');
}

/** Returns a function that gives the zone's offset from UTC at a time, in milliseconds. */
function offsetsIn(timeZone: string): (time: number) => number {
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  return (time) => {
    const [, sign = '', hours = 0, minutes = 0] = /GMT([-+])(\d+):(\d+)/.exec(format.format(time)) ?? [];
    return Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  };
}

/** The first millisecond after `from`, and up to `to`, at which the offset changes. */
function nextClockChange(offsetAt: (time: number) => number, from: number, to: number): number | undefined {
  const offset = offsetAt(from);
  let [low, high] = [from, Math.min(from + 14 * DAY_MS, to)];
  while (offsetAt(high) === offset) {
    if (high === to) return undefined;
    [low, high] = [high, Math.min(high + 14 * DAY_MS, to)];
  }
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    [low, high] = offsetAt(middle) === offset ? [middle, high] : [low, middle];
  }
  return high;
}

/**
 * The first time after `after` at which the zone's clocks show the schedule. So a time that a change of the clocks skips
 * has no run, and one that it repeats has two. Infinity when that cannot be told.
 */
export function nextRun(schedule: string, timeZone: string, after: number): number {
  const [, every] = /^@every (\S+)/.exec(schedule) ?? [];
  if (every) return after + (parseDuration(every) ?? Infinity);
  try {
    const cron = new Cron(normalised(schedule), { utcOffset: 0, sloppyRanges: true });
    const offsetAt = offsetsIn(timeZone);
    for (let from = after + 1; ;) {
      const offset = offsetAt(from);
      const next = (cron.nextRun(new Date(from - 1 + offset))?.getTime() ?? Infinity) - offset;
      const change = next < Infinity ? nextClockChange(offsetAt, from, next) : undefined;
      if (change === undefined) return next;
      from = change;
    }
  } catch {
    return Infinity;
  }
}
