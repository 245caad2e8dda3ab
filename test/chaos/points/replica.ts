import { join } from 'node:path';
import { writeKubeconfig } from '@podtender/sandbox';
import { ApiProxy } from '../../support/api-proxy.ts';
import { startInProcess } from '../../support/in-process.ts';
import { cleanEnvironment, flagsFor } from '../../support/test-env.ts';
import { startNatsProxy } from './nats-proxy.ts';
import { apiWrite, busWrite, exchangeOf } from './writes.ts';

/**
 * A service in this process, behind proxies of its own. It can touch nothing but through them, so to the rest of the world
 * it has crashed once they drop its calls, and is paused while they hold them.
 */
export class Replica {
  isDead = false;
  #resumed;
  #resume;

  /** `onWrite` gets the write's name and its exchange. */
  async start({ testEnv, service, token, settings, env }, onWrite) {
    const route = async (name, exchange) => {
      await this.#resumed;
      if (this.isDead) return exchange.drop();
      return name ? onWrite(name, exchange) : exchange.pass();
    };
    this.api = await new ApiProxy(testEnv.cluster.endpoint).listen(0);
    this.api.fault(
      () => true,
      (given) => void route(apiWrite(given.call, service), exchangeOf(given)),
      Infinity,
    );
    this.nats = await startNatsProxy(testEnv.nats.port, (subject, exchange) => route(busWrite(subject), exchange));
    const endpoint = { server: `https://127.0.0.1:${this.api.port}` };
    const argv = flagsFor({
      kubeconfig: writeKubeconfig(testEnv.workDir.data(`${this.api.port}.kubeconfig`), endpoint, { token }),
      natsUrl: testEnv.nats.url(service, this.nats.port),
      ownNamespace: testEnv.ownNamespace,
      natsTimeout: '3s',
      ...settings,
    });
    const logFile = join(testEnv.workDir.dir, 'logs', `${service}.log`);
    this.started = startInProcess([service], { argv, env: { ...cleanEnvironment(), ...env }, logFile });
    await this.started;
    return this;
  }

  /** Resolves when it is resumed. */
  pause() {
    this.nats.hold(true);
    return (this.#resumed = new Promise((resolve) => (this.#resume = resolve)));
  }

  resume() {
    this.nats.hold(false);
    this.#resume?.();
  }

  async kill() {
    this.isDead = true;
    this.resume();
    const discarded = (await this.started).discard();
    this.api.close();
    this.nats.close();
    await discarded;
  }
}
