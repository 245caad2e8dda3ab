import { resourcesReadBy, SERVICE_NAMES } from '@podtender/contracts';
import {
  badSetting,
  commonSettings,
  duration,
  integer,
  listOf,
  namespaceName,
  oneOf,
  optionalSetting,
  parseSettings,
  setting,
  yamlFileOf,
  type SettingsOf,
} from '@podtender/service/settings';
import { resourceEntrySchema, resourceNameSchema, watchedResources, type WatchedResource } from './resources.ts';

export const settings = {
  ...commonSettings,
  services: setting(listOf(oneOf(SERVICE_NAMES)), {
    fallback: '',
    help: 'The services of this installation. What they read is watched, and `podtender status` expects them.',
  }),
  resources: setting(listOf(resourceNameSchema), {
    fallback: 'pods',
    help: 'Resources to watch as well, each a plural with its group: nodes,deployments.apps.',
  }),
  resourcesFile: optionalSetting(yamlFileOf(resourceEntrySchema), {
    help: 'A YAML file of further resources, with the fields to keep of each.',
  }),
  namespaces: setting(listOf(namespaceName), { fallback: '', help: 'Watch only these namespaces, and not all.' }),
  pageSize: integer(500, 'Objects in one page of a list.', { max: 10_000 }),
  maxUnacknowledged: integer(256, "A feed's publishes in flight; at the bound it stops reading.", { max: 10_000 }),
  heartbeatInterval: duration('3s', 'How often a feed writes its checkpoint.'),
  staleAfter: duration('15s', 'Readers distrust a feed that has been silent this long.'),
  watchIdleTimeout: duration('150s', 'A watch that sends nothing for this long is opened again.'),
  retryDelay: duration('500ms', 'The first pause after the API server fails a feed. It doubles each time.'),
  maxRetryDelay: duration('30s', 'The longest such pause, and the one between looks for an absent resource.'),
  relistInterval: duration('6h', 'How often to list again although nothing seems wrong.'),
  auditInterval: duration('1m', 'How often to compare the stream with what was published.'),
  tombstoneTtl: duration('1h', 'How long a tombstone is kept. Below a minute, a paused reader can miss a delete.'),
  leaseDuration: duration('15s', 'How long a standby waits for a silent leader.', 1000),
  streamReplicas: integer(1, 'Copies of each stream in a NATS cluster.', { max: 5 }),
  eventsMaxAge: duration('7d', 'How long bus events are kept.', 1000),
  eventsMaxMib: integer(256, 'How many MiB of bus events are kept.'),
};

export type Settings = SettingsOf<typeof settings> & { watched: WatchedResource[] };

export function readSettings(argv: string[], env: NodeJS.ProcessEnv): Settings {
  const given = parseSettings(settings, argv, env);
  if (given.staleAfter < 2 * given.heartbeatInterval) {
    throw badSetting('staleAfter', 'it must be at least twice --heartbeat-interval');
  }
  const watched = watchedResources([...resourcesReadBy(given.services), ...given.resources], given.resourcesFile ?? []);
  if (watched.length === 0) throw badSetting('resources', 'name at least one resource to watch');
  return { ...given, watched };
}
