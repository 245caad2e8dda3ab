import type { Socket } from 'node:net';
import type { ConnectionOptions, NatsConnection } from 'nats';
import { NatsConnectionImpl, setTransportFactory } from 'nats/lib/src/nats-base-client.js';
import { nodeResolveHost, NodeTransport } from 'nats/lib/src/node_transport.js';

/**
 * The NATS client's transport leaves the socket open when a dial times out (`nats` 2.29 and `@nats-io` 3.4). When a
 * paused server resumes, that socket and its replacement both feed the same parser. This transport closes it.
 */
class ClosingTransport extends NodeTransport {
  #abandoned = false;
  #dialled: Socket | undefined;

  override async dial(address: { hostname: string; port: number }): Promise<Socket> {
    this.#dialled = await super.dial(address);
    if (!this.#abandoned) return this.#dialled;
    this.#dialled.destroy();
    throw new Error('the connection attempt was aborted');
  }

  override close(error?: Error): Promise<void> {
    this.#abandoned = true;
    if (!this.connected) this.#dialled?.destroy();
    return super.close(error);
  }

  /** Batches the publishes of one event-loop turn into one system call. The base class writes each separately. */
  override send(frame: Uint8Array): void {
    const { socket } = this;
    if (this.connected && socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    super.send(frame);
  }

  /** Closes at once. The base class waits for pending writes, and so hangs if the server has stopped reading. */
  override disconnect(): void {
    if (!this.done) this.socket.destroy();
  }
}

export function connect(options: ConnectionOptions): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new ClosingTransport(), dnsResolveFn: nodeResolveHost });
  return NatsConnectionImpl.connect(options);
}
