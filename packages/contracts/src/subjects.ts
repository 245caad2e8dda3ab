export const STATE_STREAM = 'PODTENDER_STATE';
export const EVENTS_STREAM = 'PODTENDER_EVENTS';

/** The namespace token for "none" and for "all". */
const NO_NAMESPACE = '_';

/** Makes any text one subject token: a dot becomes `~`; all else outside letters, digits and `-` is percent-encoded. */
export function encodeToken(text: string): string {
  return text.replace(/[^A-Za-z0-9-]/gu, (character) => {
    if (character === '.') return '~';
    const bytes = [...new TextEncoder().encode(character)];
    return bytes.map((byte) => `%${byte.toString(16).toUpperCase().padStart(2, '0')}`).join('');
  });
}

function decodeToken(token: string): string {
  const decodeBytes = (escapes: string): string =>
    new TextDecoder().decode(Uint8Array.from(escapes.split('%').slice(1), (byte) => parseInt(byte, 16)));
  return token.replaceAll('~', '.').replace(/(%[0-9A-F]{2})+/g, decodeBytes);
}

export interface ObjectName {
  namespace?: string | undefined;
  name: string;
}

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function keyOf({ namespace, name }: ObjectName): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** The reverse of `keyOf`. */
export function nameOf(key: string): ObjectName {
  const slash = key.indexOf('/');
  return slash === -1 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

function namespaceToken(namespace: string | undefined): string {
  return namespace ? encodeToken(namespace) : NO_NAMESPACE;
}

function tokenOrAny(text: string | undefined): string {
  return text ? encodeToken(text) : '*';
}

export function stateSubject(resource: string, { namespace, name }: ObjectName): string {
  return `podtender.state.${encodeToken(resource)}.${namespaceToken(namespace)}.${encodeToken(name)}`;
}

/** The key of the object that a state subject is for. */
export function keyInSubject(subject: string): string {
  const [namespace, name = ''] = subject.split('.').slice(3);
  return keyOf({ namespace: namespace === NO_NAMESPACE ? undefined : namespace, name: decodeToken(name) });
}

/** Matches the state of a resource, in one namespace or in all. */
export function stateFilter(resource: string, namespace?: string): string {
  return `podtender.state.${encodeToken(resource)}.${tokenOrAny(namespace)}.*`;
}

export function syncSubject(resource: string, namespace?: string): string {
  return `podtender.sync.${encodeToken(resource)}.${namespaceToken(namespace)}`;
}

/** Matches the checkpoints of one resource, or of all. */
export function syncFilter(resource?: string): string {
  return `podtender.sync.${tokenOrAny(resource)}.*`;
}

export function eventSubject(topic: string, what: string, { namespace, name }: ObjectName): string {
  return `podtender.event.${encodeToken(topic)}.${encodeToken(what)}.${namespaceToken(namespace)}.${encodeToken(name)}`;
}

export interface EventSelection {
  topic?: string | undefined;
  namespace?: string | undefined;
}

export function eventFilter({ topic, namespace }: EventSelection = {}): string {
  return `podtender.event.${tokenOrAny(topic)}.*.${tokenOrAny(namespace)}.*`;
}

export function rpcSubject(service: string, method: string): string {
  return `podtender.rpc.${encodeToken(service)}.${encodeToken(method)}`;
}

/** Where replies to a NATS user go. No user may listen under another's prefix. */
export function inboxPrefix(user: string): string {
  return `_INBOX.${encodeToken(user)}`;
}
