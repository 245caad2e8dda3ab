// The process-wide parts of running services: signal handlers, process metrics and exit.
import { messageOf } from '@podtender/async';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { startHost, type HostOptions, type Service } from './host.ts';
import { createLog } from './log.ts';

/** Runs services until SIGTERM, and resolves when they have drained. Throws BadSetting before any has started. */
export async function runUntilSignalled(services: Service[], options: HostOptions): Promise<void> {
  // An uncaught error cannot be attributed to one service, so no state can be trusted and the process exits.
  process.on('uncaughtException', (error) => {
    createLog().fatal({ service: services.map(({ name }) => name).join(), stack: error.stack }, messageOf(error));
    process.exit(1);
  });
  const signalled = new Promise<string>((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
    // Fires only if a parent started this process with an IPC channel, as `podtender run` does for the disk-server.
    process.on('disconnect', () => resolve('the end of its parent'));
  });
  const register = new Registry();
  collectDefaultMetrics({ register, eventLoopMonitoringPrecision: 100 });
  const host = await startHost(services, { ...options, registries: [register] });
  await host.stop(await signalled);
}
