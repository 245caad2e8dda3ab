import { readFileSync } from 'node:fs';
import { messageOf, supervise, untilAborted, withTimeout } from '@podtender/async';
import { inboxPrefix } from '@podtender/contracts';
import {
  credsAuthenticator,
  Events,
  type ConnectionOptions,
  type JetStreamClient,
  type JetStreamManager,
  type NatsConnection,
} from 'nats';
import { connect } from './transport.ts';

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
    // A server that leaves two pings unanswered counts as gone.
    pingInterval: Math.min(10_000, Math.max(1000, options.timeoutMs ?? DEFAULT_TIMEOUT_MS)),
    noAsyncTraces: true,
  };
}

interface Clients {
  connection: NatsConnection;
  manager: JetStreamManager;
  jetstream: JetStreamClient;
}

/** One connection to NATS, which reconnects for ever. Services with the same credentials share it. */
export class BusConnection {
  readonly timeoutMs: number;
  /** Called whenever `whyDown` changes. */
  readonly listeners: Set<() => void> = new Set();
  /** Why the connection is down; undefined while it is up. */
  whyDown: string | undefined = 'connecting';
  #clients: Clients | undefined;
  #inboxPrefix = '';

  constructor(private readonly options: BusOptions) {
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  get inboxPrefix(): string {
    return this.#inboxPrefix;
  }

  /** Throws BusUnreachable until NATS has been reached once. */
  get clients(): Clients {
    if (!this.#clients) throw new BusUnreachable('the connection to NATS is down');
    return this.#clients;
  }

  /** Tries once, and throws BusUnreachable. */
  async open(): Promise<void> {
    const servers = serversOf(this.options.url);
    const timeout = this.timeoutMs;
    try {
      const options = connectionOptions(this.options, servers);
      this.#inboxPrefix = options.inboxPrefix ?? '';
      const connection = await connect(options);
      const manager = await connection.jetstreamManager({ checkAPI: false, timeout });
      this.#clients = { connection, manager, jetstream: connection.jetstream({ timeout }) };
    } catch (error) {
      const hosts = servers.map((server) => server.host).join(', ');
      const cause = messageOf(error).toLowerCase().replaceAll('_', ' ');
      throw new BusUnreachable(`cannot connect to NATS at ${hosts}: ${cause}`);
    }
    this.#become(undefined);
    void this.#trackStatus(this.#clients.connection);
  }

  /** Keeps the connection open, reopening it if the NATS client gives up. Closes it when the signal aborts. */
  async keepOpen(signal: AbortSignal): Promise<void> {
    await supervise({ signal, onFailure: (reason) => this.#become(reason) }, async () => {
      await this.open();
      const error = await Promise.race([this.clients.connection.closed(), untilAborted(signal)]);
      if (!signal.aborted) throw error ?? new Error('the connection was closed');
    });
    await this.close();
  }

  async close(): Promise<void> {
    const connection = this.#clients?.connection;
    // Acknowledgements that are still in the buffer would be lost.
    if (connection && !this.whyDown)
      await withTimeout(connection.flush(), this.timeoutMs, 'flushing').catch(() => undefined);
    await connection?.close();
  }

  async #trackStatus(connection: NatsConnection): Promise<void> {
    for await (const { type } of connection.status()) {
      if (type === Events.Disconnect) this.#become('the connection is down; reconnecting');
      else if (type === Events.Reconnect) this.#become(undefined);
    }
    if (this.#clients?.connection === connection) this.#become('the connection was closed');
  }

  #become(whyDown: string | undefined): void {
    this.whyDown = whyDown;
    for (const listener of this.listeners) listener();
  }
}
