import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { TestEnv } from '../support/test-env.ts';
import { natsTls } from './tls.ts';

export const round = (value) => Number(value.toPrecision(3));

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
}

export const median = (values) => quantile(values, 0.5);

/** A figure that should be at most `target`. */
export function atMost(target, { name, value, ...rest }) {
  return { name, value: round(value), target, met: value <= target, ...rest };
}

/** A figure that should be at least `target`. */
export function atLeast(target, figure) {
  return { ...atMost(target, figure), met: figure.value >= target };
}

export function withoutTarget({ name, value, ...rest }) {
  return { name, value: round(value), target: null, met: null, ...rest };
}

/** Resident memory in MiB, now and at its peak. Off Linux the peak is not known, and the present figure stands in. */
export function memoryOf(pid) {
  if (!existsSync(`/proc/${pid}/status`)) {
    const now = Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)])) / 1024;
    return { now, peak: now };
  }
  const read = (field) =>
    Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
  return { now: read('VmRSS'), peak: read('VmHWM') };
}

/** In whole seconds, of user and system time. */
export function processorSecondsOf(pid) {
  const time = execFileSync('ps', ['-o', 'time=', '-p', String(pid)], { encoding: 'utf8' });
  return time.split(':').reduce((seconds, part) => seconds * 60 + Number(part), 0);
}

/** Services here run with their default settings, and call the API server directly. */
export async function openTestEnv(cluster) {
  const testEnv = await new TestEnv(cluster, { brisk: false }).open(natsTls);
  testEnv.keepPods();
  return Object.assign(testEnv, {
    run: (service, settings) =>
      testEnv.start(service, { ...(service === 'watcher' && { namespaces: '' }), ...settings }, { direct: true }),
  });
}

export function logTime(service, message) {
  const line = service
    .log()
    .split('\n')
    .find((each) => each.includes(`"msg":"${message}"`));
  return Date.parse(JSON.parse(line).time);
}
