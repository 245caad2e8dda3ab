import { resourcesReadBy, SERVICE_NAMES } from '@podtender/manifests/catalog';
import {
  badSetting,
  checkLeaderSettings,
  commonSettings,
  duration,
  integer,
  leaderSettings,
  listOf,
  namespaceName,
  oneOf,
  optionalSetting,
  defineSettings,
  setting,
  yamlFileOf,
  type Parsed,
} from '@podtender/runtime/settings';
import * as z from 'zod';
import { resourceEntrySchema, resourceNameSchema, watchedResources } from './resources.ts';

const shape = {
  ...commonSettings,
  services: setting(listOf(oneOf(SERVICE_NAMES)), {
    fallback: '',
    help: 'The services of this installation. What they read is watched, and `podtender status` expects them.',
  }),
  resources: setting(listOf(resourceNameSchema), {
    fallback: '',
    help: 'Resources to watch as well, each a plural with its group: nodes,deployments.apps. With neither setting, what any service reads is watched.',
  }),
  resourcesFile: optionalSetting(yamlFileOf(resourceEntrySchema), {
    help: 'A YAML file of further resources, with the fields to keep of each.',
  }),
  namespaces: setting(listOf(namespaceName), { fallback: '', help: 'Watch only these namespaces, and not all.' }),
  pageSize: integer(500, 'Objects in one page of a list.', { max: 10_000 }),
  maxUnacknowledged: integer(256, "A feed's publishes in flight; at the bound it stops reading.", { max: 10_000 }),
  watchIdleTimeout: duration('150s', 'A watch that sends nothing for this long is opened again.'),
  retryDelay: duration('500ms', 'The first pause after the API server fails a feed. It doubles each time.'),
  maxRetryDelay: duration('30s', 'The longest such pause, and the one between looks for an absent resource.'),
  relistInterval: duration('6h', 'How often to list again although nothing seems wrong.'),
  ...leaderSettings,
  podName: optionalSetting(z.string(), {
    help: "The name of its own pod, with which its resources' Leases are deleted.",
  }),
  podUid: optionalSetting(z.string(), { help: "That pod's uid." }),
  streamReplicas: integer(1, 'Copies of each stream in a NATS cluster.', { max: 5 }),
  eventsMaxAge: duration('7d', 'How long bus events are kept.', 1000),
  eventsMaxMib: integer(256, 'How many MiB of bus events are kept.'),
};

export const settings = defineSettings(shape).transform((given) => {
  const unspecified = given.services.length === 0 && given.resources.length === 0;
  const names = [...resourcesReadBy(unspecified ? SERVICE_NAMES : given.services), ...given.resources];
  const watched = watchedResources(names, given.resourcesFile ?? []);
  if (watched.length === 0) throw badSetting('resources', 'name at least one resource to watch');
  return { ...checkLeaderSettings(given), watched };
});

export type Settings = Parsed<typeof settings>;
