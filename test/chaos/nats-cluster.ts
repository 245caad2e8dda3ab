import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { sleep } from '@podtender/async';
import { STATE_STREAM } from '@podtender/contracts';
import { freePort, natsUsers } from '@podtender/sandbox';
import { eventually } from '../support/test-env.ts';

export const SERVERS = [0, 1, 2];

/** Makes the state stream's leader step down until `server` has its place. */
export async function leadWith(bus, server) {
  const leader = async () => (await bus.manager.streams.info(STATE_STREAM)).cluster.leader;
  await eventually(
    `${server} to lead the stream`,
    async () => {
      if ((await leader()) === server) return true;
      await bus.connection.request(`$JS.API.STREAM.LEADER.STEPDOWN.${STATE_STREAM}`, '', { timeout: 5000 });
      await sleep(1500);
    },
    120_000,
  );
}

/** Three real servers, with each service's user and permissions. */
export class NatsCluster {
  #password = randomBytes(16).toString('hex');
  processes = [];

  static async start(workDir, program = workDir.programs.path('nats-server')) {
    const ports = () => Promise.all(SERVERS.map(() => freePort()));
    const nats = Object.assign(new NatsCluster(), { workDir, program, ports: await ports(), routes: await ports() });
    nats.port = nats.ports[0];
    SERVERS.forEach((index) => nats.resume(index));
    return nats;
  }

  url(user) {
    return this.ports.map((port) => `nats://${user}:${this.#password}@127.0.0.1:${port}`).join();
  }

  resume(index) {
    const config = this.workDir.write(`nats-${index}.conf`, {
      server_name: `nats-${index}`,
      listen: `127.0.0.1:${this.ports[index]}`,
      jetstream: { store_dir: this.workDir.data(`nats-${index}`) },
      authorization: { users: natsUsers(() => this.#password) },
      cluster: {
        name: 'chaos',
        listen: `127.0.0.1:${this.routes[index]}`,
        routes: this.routes.map((port) => `nats://127.0.0.1:${port}`),
      },
    });
    const server = this.workDir.processes.start(`nats-${index}`, [this.program, '--config', config]);
    this.processes[index] = server;
    // As a kubelet would, when a server panics.
    void server.exited.then((code) => code && setTimeout(() => this.resume(index), 1000));
  }

  stop(index) {
    return this.processes[index].stop('SIGKILL');
  }

  async wipe() {
    await Promise.all(SERVERS.map((index) => this.stop(index)));
    for (const index of SERVERS) rmSync(this.workDir.data(`nats-${index}`), { recursive: true, force: true });
    SERVERS.forEach((index) => this.resume(index));
  }
}
