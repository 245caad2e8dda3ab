import { accessSync, constants } from 'node:fs';
import { formatDuration, parseDuration } from '@podtender/async';
import * as z from 'zod';

export interface SettingInfo {
  help: string;
  /** The default, as a user would write it. */
  fallback?: string;
  /** Another variable that is read when the setting's own is not set. */
  alias?: string;
  /** A flag that needs no value. */
  isSwitch?: boolean;
  /** Its value is never repeated in an error. */
  secret?: boolean;
}

export const settingInfo = z.registry<SettingInfo>();

/** A setting's schema turns its text into its value. */
export type Setting<T> = z.ZodType<T, string | undefined>;

export function setting<T>(type: z.ZodType<T, string>, info: SettingInfo & { fallback: string }): Setting<T> {
  const schema = type.prefault(info.fallback);
  settingInfo.add(schema, info);
  return schema;
}

export function optionalSetting<T>(type: z.ZodType<T, string>, info: SettingInfo): Setting<T | undefined> {
  const schema = type.optional();
  settingInfo.add(schema, info);
  return schema;
}

/** A type whose `read` gives undefined for text that is not what `expected` describes. */
export function parsed<T>(expected: string, read: (text: string) => T | undefined): z.ZodType<T, string> {
  return z.string().transform((text, context) => {
    const value = read(text.trim());
    if (value !== undefined) return value;
    context.addIssue({ code: 'custom', message: `expected ${expected}` });
    return z.NEVER;
  });
}

/** 24 days: about the longest delay that a Node.js timer supports. */
const MAX_DURATION_MS = 24 * 86_400_000;

/** In milliseconds. */
export function duration(fallback: string, help: string, minMs = 1): Setting<number> {
  const type = parsed(`a duration such as 500ms, 30s or 5m, from ${formatDuration(minMs)} to 24d`, (text) => {
    const ms = parseDuration(text);
    return ms !== undefined && ms >= minMs && ms <= MAX_DURATION_MS ? Math.round(ms) : undefined;
  });
  return setting(type, { fallback, help });
}

export function integer(fallback: number, help: string, { min = 1, max = 1_000_000 } = {}): Setting<number> {
  const type = parsed(`a whole number from ${min} to ${max}`, (text) =>
    /^\d+$/.test(text) && Number(text) >= min && Number(text) <= max ? Number(text) : undefined,
  );
  return setting(type, { fallback: String(fallback), help });
}

const TRUTH = new Map(Object.entries({ true: true, yes: true, 1: true, false: false, no: false, 0: false }));

export function toggle(help: string): Setting<boolean> {
  const type = parsed('true or false', (text) => TRUTH.get(text.toLowerCase()));
  return setting(type, { fallback: 'false', help, isSwitch: true });
}

export function oneOf<const T extends string>(choices: readonly T[]): z.ZodType<T, string> {
  return parsed(`one of ${choices.join(', ')}`, (text) => choices.find((choice) => choice === text.toLowerCase()));
}

/** Separated by commas; repeats count once. */
export function listOf<T>(item: z.ZodType<T, string>): z.ZodType<T[], string> {
  return z
    .string()
    .transform((text) => text.split(',').flatMap((each) => each.trim() || []))
    .pipe(z.array(item))
    .transform((items) => [...new Set(items)]);
}

export const namespaceName: z.ZodType<string, string> = parsed('the name of a namespace', (text) =>
  /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text) ? text : undefined,
);

export const readableFile: z.ZodType<string, string> = parsed('a file that can be read', (path) => {
  try {
    accessSync(path, constants.R_OK);
    return path;
  } catch {
    return undefined;
  }
});
