import {
  commonSettings,
  duration,
  integer,
  leaderSettings,
  optionalSetting,
  defineSettings,
  toggle,
  yamlFileOf,
  checkLeaderSettings,
  type Parsed,
} from '@podtender/runtime/settings';
import { ruleSchema } from './grouping.ts';

const shape = {
  ...commonSettings,
  rulesFile: optionalSetting(yamlFileOf(ruleSchema), { help: 'A YAML file of your own rules for grouping pods.' }),
  uniqueIds: toggle('Make each pod that nothing groups an application of its own, as YuniKorn can.'),
  keepFinished: duration('24h', 'How long a pod that has left the cluster still counts, and so keeps its application.'),
  maxDepartedPods: integer(100_000, 'How many such pods are remembered. Beyond it, the oldest are forgotten early.'),
  keepReports: integer(20, 'How many recovery reports are kept.', { max: 1000 }),
  ...leaderSettings,
};

export const settings = defineSettings(shape).transform(checkLeaderSettings);

export type Settings = Parsed<typeof settings>;
