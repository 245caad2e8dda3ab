import { messageOf } from '@podtender/async';
import { Bus, followEvents, tellingOnce, View } from '@podtender/bus';
import {
  applicationObjectSchema,
  APPLICATIONS,
  kubeObjectSchema,
  podSchema,
  resolveRuntimeClass,
  RUNTIME_CLASSES,
  runtimeClassObjectSchema,
  type ApplicationObject,
  type BusEvent,
  type KubeObject,
  type Pod,
} from '@podtender/contracts';
import type * as z from 'zod';
import { DEFAULT_WAIT_MS, LookUpClient } from './look-ups.ts';
import type { ConnectOptions, EventOptions, LiveView, Podtender, RuntimeClassView, ViewOptions } from './types.ts';

const SCHEMAS = new Map<string, z.ZodType<KubeObject>>([
  ['pods', podSchema],
  [APPLICATIONS, applicationObjectSchema],
]);

class Client extends LookUpClient implements Podtender {
  readonly #open = new Map<AbortController, Promise<void> | undefined>();

  constructor(
    bus: Bus,
    private readonly onTrouble: (message: string) => void,
  ) {
    super(bus);
  }

  view(resource: 'pods', options?: ViewOptions<Pod>): LiveView<Pod>;
  view(resource: 'applications.podtender.io', options?: ViewOptions<ApplicationObject>): LiveView<ApplicationObject>;
  view<T extends KubeObject>(resource: string, options: ViewOptions<T> & { schema: z.ZodType<T> }): LiveView<T>;
  view(resource: string, options?: ViewOptions<KubeObject>): LiveView<KubeObject>;
  view(
    resource: string,
    options: ViewOptions<KubeObject> & { schema?: z.ZodType<KubeObject> } = {},
  ): LiveView<KubeObject> {
    const { namespace, schema = SCHEMAS.get(resource) ?? kubeObjectSchema } = options;
    const view = new View(this.bus, {
      resource,
      namespace,
      schema,
      select: (object) => (this.#guarded(() => options.filter?.(object) ?? true) ? object : undefined),
      onChange: (change) => (change.before ?? change.after) && options.onChange?.(change),
    });
    return {
      ...this.#keepRunning(view),
      get: (name, where = namespace) => view.get({ name, namespace: where }),
      list: () => view.list(),
    };
  }

  runtimeClassView(): RuntimeClassView {
    const view = new View(this.bus, {
      resource: RUNTIME_CLASSES,
      schema: runtimeClassObjectSchema,
      select: (object) => object,
    });
    return {
      ...this.#keepRunning(view),
      resolve: (name) => resolveRuntimeClass(name, (found) => view.get({ name: found })),
    };
  }

  async *events({ signal, ...following }: EventOptions = {}): AsyncGenerator<BusEvent> {
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    if (signal?.aborted) return;
    signal?.addEventListener('abort', abort);
    this.#open.set(stop, undefined);
    try {
      yield* followEvents(this.bus, following, stop.signal);
    } finally {
      signal?.removeEventListener('abort', abort);
      this.#open.delete(stop);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.keys()].map((stop) => this.#stop(stop)));
    await this.bus.close();
  }

  #keepRunning<O extends KubeObject, T>(view: View<O, T>): Omit<LiveView<T>, 'get' | 'list'> {
    const stop = new AbortController();
    this.#open.set(stop, view.run(stop.signal));
    return {
      whyStale: () => view.whyStale(),
      whenFresh: (timeoutMs = DEFAULT_WAIT_MS) => view.whenFresh(timeoutMs, stop.signal),
      close: () => this.#stop(stop),
    };
  }

  async #stop(stop: AbortController): Promise<void> {
    stop.abort();
    await this.#open.get(stop);
    this.#open.delete(stop);
  }

  /** A callback that throws for one object must not stop the view for the rest. */
  #guarded<T>(callback: () => T): T | undefined {
    try {
      return callback();
    } catch (error) {
      this.onTrouble(`a view's callback failed: ${messageOf(error)}`);
      return undefined;
    }
  }
}

/** Connects to podtender's bus. It throws if that fails now; once connected, it reconnects for ever. */
export async function connect(options: ConnectOptions = {}): Promise<Podtender> {
  const url = options.url || process.env.PODTENDER_NATS_URL || process.env.NATS_URL;
  if (!url) throw new Error('podtender: pass the url of NATS, or set NATS_URL');
  const { onTrouble = (message: string) => console.error(`podtender: ${message}`) } = options;
  const caFile = options.caFile || process.env.NATS_CA || undefined;
  return new Client(await Bus.connect({ ...options, url, caFile, name: 'reader' }, tellingOnce(onTrouble)), onTrouble);
}
