import { messageOf } from '@podtender/async';
import {
  badSetting,
  listOf,
  oneOf,
  optionalSetting,
  setting,
  toggle,
  yamlFileOf,
  type SettingsOf,
} from '@podtender/runtime/settings';
import * as z from 'zod';
import type { Policy } from './assess.ts';
import { BUILT_IN_NAMES } from './rules/built-in.ts';
import { resolveRules } from './rules/resolve.ts';
import { ruleEntrySchema } from './rules/schema.ts';

export const dryRunSetting = toggle(
  'Say in the log and on the bus what would be stopped, and change nothing in the cluster.',
);

/** The settings that decide which sidecars are stopped, and how. */
export const policySettings = {
  sidecarRulesFile: optionalSetting(yamlFileOf(ruleEntrySchema), {
    help: 'A YAML file of your own sidecar rules, and of changes to the built-in ones.',
  }),
  builtInRules: setting(listOf(oneOf(['all', 'none', ...BUILT_IN_NAMES])), {
    fallback: 'all',
    help: `The built-in sidecar rules that are on: all, none, or some of ${BUILT_IN_NAMES.join(', ')}.`,
  }),
  optOutLabel: optionalSetting(z.string().trim(), {
    help: 'Leave alone any pod that has this label, whatever its value.',
    alias: 'KEY_DISABLE_APP_CONTROLLER',
  }),
};

export function policyOf({ sidecarRulesFile, builtInRules, optOutLabel }: SettingsOf<typeof policySettings>): Policy {
  try {
    const rules = resolveRules(sidecarRulesFile, builtInRules.includes('all') ? BUILT_IN_NAMES : builtInRules);
    return { rules, optOutLabel };
  } catch (error) {
    throw badSetting('sidecarRulesFile', messageOf(error));
  }
}
