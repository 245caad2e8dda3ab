import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { messageOf, together, untilAborted, type Waits } from '@podtender/async';
import { Responder, type Bus, type BusObserver } from '@podtender/bus';
import { VERSION, type ReplicaStatus, type ServiceName } from '@podtender/contracts';
import type { Kube } from '@podtender/kube';
import { checkApiServer, openKube, waitForBus } from './connections.ts';
import { createLog, type Logger } from './log.ts';
import { Metrics } from './metrics.ts';
import { serveProbes } from './probes.ts';
import { Readiness } from './readiness.ts';
import { BadSetting, badSetting, busAddressOf, type CommonSettings } from './settings.ts';
import { stopSignal } from './shutdown.ts';

export interface ServiceContext<S = CommonSettings> {
  name: ServiceName;
  /** This process, among all replicas past and present. */
  replica: string;
  settings: S;
  log: Logger;
  metrics: Metrics;
  bus: Bus;
  kube: Kube;
  waits: Waits;
  responder: Responder;
  /** Aborts on SIGTERM. The service then finishes the work in hand and returns. */
  signal: AbortSignal;
  /** Adds to what `podtender status` shows for this replica. */
  addStatus(read: () => Partial<ReplicaStatus>): void;
}

export interface Service<S extends CommonSettings> {
  name: ServiceName;
  /** Throws BadSetting. */
  readSettings(argv: string[], env: NodeJS.ProcessEnv): S;
  run(context: ServiceContext<S>): Promise<void>;
}

const EXIT_BAD_SETTING = 2;

function busObserver(readiness: Readiness, log: Logger, metrics: Metrics): BusObserver {
  const setAside = metrics.counter('messages_set_aside_total', 'Bus messages that failed their schema.');
  return {
    expect: readiness.expect.bind(readiness),
    waiting: readiness.waiting.bind(readiness),
    settled: readiness.settled.bind(readiness),
    setAside(subject, reason) {
      setAside.inc();
      log.warn({ subject }, `set a message aside: ${reason}`);
    },
  };
}

async function start<S extends CommonSettings>(service: Service<S>, settings: S, log: Logger): Promise<void> {
  const { name } = service;
  const kube = openKube(name, settings);
  const busAddress = busAddressOf(settings);
  if (!busAddress) throw badSetting('natsUrl', 'name the NATS server, here or in NATS_URL');
  const metrics = new Metrics();
  const readiness = new Readiness(log);
  const signal = stopSignal(settings.drainTimeout, readiness, log);
  const address = await serveProbes(settings, readiness, metrics);
  const replica = `${hostname().replace(/[^\w-]/g, '-')}-${randomBytes(3).toString('hex')}`;
  const identity = { service: name, replica, version: VERSION, startedAt: new Date().toISOString(), address };
  metrics.gauge('ready', 'Whether the service is waiting for nothing.', [], () => [
    [{}, readiness.waitingFor.length ? 0 : 1],
  ]);
  log.info({ replica, version: VERSION, address }, 'started');

  const work = async (): Promise<void> => {
    const bus = await waitForBus({ ...busAddress, name }, busObserver(readiness, log, metrics), signal);
    if (!bus) return;
    const extras: (() => Partial<ReplicaStatus>)[] = [];
    const addStatus = (read: () => Partial<ReplicaStatus>): void => void extras.push(read);
    void bus.closed().then((error) => {
      if (!signal.aborted) fail(log, error ?? 'the connection to NATS closed for good');
    });
    const status = (): ReplicaStatus => {
      const { waitingFor } = readiness;
      const base: ReplicaStatus = { ...identity, ready: waitingFor.length === 0, waitingFor };
      return extras.reduce((merged, read) => ({ ...merged, ...read() }), base);
    };
    const answered = metrics.counter('requests_total', 'Look-ups answered.', ['method', 'code']);
    const responder = await Responder.start(bus, status, (method, code) => answered.inc({ method, code }));
    await Promise.all([
      service.run({ name, replica, settings, log, metrics, bus, kube, waits: readiness, responder, signal, addStatus }),
      untilAborted(signal).then(() => responder.stop()),
    ]);
    await bus.close();
  };
  // Only the work ends this: the check must outlast SIGTERM, or it would cut the drain short.
  const never = new AbortController().signal;
  await together(never, [work, (scope) => checkApiServer(kube, readiness, settings.apiCheckInterval, scope)]);
  log.info('stopped');
}

function fail(log: Logger, error: unknown): never {
  log.fatal({ stack: error instanceof Error ? error.stack : undefined }, messageOf(error));
  process.exit(1);
}

/** The whole life of a service's process: settings, logs, probes, connections, the service itself, and its exit. */
export async function runService<S extends CommonSettings>(service: Service<S>): Promise<never> {
  const log = createLog(service.name, 'info');
  process.on('uncaughtException', (error) => fail(log, error));
  try {
    const settings = service.readSettings(process.argv.slice(2), process.env);
    log.level = settings.logLevel;
    await start(service, settings, log);
  } catch (error) {
    if (!(error instanceof BadSetting)) fail(log, error);
    process.stderr.write(`podtender ${service.name}: ${messageOf(error)}\n`);
    process.exit(EXIT_BAD_SETTING);
  }
  process.exit(0);
}
