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
export function readFlags(shape: SettingsShape, argv: string[]): Map<string, string> {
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

/** A flag wins over a variable. An empty variable counts as not set. */
export function parseSettings<S extends SettingsShape>(
  shape: S,
  argv: string[],
  env: NodeJS.ProcessEnv,
): SettingsOf<S> {
  const flags = readFlags(shape, argv);
  const settings = describeSettings(shape);
  const given = Object.fromEntries(
    settings.map(({ key, variable, alias }) => [
      key,
      flags.get(key) ?? (env[variable] || env[alias ?? ''] || undefined),
    ]),
  );
  const result = z.object(shape).safeParse(given);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const key = String(issue?.path[0]);
  const secret = settings.some((each) => each.key === key && each.secret);
  throw badSetting(key, `${secret ? '' : `${JSON.stringify(given[key])}: `}${issue?.message ?? ''}`);
}

export function settingsHelp(shape: SettingsShape): string {
  const entries = describeSettings(shape).map(({ flag, variable, alias, help, fallback, isSwitch }) => {
    const usage = `--${flag}${isSwitch ? '' : ' <value>'}`;
    const standard = fallback && !isSwitch ? ` Default: ${fallback}` : '';
    return `  ${usage.padEnd(34)} ${variable}${alias ? `, ${alias}` : ''}\n      ${help}${standard}\n`;
  });
  return entries.join('');
}
