// The one source of what each service may do, in Kubernetes and on the bus.
import { splitResource, type ServiceName } from './services.ts';
import { EVENTS_STREAM, inboxPrefix, STATE_STREAM, stateFilter, syncFilter } from './subjects.ts';

export interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
}

export interface BusPermissions {
  publish: string[];
  subscribe: string[];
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

/** What the watcher needs for each resource that it watches. */
export function watchRule(resource: string): PolicyRule {
  return rule(resource, 'list', 'watch');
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

function serviceBus(service: ServiceName, publish: string[]): BusPermissions {
  return { publish, subscribe: [`${inboxPrefix(service)}.>`, `podtender.rpc.${service}.*`, '$SRV.>'] };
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
};

/** The resources that the watcher must watch for these services. */
export function resourcesReadBy(services: readonly ServiceName[]): string[] {
  return [...new Set(services.flatMap((service) => ACCESS[service].reads))];
}

/** A NATS user that looks and asks, and changes nothing: the command line's, and the base of a subscriber's. */
export function readerPermissions(user: string): BusPermissions {
  return {
    publish: [
      ...consuming(STATE_STREAM, ALL_STATE),
      ...consuming(EVENTS_STREAM, ['podtender.event.>']),
      'podtender.rpc.>',
      '$SRV.>',
    ],
    subscribe: [`${inboxPrefix(user)}.>`],
  };
}
