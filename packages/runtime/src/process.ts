// All that services need of the process itself: its signals, its metrics and its exit.
import { messageOf } from '@podtender/async';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { startHost, type HostOptions, type Service } from './host.ts';
import { createLog } from './log.ts';

/** Runs services until SIGTERM, and resolves when they have drained. Throws BadSetting before any has started. */
export async function runUntilSignalled(services: Service[], options: HostOptions): Promise<void> {
  // An error that no service's own task caught cannot be traced to one, so no state can be trusted after it.
  process.on('uncaughtException', (error) => {
    createLog().fatal({ service: services.map(({ name }) => name).join(), stack: error.stack }, messageOf(error));
    process.exit(1);
  });
  const signalled = new Promise<string>((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
    // Only when another process started this one over a channel, as `podtender run` does for the disk-server.
    process.on('disconnect', () => resolve('the end of its parent'));
  });
  const register = new Registry();
  collectDefaultMetrics({ register, eventLoopMonitoringPrecision: 100 });
  const host = await startHost(services, { ...options, registries: [register] });
  await host.stop(await signalled);
}
