import {
  commonSettings,
  duration,
  integer,
  leaderSettings,
  listOf,
  namespaceName,
  defineSettings,
  setting,
  type Parsed,
} from '@podtender/runtime/settings';
import * as z from 'zod';

export const settings = defineSettings({
  ...commonSettings,
  namespaces: setting(listOf(namespaceName), { fallback: '', help: 'Look for Migrators only in these namespaces.' }),
  inheritLabels: setting(listOf(z.string()), {
    fallback: '',
    help: "The application's pod labels that every migration Job inherits: keys, or prefixes that end in `*`.",
  }),
  inheritAnnotations: setting(listOf(z.string()), { fallback: '', help: 'The same, for its annotations.' }),
  historyLimit: integer(30, 'Releases that a Migrator remembers.', { min: 2, max: 500 }),
  settleTime: duration(
    '5s',
    "How long a deploy's templates and its Migrator's spec must stay as they are before the Job.",
    0,
  ),
  retryDelay: duration('10s', "The pause after a migration's first failed try. It doubles with each further one.", 0),
  admissionWait: duration(
    '35s',
    'How long after a fence a pod that was admitted before it may still appear. The API server allows a create 34 s.',
    0,
  ),
  migratorConcurrency: integer(8, 'Migrators that are worked on at once, and likewise gated pods.', { max: 256 }),
  migratorSweepInterval: duration(
    '10m',
    'How often to list the Migrators, and look at some although the bus shows no change.',
  ),
  outagePollInterval: duration('20s', 'How often to look at all of them while the bus is not fresh.'),
  leaseDuration: leaderSettings.leaseDuration,
});

export type Settings = Parsed<typeof settings>;
