import { untilAborted, Wake } from '@podtender/async';
import type { JetStreamClient, JetStreamManager, NatsConnection } from 'nats';
import { BusConnection, BusUnreachable, type BusOptions } from './connection.ts';
import { explained, hasCode } from './errors.ts';
import { tellingOnce, type BusObserver } from './observer.ts';

/** One service's or client's handle on a NATS connection, which may be shared. Errors go to its own observer. */
export class Bus {
  /** The connection need not be open yet. */
  constructor(
    private readonly shared: BusConnection,
    readonly observer: BusObserver,
  ) {
    if (shared.whyDown) observer.expect('NATS', shared.whyDown);
    shared.listeners.add(this.#report);
  }

  /** Opens a connection of its own. It tries once, and throws BusUnreachable. */
  static async connect(options: BusOptions, observer: BusObserver = tellingOnce(() => undefined)): Promise<Bus> {
    const connection = new BusConnection(options);
    await connection.open();
    return new Bus(connection, observer);
  }

  get connection(): NatsConnection {
    return this.shared.clients.connection;
  }

  get manager(): JetStreamManager {
    return this.shared.clients.manager;
  }

  get jetstream(): JetStreamClient {
    return this.shared.clients.jetstream;
  }

  get timeoutMs(): number {
    return this.shared.timeoutMs;
  }

  /** The subject prefix under which this connection's NATS user may subscribe. */
  get inboxPrefix(): string {
    return this.shared.inboxPrefix;
  }

  get connected(): boolean {
    return this.shared.whyDown === undefined;
  }

  get maxPayloadBytes(): number {
    return this.connection.info?.max_payload ?? 1_048_576;
  }

  /**
   * Makes a call, and returns undefined if it fails with one of these JetStream error codes. Rejects as soon as the
   * connection is down, because the NATS client would drop the request and wait for its timeout.
   */
  call<T>(request: () => Promise<T>): Promise<T>;
  call<T>(request: () => Promise<T>, ...codes: number[]): Promise<T | undefined>;
  call<T>(request: () => Promise<T>, ...codes: number[]): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new BusUnreachable('the connection to NATS is down'));
      if (!this.connected) return fail();
      this.shared.listeners.add(fail);
      void request()
        .then(resolve, (error: unknown) => (hasCode(error, ...codes) ? resolve(undefined) : reject(explained(error))))
        .finally(() => this.shared.listeners.delete(fail));
    });
  }

  /** Rejects if the signal aborts first. */
  async whenConnected(signal: AbortSignal): Promise<void> {
    const changed = new Wake();
    const listener = (): void => changed.call();
    this.shared.listeners.add(listener);
    while (!this.connected && !signal.aborted) await changed.wait(this.timeoutMs, signal);
    this.shared.listeners.delete(listener);
    signal.throwIfAborted();
  }

  /** Rejects when the connection drops, so that what depends on it starts afresh. Resolves when the signal aborts. */
  failOnDisconnect(signal: AbortSignal): Promise<void> {
    return this.call(() => untilAborted(signal));
  }

  /** Stops reporting connection changes to the observer. The connection stays open for its other users. */
  detach(): void {
    this.shared.listeners.delete(this.#report);
  }

  close(): Promise<void> {
    this.detach();
    return this.shared.close();
  }

  readonly #report = (): void => {
    const { whyDown } = this.shared;
    if (whyDown) this.observer.waiting('NATS', whyDown);
    else this.observer.settled('NATS');
  };
}
