import { commonSettings, duration, defineSettings, type Parsed } from '@podtender/runtime/settings';

export const settings = defineSettings({
  ...commonSettings,
  reviewInterval: duration('500ms', 'The shortest pause between two reviews of the pods that name a class.'),
  repeatInterval: duration(
    '30m',
    'How often a lasting warning is made again, since Kubernetes drops Events after an hour.',
  ),
});

export type Settings = Parsed<typeof settings>;
