// Runs services in the test's own process, which is several times quicker than spawning them.
import { readFileSync } from 'node:fs';
import { startHost } from '@podtender/runtime/host';

export async function loadService(name) {
  return (await import(`../../services/${name}/src/service.ts`)).default;
}

/** `services` are names, or what `defineService` has made. The result stands in for a spawned process. */
export async function startInProcess(services, { argv, env, logFile }) {
  const loaded = await Promise.all(services.map((each) => (typeof each === 'string' ? loadService(each) : each)));
  const host = await startHost(loaded, { argv, env, logFile });
  let stopped;
  return {
    log: () => readFileSync(logFile, 'utf8'),
    async stop(signal = 'SIGTERM') {
      if (signal !== 'SIGTERM')
        throw new Error(`only a process takes ${signal}; call testEnv.spawn() for this service`);
      await (stopped ??= host.stop(signal));
      return 0;
    },
    /** Drops the work in progress. */
    discard: () => (stopped ??= host.stop('the end of the test', 0)),
  };
}
