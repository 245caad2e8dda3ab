import { every, scoped, supervise, taskGroup, type Guard } from '@podtender/async';
import {
  Bus,
  Peers,
  Responder,
  View,
  type Answer,
  type BusConnection,
  type BusObserver,
  type ViewOptions,
} from '@podtender/bus';
import type { KubeObject, LookUp, ReplicaStatus, ServiceAccess } from '@podtender/contracts';
import { LeaderElector, type Kube } from '@podtender/kube';
import type * as z from 'zod';
import { openKube, withBusConnection } from './connections.ts';
import { EventRecorder } from './event-recorder.ts';
import type { Service, ServiceRun } from './host.ts';
import { LocalManager, runService, type LocalManagerOptions, type ServiceDefinition } from './local-service.ts';
import { Scope } from './scope.ts';
import { requireTargets, type CommonSettings } from './settings.ts';

/** One term as leader. What is started in it ends with it, and its guard fails permanently once the Lease may have moved. */
export type Term = Scope;

export interface Role {
  /** What `podtender status` shows that the replica leads. */
  role?: string;
  /** By default the service's own name. */
  lease?: string;
  /** The readiness topic under which a failure of the term's set-up or tasks is reported. */
  topic: string;
  /** A term of an outer Lease. This Lease ends with that term, and relies on the outer Lease's renewals. */
  under?: { lease: string; term: Term; pod?: { name: string; uid: string } | undefined };
}

const FRESHNESS_CHECK_MS = 250;
/** A view's first replay is not worth a warning unless it takes longer. */
const REPLAY_GRACE_MS = 5000;

function busObserver({ readiness, log, metrics }: ServiceRun): BusObserver {
  const setAside = metrics.counter('messages_set_aside_total', 'Bus messages that failed their schema.');
  return {
    expect: (topic, reason) => readiness.expect(topic, reason),
    waiting: (topic, reason) => readiness.waiting(topic, reason),
    settled: (topic) => readiness.settled(topic),
    callbackFailed: (reason) => log.error(`a view's callback failed: ${reason}`),
    setAside(subject, reason) {
      setAside.inc();
      log.warn({ subject }, `set a message aside: ${reason}`);
    },
  };
}

/** A service registers its work here. The manager owns the connections, views, readiness and order of shutdown. */
export class Manager<S extends CommonSettings = CommonSettings> extends LocalManager<S> {
  readonly kube: Kube;
  /** NATS may be out of reach, at the start or at any time. Calls then fail at once. */
  readonly bus: Bus;
  readonly events: EventRecorder;
  readonly #background: Scope;
  readonly #responder: Responder;
  readonly #views: { resource: string; unknown: ReadonlyMap<string, string> }[] = [];
  readonly #leads = new Set<string>();
  readonly #statusParts: (() => Partial<ReplicaStatus>)[] = [];

  constructor(options: LocalManagerOptions<S>, { kube, bus, access }: { kube: Kube; bus: Bus; access: ServiceAccess }) {
    super(options);
    this.#background = new Scope({ ...options, tasks: options.background });
    this.kube = kube;
    this.bus = bus;
    this.events = new EventRecorder(this, access.events ?? []);
    const answered = this.metrics.counter('requests_total', 'Look-ups answered.', ['method', 'code']);
    this.#responder = new Responder(
      bus,
      () => this.#status(),
      (method, code) => answered.inc({ method, code }),
    );
    this.metrics.gauge(
      'view_unknown_objects',
      'Objects that are too large for the bus, or unreadable there.',
      ['resource'],
      () => this.#views.map(({ resource, unknown }) => [{ resource }, unknown.size]),
    );
    const everyMs = this.settings.apiCheckInterval;
    this.#background.repeat({ topic: 'the API server', everyMs, backoff: { firstMs: 200, maxMs: everyMs } }, (signal) =>
      // Skip the check if another call has succeeded recently.
      performance.now() - kube.answeredAt < everyMs / 2 ? undefined : kube.send({ path: '/api', signal }),
    );
    this.run((signal) => this.#responder.run(signal));
    this.onStop((signal) => this.events.close(signal));
  }

  /** Keeps a resource from the bus in memory. The service is ready only while the view is fresh. */
  view<O extends KubeObject, T>(options: ViewOptions<O, T>): View<O, T> {
    const view = new View(this.bus, options);
    const graceUntil = performance.now() + REPLAY_GRACE_MS;
    const check = (): void => {
      const reason = view.whyStale();
      if (reason === undefined || view.isUnused) this.readiness.settled(view.resource);
      else this.readiness[performance.now() < graceUntil ? 'expect' : 'waiting'](view.resource, reason);
    };
    this.#views.push(view);
    view.listeners.add({ onHeartbeat: check });
    this.#background.run((signal) => view.run(signal));
    this.#background.run((signal) => every(FRESHNESS_CHECK_MS, signal, check));
    return view;
  }

  /** Serves a look-up, sharing its requests with the other replicas. `answer` throws a Refusal to reply with an error. */
  answer<Request extends z.ZodType, Reply extends z.ZodType>(
    lookUp: LookUp<Request, Reply>,
    answer: Answer<Request, Reply>,
  ): void {
    this.#responder.answer(lookUp, answer);
  }

  /** Competes for a Lease, and calls `setUp` at the start of each term. If the term's work fails, it is set up again. */
  lead(
    this: Manager<S & { leaseDuration: number }>,
    { role, lease = this.name, topic, under }: Role,
    setUp: (term: Term) => void | Promise<void>,
  ): void {
    const { settings, readiness, log, bus } = this;
    const [peers, outer] = [new Peers(bus, lease), under?.term ?? this];
    const elector = new LeaderElector(this.kube, {
      namespace: settings.ownNamespace,
      name: `podtender-${lease}`,
      identity: this.replica,
      durationMs: settings.leaseDuration,
      readiness,
      announce: (news) => peers.tell(news),
      ...(under
        ? { under: { name: `podtender-${under.lease}`, guard: under.term.guard }, pod: under.pod }
        : { isFit: () => bus.connected }),
    });
    outer.run((signal) => peers.listen((news) => elector.hear(news), signal));
    const serve = (guard: Guard, signal: AbortSignal): Promise<void> =>
      supervise({ signal, onFailure: (reason) => readiness.waiting(topic, reason) }, () =>
        taskGroup(signal, async (tasks) => {
          await setUp(new Scope({ ...this.scope, tasks, guard }));
          readiness.settled(topic);
        }),
      );
    outer.run((stop) =>
      elector.run(stop, outer.guard.signal, async (guard) => {
        log.info({ role, lease }, 'leading');
        if (role) this.#leads.add(role);
        await scoped(stop, (ending) => {
          guard.signal.addEventListener('abort', () => ending.abort(guard.signal.reason));
          return serve(guard, ending.signal);
        });
        readiness.settled(topic);
        if (role) this.#leads.delete(role);
        log.info({ role }, 'no longer leading');
      }),
    );
  }

  /** Adds fields to this replica's reply to `podtender status`. */
  addStatus(read: () => Partial<ReplicaStatus>): void {
    this.#statusParts.push(read);
  }

  #status(): ReplicaStatus {
    const status = { ...this.ownStatus(), leads: [...this.#leads], work: this.scope.controllerMetrics.totals };
    return this.#statusParts.reduce<ReplicaStatus>((merged, read) => ({ ...merged, ...read() }), status);
  }
}

/** A service, for the default export of its `service.ts`. Nothing runs until a host starts it. */
export function defineService<S extends CommonSettings>(definition: ServiceDefinition<S, Manager<S>>): Service {
  const { name, access } = definition;
  const runConnected = async (run: ServiceRun, settings: S, kube: Kube, connection: BusConnection): Promise<void> => {
    const bus = new Bus(connection, busObserver(run));
    try {
      await runService(run, settings, (options) => definition.setUp(new Manager(options, { kube, bus, access })));
    } finally {
      bus.detach();
      kube.close();
    }
  };
  return {
    ...definition,
    connects: true,
    configure(argv, env) {
      const settings = definition.settings.read(argv, env, name);
      const [address, kube] = [requireTargets(settings), openKube(name, settings)];
      return {
        settings,
        run: (run) => withBusConnection(run, address, (connection) => runConnected(run, settings, kube, connection)),
      };
    },
  };
}
