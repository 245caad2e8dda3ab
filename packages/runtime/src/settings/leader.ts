import { badSetting, type SettingsOf } from './parse.ts';
import { duration } from './types.ts';

/** The settings of a service that writes a feed while it holds a Lease. */
export const leaderSettings = {
  leaseDuration: duration('15s', 'How long a standby waits for a silent leader.', 1000),
  heartbeatInterval: duration('3s', 'How often a feed writes its checkpoint.'),
  staleAfter: duration('15s', 'Readers distrust a feed that has been silent this long.'),
  auditInterval: duration('1m', 'How often to compare the stream with what was published.'),
  tombstoneTtl: duration('1h', 'How long a tombstone is kept. Below a minute, a paused reader can miss a delete.'),
};
export type LeaderSettings = SettingsOf<typeof leaderSettings>;

export function checkLeaderSettings<S extends LeaderSettings>(settings: S): S {
  if (settings.staleAfter >= 2 * settings.heartbeatInterval) return settings;
  throw badSetting('staleAfter', 'it must be at least twice --heartbeat-interval');
}
