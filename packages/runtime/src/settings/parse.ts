import { parseArgs } from 'node:util';
import * as z from 'zod';
import { settingInfo, type Setting, type SettingInfo } from './types.ts';

export type SettingsShape = Record<string, Setting<unknown>>;
export type SettingsOf<S extends SettingsShape> = z.output<z.ZodObject<S>>;

/** Its message is one line, and names the setting. */
export class BadSetting extends Error {}

export interface DescribedSetting extends SettingInfo {
  key: string;
  flag: string;
  variable: string;
}

/** `natsUrl` is the flag `--nats-url` and the variable `PODTENDER_NATS_URL`. */
function namesOf(key: string): { flag: string; variable: string } {
  const flag = key.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
  return { flag, variable: `PODTENDER_${flag.toUpperCase().replaceAll('-', '_')}` };
}

export function badSetting(key: string, problem: string): BadSetting {
  const { flag, variable } = namesOf(key);
  return new BadSetting(`--${flag} (${variable}): ${problem}`);
}

export function describeSettings(shape: SettingsShape): DescribedSetting[] {
  return Object.entries(shape).map(([key, schema]) => ({ key, ...namesOf(key), help: '', ...settingInfo.get(schema) }));
}

/** The flags as text, by the key of their setting. */
function readFlags(shape: SettingsShape, argv: string[]): Map<string, string> {
  const settings = describeSettings(shape);
  const options = Object.fromEntries(
    settings.map(({ flag, isSwitch }) => [flag, { type: isSwitch ? 'boolean' : 'string' } as const]),
  );
  const flags = new Map<string, string>();
  for (const token of parseArgs({ args: argv, options, strict: false, tokens: true }).tokens) {
    if (token.kind === 'option-terminator') continue;
    if (token.kind === 'positional') throw new BadSetting(`unexpected argument ${JSON.stringify(token.value)}`);
    const found = settings.find(({ flag }) => flag === token.name);
    if (!found) throw new BadSetting(`${token.rawName}: there is no such setting; --help lists them`);
    const missing = token.value === undefined || (!token.inlineValue && token.value.startsWith('--'));
    if (missing && !found.isSwitch) throw badSetting(found.key, 'it needs a value');
    flags.set(found.key, token.value ?? 'true');
  }
  return flags;
}

/** Checks the flags of services that run together. Returns a function that selects the flags of one service. */
export function splitFlags(shapes: SettingsShape[], argv: string[]): (shape: SettingsShape) => string[] {
  const flags = readFlags(Object.fromEntries(shapes.flatMap((shape) => Object.entries(shape))), argv);
  return (shape) => [...flags].flatMap(([key, value]) => (key in shape ? `--${namesOf(key).flag}=${value}` : []));
}

/** `PODTENDER_DISK_PROVISIONER__CONCURRENCY` is `PODTENDER_CONCURRENCY` for that service alone. */
function variableFor(service: string, variable: string): string {
  return variable.replace('_', `_${service.toUpperCase().replaceAll('-', '_')}__`);
}

/** A flag wins over the service's own variable, and that over the common one. An empty variable counts as not set. */
export function parseSettings<S extends SettingsShape>(
  shape: S,
  argv: string[],
  env: NodeJS.ProcessEnv,
  service?: string,
): SettingsOf<S> {
  const flags = readFlags(shape, argv);
  const settings = describeSettings(shape);
  const given = Object.fromEntries(
    settings.map(({ key, variable, alias }) => [
      key,
      flags.get(key) ??
        ((service && env[variableFor(service, variable)]) || env[variable] || env[alias ?? ''] || undefined),
    ]),
  );
  const result = z.object(shape).safeParse(given);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const key = String(issue?.path[0]);
  const secret = settings.some((each) => each.key === key && each.secret);
  throw badSetting(key, `${secret ? '' : `${JSON.stringify(given[key])}: `}${issue?.message ?? ''}`);
}

/** A service's flags and variables, and how they become the values that it works with. */
export class SettingsSchema<T> {
  constructor(
    readonly shape: SettingsShape,
    /** Throws BadSetting. */
    readonly read: (argv: string[], env: NodeJS.ProcessEnv, service?: string) => T,
  ) {}

  /** For checks across settings, and for values that are derived from several. */
  transform<U>(derive: (given: T) => U): SettingsSchema<U> {
    return new SettingsSchema(this.shape, (argv, env, service) => derive(this.read(argv, env, service)));
  }
}
export type Parsed<Schema extends SettingsSchema<unknown>> = ReturnType<Schema['read']>;

export function defineSettings<S extends SettingsShape>(shape: S): SettingsSchema<SettingsOf<S>> {
  return new SettingsSchema(shape, (argv, env, service) => parseSettings(shape, argv, env, service));
}

export function settingsHelp(shape: SettingsShape): string {
  const entries = describeSettings(shape).map(({ flag, variable, alias, help, fallback, isSwitch }) => {
    const usage = `--${flag}${isSwitch ? '' : ' <value>'}`;
    const standard = fallback && !isSwitch ? ` Default: ${fallback}` : '';
    return `  ${usage.padEnd(34)} ${variable}${alias ? `, ${alias}` : ''}\n      ${help}${standard}\n`;
  });
  return entries.join('');
}
