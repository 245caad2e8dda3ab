import { randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { Bus } from '@podtender/bus';
import { NATS_USERS } from '@podtender/manifests';
import { freePort } from './ports.ts';
import type { Process } from './processes.ts';
import type { WorkDir } from './work-dir.ts';

/** For a server's configuration: a user for each service, which may do only what that service needs. */
export function natsUsers(passwordOf: (user: string) => string): object[] {
  return [{ user: 'admin' }, ...NATS_USERS].map((account) => ({ ...account, password: passwordOf(account.user) }));
}

/** A real nats-server on loopback. */
export class NatsServer {
  process: Process | undefined;
  readonly #passwords = new Map<string, string>();

  private constructor(
    private readonly workDir: WorkDir,
    readonly port: number,
    private readonly overrides: Record<string, unknown>,
  ) {}

  /** `overrides` are further settings of the server, such as `max_payload`. */
  static async start(workDir: WorkDir, overrides: Record<string, unknown> = {}): Promise<NatsServer> {
    await workDir.programs.ensure(['nats-server']);
    const server = new NatsServer(workDir, await freePort(), overrides);
    await server.resume();
    return server;
  }

  url(user: string, port = this.port): string {
    return `nats://${user}:${this.#password(user)}@127.0.0.1:${port}`;
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    await this.process?.stop(signal);
  }

  /** Starts it again, on the same port and with what it had stored. */
  async resume(): Promise<void> {
    const { workDir } = this;
    const config = workDir.write('nats.conf', this.#config());
    this.process = workDir.processes.start('nats-server', [workDir.programs.path('nats-server'), '--config', config]);
    await this.process.untilReady('NATS to accept clients', async () => {
      await (await Bus.connect({ url: this.url('admin'), name: 'sandbox' })).close();
      return true;
    });
  }

  /** Loses everything stored, and starts again. */
  async wipe(): Promise<void> {
    await this.stop();
    await rm(this.workDir.data('jetstream'), { recursive: true, force: true });
    await this.resume();
  }

  #password(user: string): string {
    const password = this.#passwords.get(user) ?? randomBytes(16).toString('hex');
    this.#passwords.set(user, password);
    return password;
  }

  #config(): unknown {
    const users = natsUsers((user) => this.#password(user));
    const jetstream = { store_dir: this.workDir.data() };
    return { listen: `127.0.0.1:${this.port}`, jetstream, authorization: { users }, ...this.overrides };
  }
}
