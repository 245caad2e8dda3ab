// From a service's declared access to the permissions of its NATS user.
import {
  EVENTS_STREAM,
  inboxPrefix,
  STATE_STREAM,
  stateFilter,
  syncFilter,
  type ServiceAccess,
} from '@podtender/contracts';

/** As a NATS server's configuration takes them. */
export interface BusPermissions {
  publish: { allow: string[]; deny: string[] };
  subscribe: { allow: string[] };
}

interface Declared {
  name: string;
  access: ServiceAccess;
  /** False for a service that talks to neither Kubernetes nor NATS. */
  connects: boolean;
}

const ALL_STATE = ['podtender.state.>', 'podtender.sync.>'];

/** Reading a stream through consumers that are limited to `filters`. */
function consuming(stream: string, filters: string[]): string[] {
  if (filters.length === 0) return [];
  return [
    `$JS.API.STREAM.INFO.${stream}`,
    `$JS.API.STREAM.MSG.GET.${stream}`,
    ...filters.map((filter) => `$JS.API.CONSUMER.CREATE.${stream}.*.${filter}`),
    ...['INFO', 'DELETE', 'MSG.NEXT'].map((call) => `$JS.API.CONSUMER.${call}.${stream}.*`),
  ];
}

/** Since NATS 2.14, a server may put its domain and the account's hash into ack subjects. */
function ackSubjects(stream: string, consumer: string): string[] {
  return [`$JS.ACK.${stream}.${consumer}.>`, `$JS.ACK.*.*.${stream}.${consumer}.>`];
}

/** Creating, pulling from and removing one durable consumer. */
export function durableSubjects(stream: string, consumer: string): string[] {
  const calls = ['CREATE', 'DURABLE.CREATE', 'DELETE', 'MSG.NEXT'].map(
    (call) => `$JS.API.CONSUMER.${call}.${stream}.${consumer}`,
  );
  return [...calls, `$JS.API.CONSUMER.CREATE.${stream}.${consumer}.>`, ...ackSubjects(stream, consumer)];
}

/** Subjects to deny: other users' durable consumers. The allow list covers all names, since replays' are random. */
function othersDurables(user: string, services: Declared[]): string[] {
  return services.flatMap(({ name, access }) =>
    access.sharesWork && name !== user ? durableSubjects(STATE_STREAM, name) : [],
  );
}

function stateSubjects({ reads = [], writes = [] }: ServiceAccess): string[] {
  const erasing = `$JS.API.STREAM.MSG.DELETE.${STATE_STREAM}`;
  if (writes === 'all') {
    const creating = [STATE_STREAM, EVENTS_STREAM].flatMap((name) =>
      ['CREATE', 'UPDATE'].map((call) => `$JS.API.STREAM.${call}.${name}`),
    );
    const reading = consuming(STATE_STREAM, ALL_STATE);
    return [...ALL_STATE, ...reading, erasing, `$JS.API.STREAM.INFO.${EVENTS_STREAM}`, ...creating];
  }
  const filters = [...reads, ...writes].flatMap((resource) => [stateFilter(resource), syncFilter(resource)]);
  // A service writes a single checkpoint, under its first resource, for everything that it publishes.
  const writing = writes[0] ? [...writes.map((resource) => stateFilter(resource)), syncFilter(writes[0]), erasing] : [];
  return [...consuming(STATE_STREAM, filters), ...writing];
}

export function servicePermissions({ name, access, connects }: Declared, services: Declared[]): BusPermissions {
  const inbox = `${inboxPrefix(name)}.>`;
  // To NATS an empty list would allow everything.
  if (!connects) return { publish: { allow: [inbox], deny: [] }, subscribe: { allow: [inbox] } };
  const allow = [
    ...stateSubjects(access),
    ...(access.sharesWork ? ackSubjects(STATE_STREAM, name) : []),
    ...(access.events ?? []).map((topic) => `podtender.event.${topic}.>`),
    // Not `allow_responses`: the server would track the reply subject of every replayed message, and scan them all for
    // each new one. A replay of 150,000 pods would take many minutes in place of seconds.
    '_INBOX.>',
  ];
  return {
    publish: { allow, deny: othersDurables(name, services) },
    subscribe: { allow: [inbox, `podtender.rpc.${name}.*`, '$SRV.>'] },
  };
}

/** A NATS user that only reads and sends look-ups: the command line's, and the base of a subscriber's. */
export function readerPermissions(user: string, services: Declared[]): BusPermissions {
  const allow = [
    '$JS.API.INFO',
    ...consuming(STATE_STREAM, ALL_STATE),
    ...consuming(EVENTS_STREAM, ['podtender.event.>']),
    'podtender.rpc.>',
    '$SRV.>',
  ];
  return { publish: { allow, deny: othersDurables(user, services) }, subscribe: { allow: [`${inboxPrefix(user)}.>`] } };
}
