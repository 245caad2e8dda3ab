import type {
  Application,
  ApplicationObject,
  ApplicationPod,
  ApplicationState,
  BusEvent,
  KubeObject,
  Page,
  Paging,
  Pod,
  RecoveryReport,
  RuntimeClass,
  RuntimeClassSupport,
  State,
} from '@podtender/contracts';
import type * as z from 'zod';

export interface ConnectOptions {
  /** `nats://user:password@host:4222`. The default is PODTENDER_NATS_URL, and then NATS_URL. */
  url?: string;
  user?: string;
  password?: string;
  credsFile?: string;
  /** The authority of the server's certificate. The default is NATS_CA. */
  caFile?: string;
  certFile?: string;
  keyFile?: string;
  /** How long a call to NATS may take. The default is 5 s. */
  timeoutMs?: number;
  /** Told of reconnects, of messages that were skipped, and of errors in `onChange`. The default prints them. */
  onTrouble?: (message: string) => void;
}

export interface ObjectChange<T> {
  /** `namespace/name`, or the name alone. */
  key: string;
  before: T | undefined;
  /** Undefined when the object is gone. */
  after: T | undefined;
  /** The message behind the change. Undefined when a replay showed that the object is gone. */
  state: State<T> | undefined;
  /** Set when the object left the view without being deleted: it is too large for the bus, or its message is wrong. */
  unknown?: string | undefined;
}

export interface ViewOptions<T> {
  namespace?: string;
  /** Keeps only the objects for which this holds. */
  filter?: (object: T) => boolean;
  /**
   * Called for what is stored, and then for each change. After a reconnect the same state may come again. If it throws or
   * rejects, `onTrouble` is told and the view goes on.
   */
  onChange?: (change: ObjectChange<T>) => void;
}

/** A resource in memory, kept up to date. `get` and `list` throw NotSynced when it cannot be trusted. */
export interface LiveView<T> {
  /** Also throws NotSynced for an object that is too large for the bus, or whose message is wrong. */
  get(name: string, namespace?: string): T | undefined;
  /** Omits objects that are too large for the bus, or whose message is invalid. */
  list(): T[];
  /** Why the view cannot be trusted now; undefined when it is fresh. */
  whyStale(): string | undefined;
  /** Throws NotSynced, with the reason, when the time is up. The default is 30 s. */
  whenFresh(timeoutMs?: number): Promise<void>;
  close(): Promise<void>;
}

export interface EventOptions {
  topic?: string;
  namespace?: string;
  /**
   * A durable consumer that this NATS user may keep. It holds the place across restarts: an event counts as handled
   * when the loop asks for the next one.
   */
  durable?: string;
  signal?: AbortSignal;
}

export interface ApplicationQuery extends Paging {
  namespace?: string;
  queue?: string;
  state?: ApplicationState;
}

/** Every RuntimeClass in memory. `resolve` throws NotFound, InvalidObject or NotSynced. */
export interface RuntimeClassView extends Omit<LiveView<RuntimeClass>, 'get' | 'list'> {
  resolve(name?: string): RuntimeClass;
}

/** Requests to the services. Errors are thrown as a Refusal: NotFound, NotSynced, BadRequest or InvalidObject. */
export interface LookUps {
  /** One page, oldest first. */
  applications(query?: ApplicationQuery): Promise<Page<Application>>;
  application(namespace: string, id: string): Promise<Application>;
  /** One page, oldest first. */
  applicationPods(namespace: string, id: string, paging?: Paging): Promise<Page<ApplicationPod>>;
  /** The last reports, whole and oldest first. The default is one. */
  recoveryReports(last?: number): Promise<RecoveryReport[]>;
  /** Throws NotSynced, which names what is outstanding, when the time is up. The default is 30 s. */
  waitUntilRecovered(timeoutMs?: number): Promise<void>;
  /** Without a name, returns the node's default handler, `""`. */
  runtimeClass(name?: string): Promise<RuntimeClass>;
  runtimeClassSupport(name: string): Promise<RuntimeClassSupport>;
}

export interface Podtender extends LookUps {
  /** A view that resolves RuntimeClasses as `runtimeClass` does, but from memory. */
  runtimeClassView(): RuntimeClassView;
  view(resource: 'pods', options?: ViewOptions<Pod>): LiveView<Pod>;
  view(resource: 'applications.podtender.io', options?: ViewOptions<ApplicationObject>): LiveView<ApplicationObject>;
  /** `resource` is a plural with its group: `deployments.apps`. A zod schema checks and types its objects. */
  view<T extends KubeObject>(resource: string, options: ViewOptions<T> & { schema: z.ZodType<T> }): LiveView<T>;
  view(resource: string, options?: ViewOptions<KubeObject>): LiveView<KubeObject>;
  /** The stored events and then new ones, until the signal aborts or the client closes. */
  events(options?: EventOptions): AsyncIterable<BusEvent>;
  close(): Promise<void>;
}
