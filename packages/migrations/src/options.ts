// What a Migrator's annotations ask for.
import { messageOf, parseDuration } from '@podtender/async';
import { queryFor, requestSchema, type Migrator, type Request } from './migrator.ts';

export const WAYS_TO_WAIT = ['init-container', 'scheduling-gate'] as const;
export type WayToWait = (typeof WAYS_TO_WAIT)[number];

export const REQUEST = 'podtender.io/request';

export interface Options {
  deadlineMs: number | undefined;
  backoffLimit: number | undefined;
  keepJobMs: number | undefined;
  inheritLabels: string[];
  inheritAnnotations: string[];
  request: Request | undefined;
  /** What is wrong with the Migrator. No Job starts until it is mended. */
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

export function optionsOf(migrator: Migrator): Options {
  const problems = selectorProblems(migrator);
  const read = <T>(key: string, expected: string, parse: (text: string) => T | undefined): T | undefined => {
    const text = migrator.metadata.annotations?.[key]?.trim();
    const value = text ? parse(text) : undefined;
    if (text && value === undefined)
      problems.push(`the annotation ${key} is "${text.slice(0, 80)}", and must be ${expected}`);
    return value;
  };
  read(WAIT_WITH, WAYS_TO_WAIT.join(' or '), () => wayToWaitOf(migrator));
  const keys = (key: string): string[] => read(key, 'a list', (text) => text.split(/[\s,]+/).filter(Boolean)) ?? [];
  return {
    deadlineMs: read('podtender.io/job-deadline', 'a duration such as 30m', (text) => parseDuration(text) || undefined),
    backoffLimit: read('podtender.io/job-backoff-limit', 'a whole number', (text) =>
      /^\d{1,6}$/.test(text) ? Number(text) : undefined,
    ),
    keepJobMs: read('podtender.io/keep-job', 'a duration such as 1h', (text) =>
      text === '0' ? 0 : parseDuration(text),
    ),
    inheritLabels: keys('podtender.io/inherit-labels'),
    inheritAnnotations: keys('podtender.io/inherit-annotations'),
    request: read(REQUEST, 'removed, or written by `podtender migrations`', parseRequest),
    problems,
  };
}
