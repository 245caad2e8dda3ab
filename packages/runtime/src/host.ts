// Runs several services behind one probe port. It uses no process-wide state, so a test can run many hosts.
import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { formatDuration, messageOf, sleep, supervise, untilAborted } from '@podtender/async';
import { VERSION, type OwnStatus, type ServiceAccess } from '@podtender/contracts';
import type { Registry } from 'prom-client';
import { createLog, type Logger } from './log.ts';
import { Metrics } from './metrics.ts';
import { serveProbes, type Probed } from './probes.ts';
import { ReadinessTracker } from './readiness.ts';
import { splitFlags, type ProcessSettings, type SettingsSchema } from './settings.ts';

/** What `defineService` makes. */
export interface Service {
  name: string;
  settings: SettingsSchema<unknown>;
  access: ServiceAccess;
  /** Whether it talks to Kubernetes and NATS. */
  connects: boolean;
  /** Checks the settings, and throws BadSetting. It starts nothing. */
  configure(argv: string[], env: NodeJS.ProcessEnv): Configured;
}

interface Configured {
  settings: ProcessSettings;
  /** Resolves once it has stopped, and rejects if it fails. */
  run(run: ServiceRun): Promise<void>;
}

/** What a host gives a service for one run. */
export interface ServiceRun {
  /** An identity shared by the services of one host, under which they share NATS connections. */
  host: object;
  name: string;
  replica: string;
  log: Logger;
  metrics: Metrics;
  readiness: ReadinessTracker;
  status: () => OwnStatus;
  /** Aborts when the service should finish its work in progress and end. */
  stop: AbortSignal;
  /** Aborts when the service must drop its work in progress. */
  cancel: AbortSignal;
}

/** The readiness topic that stays open until a service's `setUp` returns. */
export const SETTING_UP = 'its start';
const RESTART_BACKOFF = { firstMs: 250, maxMs: 30_000 };
/** How long to wait for work to end after it has been cancelled. */
const CANCEL_GRACE_MS = 1000;

/** Keeps one service running. Each run gets new metrics and readiness, so nothing of a failed one is left. */
class Supervisor implements Probed {
  readonly #stop = new AbortController();
  readonly #cancel = new AbortController();
  readonly #own = new Metrics();
  readonly #restarts = this.#own.counter(
    'service_restarts_total',
    'Times that the service failed and was started again.',
  );
  #current: Pick<ServiceRun, 'metrics' | 'readiness'>;
  #ended: Promise<void> = Promise.resolve();

  constructor(
    readonly name: string,
    private readonly configured: Configured,
    private readonly log: Logger,
  ) {
    setMaxListeners(0, this.#stop.signal, this.#cancel.signal);
    this.#current = this.#waitingOnly(SETTING_UP, 'setting up');
    this.#own.gauge('ready', 'Whether the service is waiting for nothing.', [], () => [
      [{}, this.waitingFor.length > 0 ? 0 : 1],
    ]);
  }

  get waitingFor(): string[] {
    return this.#current.readiness.waitingFor;
  }

  get registries(): Registry[] {
    return [this.#own.registry, this.#current.metrics.registry];
  }

  start(host: object, address: string): void {
    const { name, log } = this;
    const [stop, cancel] = [this.#stop.signal, this.#cancel.signal];
    const replica = `${hostname().replace(/[^\w-]/g, '-')}-${randomBytes(3).toString('hex')}`;
    const identity = { service: name, replica, version: VERSION, startedAt: new Date().toISOString(), address };
    const status = (): OwnStatus => ({ ...identity, ready: this.waitingFor.length === 0, waitingFor: this.waitingFor });
    const onFailure = (reason: string): void => {
      this.#restarts.inc();
      this.#current = this.#waitingOnly('its restart', reason);
    };
    log.info({ replica, version: VERSION, address }, 'started');
    this.#ended = supervise({ signal: stop, onFailure, backoff: RESTART_BACKOFF }, () => {
      this.#current = this.#waitingOnly(SETTING_UP, 'setting up');
      return this.configured
        .run({ host, name, replica, log, status, stop, cancel, ...this.#current })
        .catch((error: unknown) => {
          log.error({ stack: error instanceof Error ? error.stack : undefined }, `failed: ${messageOf(error)}`);
          throw error;
        });
    });
  }

  async stop(cause: string, drainMs = this.configured.settings.drainTimeout): Promise<void> {
    this.log.info(`draining after ${cause}`);
    this.#current.readiness.expect('the work in progress', 'the service is stopping');
    this.#stop.abort();
    const timer = setTimeout(() => this.#cancel.abort(new Error('the service has stopped')), drainMs);
    await Promise.race([this.#ended, untilAborted(this.#cancel.signal).then(() => sleep(CANCEL_GRACE_MS))]);
    clearTimeout(timer);
    if (!this.#cancel.signal.aborted) this.log.info('stopped');
    else
      this.log.warn(
        `stopped with work in progress after ${formatDuration(drainMs)}; another replica will take it over`,
      );
  }

  #waitingOnly(topic: string, reason: string): Pick<ServiceRun, 'metrics' | 'readiness'> {
    const readiness = new ReadinessTracker(this.log);
    readiness.expect(topic, reason);
    return { readiness, metrics: new Metrics() };
  }
}

export interface HostOptions {
  /** Each service gets the flags that it knows. */
  argv: string[];
  env: NodeJS.ProcessEnv;
  /** Standard output by default. */
  logFile?: string;
  /** Metrics of the process, to serve with the services' own. */
  registries?: Registry[];
}

export interface Host {
  /** The URL that serves /healthz, /readyz and /metrics. */
  address: string;
  /** Lets the work in progress finish, for as long as `drainMs` or else each service's own setting allows. */
  stop(cause: string, drainMs?: number): Promise<void>;
}

/** Checks the settings of every service, and throws BadSetting before any has started. */
export async function startHost(services: Service[], options: HostOptions): Promise<Host> {
  const { env, logFile, registries = [] } = options;
  const flagsFor = splitFlags(
    services.map(({ settings }) => settings.shape),
    options.argv,
  );
  const configured = services.map((service) => ({
    name: service.name,
    ...service.configure(flagsFor(service.settings.shape), env),
  }));
  const log = createLog(logFile);
  const supervisors = configured.map(
    (each) => new Supervisor(each.name, each, log.child({ service: each.name }, { level: each.settings.logLevel })),
  );
  const { httpHost = '', httpPort = 0 } = configured[0]?.settings ?? {};
  const { server, address } = await serveProbes({ host: httpHost, port: httpPort }, supervisors, registries);
  for (const supervisor of supervisors) supervisor.start(server, address);
  return {
    address,
    async stop(cause, drainMs) {
      await Promise.all(supervisors.map((supervisor) => supervisor.stop(cause, drainMs)));
      server.close().closeAllConnections();
    },
  };
}
