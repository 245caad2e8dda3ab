// The interface through which a diagnosis reads a cluster.
import type { ResourceType } from '@podtender/kube';
import type { Snapshot } from '@podtender/migrations';
import pLimit from 'p-limit';
import type * as z from 'zod';
import type { KubeEvent, Pod } from './objects.ts';

/** A read that was refused or failed. The object may still exist. */
export const UNSEEN = Symbol('unseen');

export interface Listing<T> {
  namespace: string | undefined;
  labelSelector?: string | undefined;
  fieldSelector?: string | undefined;
  /** Skips an item before schema validation, which is most of the cost of a long list. */
  skip?: (item: unknown) => boolean;
  /** Filters items as they arrive, so that the rest take no memory. */
  keep?: (item: T) => boolean;
}

export interface Named {
  namespace?: string | undefined;
  name: string;
}

export interface ContainerLog {
  namespace: string;
  pod: string;
  container: string;
  previous?: boolean;
  /** Differs for each run of the container. */
  run?: string;
}

/** An object that Events are about. */
export interface Subject {
  namespace?: string | undefined;
  uid: string;
}

export interface Reader {
  /** The namespace being diagnosed. Undefined for all namespaces. */
  readonly namespace: string | undefined;
  /** Notes what could not be read, in place of throwing. */
  attempt<T>(what: string, read: () => Promise<T>): Promise<T | typeof UNSEEN>;
  /** Undefined when there is no such object. Throws when it cannot be read. */
  require<T>(type: ResourceType, schema: z.ZodType<T>, named: Named): Promise<T | undefined>;
  get<T>(type: ResourceType, schema: z.ZodType<T>, named: Named): Promise<T | undefined | typeof UNSEEN>;
  list<T>(type: ResourceType, schema: z.ZodType<T>, listing: Listing<T>): Promise<T[]>;
  /** Like `list`, but empty when the objects cannot be read. */
  listIfAllowed<T>(type: ResourceType, schema: z.ZodType<T>, listing: Listing<T>): Promise<T[]>;
  /** For a resource such as `widgets.example.com`. */
  typeOf(resource: string): Promise<ResourceType | undefined>;
  typeOfKind(apiVersion: string, kind: string): Promise<ResourceType | undefined>;
  /** Undefined when there is no such Migrator. */
  migration(namespace: string, name: string): Promise<Snapshot | undefined | typeof UNSEEN>;
  podsWithClaims(namespace: string): Promise<Pod[]>;
  /** An object's Warnings with one of these reasons, about this container if one is named, oldest first. */
  warnings(object: Subject, reasons: RegExp, container?: string): Promise<KubeEvent[]>;
  /** The latest of `warnings`. */
  warning(object: Subject, reasons: RegExp, container?: string): Promise<KubeEvent | undefined>;
  /** The Warnings with one of these reasons about any object in the namespace being diagnosed. */
  allWarnings(reasons: RegExp): Promise<KubeEvent[]>;
  /** All of an object's Events, oldest first. Each object costs a call. */
  events(object: Subject): Promise<KubeEvent[]>;
  /** The last lines of a container's log. */
  log(of: ContainerLog): Promise<string[] | undefined>;
}

export function seen<T>(value: T | typeof UNSEEN): T | undefined {
  return value === UNSEEN ? undefined : value;
}

/** Gives the same promise for the same key. */
export function once<T>(compute: (key: string) => Promise<T>): (key: string) => Promise<T> {
  const known = new Map<string, Promise<T>>();
  return (key) => {
    const found = known.get(key) ?? compute(key);
    known.set(key, found);
    return found;
  };
}

/** For a list that cannot be narrowed, and that one diagnosis therefore reads once. */
export function oncePerReader<T>(read: (reader: Reader) => Promise<T>): (reader: Reader) => Promise<T> {
  const known = new WeakMap<Reader, Promise<T>>();
  return (reader) => {
    const found = known.get(reader) ?? read(reader);
    known.set(reader, found);
    return found;
  };
}

const AT_ONCE = 8;

/** Maps over the items with limited concurrency, to spare the API server. */
export function fewAtATime<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  return pLimit(AT_ONCE).map(items, (item) => work(item));
}
