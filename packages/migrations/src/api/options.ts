// What a Migrator asks for in `spec.job`, or else in its annotations.
import { messageOf, parseDuration } from '@podtender/async';
import { queryFor, requestSchema, type Migrator, type Request } from './migrator.ts';

export const WAYS_TO_WAIT = ['init-container', 'scheduling-gate'] as const;
export type WayToWait = (typeof WAYS_TO_WAIT)[number];

export const REQUEST = 'podtender.io/request';

const DEFAULT_BACKOFF_LIMIT = 2;

export interface Options {
  deadlineMs: number | undefined;
  /** Tries after the first. */
  backoffLimit: number;
  keepJobMs: number | undefined;
  inheritLabels: string[];
  inheritAnnotations: string[];
  request: Request | undefined;
  /** What is wrong with the Migrator. No Job starts until it is fixed. */
  problems: string[];
}

function parseRequest(text: string): Request | undefined {
  try {
    return requestSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

function selectorProblems({ spec }: Migrator): string[] {
  if (!spec?.selector) return ['it has no spec.selector, so it selects no pod'];
  return (['selector', 'templateSelector'] as const).flatMap((field) => {
    try {
      queryFor(spec[field] ?? {});
      return [];
    } catch (error) {
      return `spec.${field} is invalid: ${messageOf(error)}`;
    }
  });
}

const WAIT_WITH = 'podtender.io/wait-with';

export function wayToWaitOf({ metadata }: Migrator): WayToWait | undefined {
  const text = metadata.annotations?.[WAIT_WITH]?.trim().toLowerCase();
  return WAYS_TO_WAIT.find((way) => way === text);
}

export function parseDurationOrZero(text: string): number | undefined {
  return text === '0' ? 0 : parseDuration(text);
}

export function optionsOf(migrator: Migrator): Options {
  const problems = selectorProblems(migrator);
  const { annotations } = migrator.metadata;
  const job = migrator.spec?.job ?? {};
  const read = <T>(
    key: string,
    expected: string,
    parse: (text: string) => T | undefined,
    field?: 'deadline' | 'keep',
  ): T | undefined => {
    const inSpec = field && job[field];
    const text = (inSpec ?? annotations?.[key])?.trim();
    const value = text ? parse(text) : undefined;
    const source = inSpec ? `spec.job.${field}` : `the annotation ${key}`;
    if (text && value === undefined) problems.push(`${source} is "${text.slice(0, 80)}", and must be ${expected}`);
    return value;
  };
  read(WAIT_WITH, WAYS_TO_WAIT.join(' or '), () => wayToWaitOf(migrator));
  const keys = (key: string): string[] => read(key, 'a list', (text) => text.split(/[\s,]+/).filter(Boolean)) ?? [];
  const { post } = migrator.spec ?? {};
  if (post && !post.command && !post.args && !post.image) problems.push('spec.post has no command, args or image');
  if (post?.delay && parseDurationOrZero(post.delay) === undefined)
    problems.push(`spec.post.delay is "${post.delay.slice(0, 80)}", and must be a duration such as 10m`);
  const positive = (text: string): number | undefined => parseDuration(text) || undefined;
  const whole = (text: string): number | undefined => (/^\d{1,6}$/.test(text) ? Number(text) : undefined);
  return {
    deadlineMs: read('podtender.io/job-deadline', 'a duration such as 30m', positive, 'deadline'),
    backoffLimit:
      job.backoffLimit ?? read('podtender.io/job-backoff-limit', 'a whole number', whole) ?? DEFAULT_BACKOFF_LIMIT,
    keepJobMs: read('podtender.io/keep-job', 'a duration such as 1h', parseDurationOrZero, 'keep'),
    inheritLabels: job.inheritLabels ?? keys('podtender.io/inherit-labels'),
    inheritAnnotations: job.inheritAnnotations ?? keys('podtender.io/inherit-annotations'),
    request: read(REQUEST, 'removed, or written by `podtender migrations`', parseRequest),
    problems,
  };
}
