import { readFileSync } from 'node:fs';
import { messageOf, untilAborted, withTimeout } from '@podtender/async';
import { inboxPrefix } from '@podtender/contracts';
import {
  connect,
  credsAuthenticator,
  Events,
  type ConnectionOptions,
  type JetStreamClient,
  type JetStreamManager,
  type NatsConnection,
} from 'nats';
import { explained, hasCode } from './errors.ts';
import { tellingOnce, type BusObserver } from './observer.ts';

export interface BusOptions {
  /** `nats://` or `tls://`, with `user:password@` if need be. Several servers are separated by commas. */
  url: string;
  /** Names the connection, and its inbox when there is no user name. */
  name: string;
  user?: string | undefined;
  password?: string | undefined;
  credsFile?: string | undefined;
  caFile?: string | undefined;
  certFile?: string | undefined;
  keyFile?: string | undefined;
  timeoutMs?: number | undefined;
}

export class BusUnreachable extends Error {}

const DEFAULT_TIMEOUT_MS = 5000;

function serversOf(url: string): URL[] {
  return url.split(',').map((each) => {
    const text = each.includes('://') ? each.trim() : `nats://${each.trim()}`;
    if (!URL.canParse(text)) throw new Error('the NATS address is not a URL such as nats://host:4222');
    return new URL(text);
  });
}

function credentialsOf(options: BusOptions, server: URL | undefined): ConnectionOptions {
  if (options.credsFile) return { authenticator: credsAuthenticator(readFileSync(options.credsFile)) };
  const inUrl = [server?.username, server?.password].map((part) => decodeURIComponent(part ?? ''));
  const user = inUrl[0] || options.user;
  const pass = inUrl[1] || options.password;
  if (!user) return {};
  return pass ? { user, pass } : { token: user };
}

function connectionOptions(options: BusOptions, servers: URL[]): ConnectionOptions {
  const { caFile, certFile, keyFile } = options;
  const credentials = credentialsOf(options, servers[0]);
  const secure = servers.some((server) => server.protocol === 'tls:') || Boolean(caFile ?? certFile);
  return {
    ...credentials,
    ...(secure && { tls: { caFile, certFile, keyFile } }),
    servers: servers.map((server) => server.host),
    name: options.name,
    inboxPrefix: inboxPrefix(credentials.user ?? options.user ?? options.name),
    timeout: options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 500,
    ignoreAuthErrorAbort: true,
    pingInterval: 10_000,
    noAsyncTraces: true,
  };
}

/** A connection to NATS that reconnects for ever. */
export class Bus {
  readonly jetstream: JetStreamClient;
  #connected = true;
  readonly #onDisconnect = new Set<() => void>();

  private constructor(
    readonly connection: NatsConnection,
    readonly manager: JetStreamManager,
    readonly observer: BusObserver,
    readonly timeoutMs: number,
  ) {
    this.jetstream = connection.jetstream({ timeout: timeoutMs });
    void this.#trackStatus();
  }

  /** Tries once, and throws BusUnreachable. */
  static async connect(options: BusOptions, observer: BusObserver = tellingOnce(() => undefined)): Promise<Bus> {
    const servers = serversOf(options.url);
    const timeout = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    try {
      const connection = await connect(connectionOptions(options, servers));
      return new Bus(connection, await connection.jetstreamManager({ checkAPI: false, timeout }), observer, timeout);
    } catch (error) {
      const hosts = servers.map((server) => server.host).join(', ');
      const cause = messageOf(error).toLowerCase().replaceAll('_', ' ');
      throw new BusUnreachable(`cannot connect to NATS at ${hosts}: ${cause}`);
    }
  }

  get connected(): boolean {
    return this.#connected;
  }

  get maxPayloadBytes(): number {
    return this.connection.info?.max_payload ?? 1_048_576;
  }

  /**
   * Makes a call, and gives undefined for the failures with these numbers. It fails as soon as the connection is down:
   * the client would drop the request and wait out its timeout.
   */
  call<T>(request: () => Promise<T>): Promise<T>;
  call<T>(request: () => Promise<T>, ...codes: number[]): Promise<T | undefined>;
  call<T>(request: () => Promise<T>, ...codes: number[]): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new BusUnreachable('the connection to NATS is down'));
      if (!this.#connected) return fail();
      this.#onDisconnect.add(fail);
      void request()
        .then(resolve, (error: unknown) => (hasCode(error, ...codes) ? resolve(undefined) : reject(explained(error))))
        .finally(() => this.#onDisconnect.delete(fail));
    });
  }

  /** Rejects when the connection drops, so that what depends on it starts afresh. Resolves when the signal aborts. */
  failOnDisconnect(signal: AbortSignal): Promise<void> {
    return this.call(() => untilAborted(signal));
  }

  /** Resolves when the connection has ended for good, with the error that ended it, if any. */
  async closed(): Promise<Error | undefined> {
    return (await this.connection.closed()) ?? undefined;
  }

  async close(): Promise<void> {
    // Acknowledgements that are still in the buffer would be lost.
    await withTimeout(
      this.call(() => this.connection.flush()),
      this.timeoutMs,
      'flushing',
    ).catch(() => undefined);
    await this.connection.close();
  }

  async #trackStatus(): Promise<void> {
    for await (const { type } of this.connection.status()) {
      if (type === Events.Disconnect) {
        this.#dropped();
        this.observer.waiting('NATS', 'the connection is down; reconnecting');
      } else if (type === Events.Reconnect) {
        this.#connected = true;
        this.observer.settled('NATS');
      }
    }
    this.#dropped();
  }

  #dropped(): void {
    this.#connected = false;
    for (const fail of this.#onDisconnect) fail();
  }
}
