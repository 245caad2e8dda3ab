import { commonSettings, duration, parseSettings, type SettingsOf } from '@podtender/service/settings';

export const settings = {
  ...commonSettings,
  reviewInterval: duration('500ms', 'The shortest pause between two reviews of the pods that name a class.'),
  repeatInterval: duration(
    '30m',
    'How often a lasting warning is made again, since Kubernetes drops Events after an hour.',
  ),
};

export type Settings = SettingsOf<typeof settings>;

export function readSettings(argv: string[], env: NodeJS.ProcessEnv): Settings {
  return parseSettings(settings, argv, env);
}
