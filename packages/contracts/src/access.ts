// The one source of what each service may do, in Kubernetes and on the bus.
import { APPLICATION_PODS, APPLICATIONS, RECOVERY_REPORTS } from './applications.ts';
import { RUNTIME_CLASSES } from './runtime-classes.ts';
import { splitResource, type ServiceName } from './services.ts';
import { EVENTS_STREAM, inboxPrefix, STATE_STREAM, stateFilter, syncFilter } from './subjects.ts';

export interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
}

/** As a NATS server's configuration takes them. */
export interface BusPermissions {
  publish: { allow: string[]; deny: string[] };
  subscribe: { allow: string[] };
}

export interface ServiceAccess {
  /** The resources that it reads from the bus, and that the watcher must therefore watch. */
  reads: string[];
  /** Its rights in every namespace that podtender looks after. */
  workloadRules: PolicyRule[];
  /** Its rights in podtender's own namespace. */
  ownRules: PolicyRule[];
  bus: BusPermissions;
}

function rule(resource: string, ...verbs: string[]): PolicyRule {
  const { plural, group } = splitResource(resource);
  return { apiGroups: [group], resources: [plural], verbs };
}

export const WATCH_VERBS = ['list', 'watch'];

/** What the watcher needs for each resource that it watches. */
export function watchRule(resource: string): PolicyRule {
  return rule(resource, ...WATCH_VERBS);
}

const LEASES = 'leases.coordination.k8s.io';

/** Reading a stream through consumers that are limited to `filters`. */
function consuming(stream: string, filters: string[]): string[] {
  return [
    `$JS.API.STREAM.INFO.${stream}`,
    `$JS.API.STREAM.MSG.GET.${stream}`,
    ...filters.map((filter) => `$JS.API.CONSUMER.CREATE.${stream}.*.${filter}`),
    ...['INFO', 'DELETE', 'MSG.NEXT'].map((call) => `$JS.API.CONSUMER.${call}.${stream}.*`),
  ];
}

function viewing(resources: string[]): string[] {
  const filters = resources.flatMap((resource) => [stateFilter(resource), syncFilter(resource)]);
  return consuming(STATE_STREAM, filters);
}

/** Creating, pulling from and removing one durable consumer. */
export function durableSubjects(stream: string, consumer: string): string[] {
  const calls = ['CREATE', 'DURABLE.CREATE', 'DELETE', 'MSG.NEXT'].map(
    (call) => `$JS.API.CONSUMER.${call}.${stream}.${consumer}`,
  );
  return [...calls, `$JS.API.CONSUMER.CREATE.${stream}.${consumer}.>`, `$JS.ACK.${stream}.${consumer}.>`];
}

/** The services whose replicas share a durable consumer, which has the service's name. */
const SHARING_WORK: ServiceName[] = ['sidecar-unmounter'];

/** Replays have random names, so the right to read covers every name. This takes other users' durables out again. */
function othersDurables(user: string): string[] {
  return SHARING_WORK.flatMap((service) => (service === user ? [] : durableSubjects(STATE_STREAM, service)));
}

function serviceBus(service: ServiceName, publish: string[]): BusPermissions {
  return {
    // Not `allow_responses`: the server would note the reply subject of every replayed message, and go through all
    // those notes for each further one, which turns a replay of 150,000 pods from seconds into many minutes.
    publish: { allow: [...publish, '_INBOX.>'], deny: othersDurables(service) },
    subscribe: { allow: [`${inboxPrefix(service)}.>`, `podtender.rpc.${service}.*`, '$SRV.>'] },
  };
}

const ALL_STATE = ['podtender.state.>', 'podtender.sync.>'];

export const ACCESS: Record<ServiceName, ServiceAccess> = {
  watcher: {
    reads: [],
    workloadRules: [],
    ownRules: [rule(LEASES, 'get', 'create', 'update')],
    bus: serviceBus('watcher', [
      ...ALL_STATE,
      ...consuming(STATE_STREAM, ALL_STATE),
      `$JS.API.STREAM.MSG.DELETE.${STATE_STREAM}`,
      `$JS.API.STREAM.INFO.${EVENTS_STREAM}`,
      ...[STATE_STREAM, EVENTS_STREAM].flatMap((name) => [
        `$JS.API.STREAM.CREATE.${name}`,
        `$JS.API.STREAM.UPDATE.${name}`,
      ]),
    ]),
  },
  'sidecar-unmounter': {
    reads: ['pods'],
    workloadRules: [rule('pods', 'get'), rule('pods/exec', 'get', 'create'), rule('events', 'create', 'patch')],
    ownRules: [rule(LEASES, 'list', 'create', 'update', 'delete')],
    bus: serviceBus('sidecar-unmounter', [
      ...viewing(['pods']),
      `$JS.ACK.${STATE_STREAM}.sidecar-unmounter.>`,
      'podtender.event.sidecar.>',
    ]),
  },
  recovery: {
    reads: ['pods'],
    workloadRules: [],
    ownRules: [rule(LEASES, 'get', 'create', 'update')],
    bus: serviceBus('recovery', [
      ...viewing(['pods', APPLICATIONS, APPLICATION_PODS, RECOVERY_REPORTS]),
      ...[APPLICATIONS, APPLICATION_PODS, RECOVERY_REPORTS].map((resource) => stateFilter(resource)),
      syncFilter(APPLICATIONS),
      `$JS.API.STREAM.MSG.DELETE.${STATE_STREAM}`,
      'podtender.event.application.>',
      'podtender.event.recovery.>',
    ]),
  },
  'runtimeclass-cache': {
    reads: [RUNTIME_CLASSES, 'nodes', 'pods'],
    workloadRules: [rule('events', 'create')],
    ownRules: [],
    bus: serviceBus('runtimeclass-cache', [
      ...viewing([RUNTIME_CLASSES, 'nodes', 'pods']),
      'podtender.event.runtime-class.>',
    ]),
  },
};

/** The resources that the watcher must watch for these services. */
export function resourcesReadBy(services: readonly ServiceName[]): string[] {
  return [...new Set(services.flatMap((service) => ACCESS[service].reads))];
}

/** A NATS user that looks and asks, and changes nothing: the command line's, and the base of a subscriber's. */
export function readerPermissions(user: string): BusPermissions {
  const allow = [
    '$JS.API.INFO',
    ...consuming(STATE_STREAM, ALL_STATE),
    ...consuming(EVENTS_STREAM, ['podtender.event.>']),
    'podtender.rpc.>',
    '$SRV.>',
  ];
  return { publish: { allow, deny: othersDurables(user) }, subscribe: { allow: [`${inboxPrefix(user)}.>`] } };
}

/**
 * Every NATS user that podtender has or will have. A Secret made today holds a password for each, so that it still
 * serves after an upgrade which adds a service.
 */
export const RESERVED_USERS = [
  ...['watcher', 'sidecar-unmounter', 'recovery', 'runtimeclass-cache', 'injector', 'migration-runner'],
  ...['disk-provisioner', 'disk-attacher', 'disk-server', 'reader', 'route'],
];
