import { commonSettings, defineSettings, duration, integer, type Parsed } from '@podtender/runtime/settings';
import { dryRunSetting, policyOf, policySettings } from '@podtender/sidecars';

const shape = {
  ...commonSettings,
  dryRun: dryRunSetting,
  ...policySettings,
  stopTimeout: duration('2m', 'How long to wait for a stop command. One that takes longer is left to run.'),
  confirmTimeout: duration('30s', 'How long a sidecar has to exit after its stop command, before that is run again.'),
  retryDelay: duration('2s', 'The pause after the first failed stop. It doubles each time.'),
  stuckAfter: integer(5, 'Attempts after which a sidecar is reported as stuck, and retried slowly.', { max: 20 }),
  slowRetryDelay: duration('5m', 'The pause between attempts on a stuck sidecar.'),
  claimDuration: duration('20s', "How long a dead replica's claim keeps others off a sidecar.", 1000),
  concurrency: integer(16, 'Pods looked at together.', { max: 1000 }),
  maxStops: integer(500, 'Stop commands that one replica has running at once.', { max: 10_000 }),
  sweepInterval: duration('1m', 'How often to look over every pod on the bus.'),
};

export const settings = defineSettings(shape).transform((given) => ({ ...given, policy: policyOf(given) }));

export type Settings = Parsed<typeof settings>;
