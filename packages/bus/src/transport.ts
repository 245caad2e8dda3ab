import type { Socket } from 'node:net';
import type { ConnectionOptions, NatsConnection } from 'nats';
import { NatsConnectionImpl, setTransportFactory } from 'nats/lib/src/nats-base-client.js';
import { nodeResolveHost, NodeTransport } from 'nats/lib/src/node_transport.js';

/**
 * The client's own transport leaves the socket of a dial that timed out open, in `nats` 2.29 and `@nats-io` 3.4 alike.
 * When a paused server resumes, that socket comes to life beside the next one, and the two feed one parser.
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

  /** The client writes each publish by itself. Those of one turn of the event loop go out in one system call. */
  override send(frame: Uint8Array): void {
    const { socket } = this;
    if (this.connected && socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    super.send(frame);
  }

  /** The original waits for pending writes first, and so hangs if the server has stopped reading. */
  override disconnect(): void {
    if (!this.done) this.socket.destroy();
  }
}

export function connect(options: ConnectionOptions): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new ClosingTransport(), dnsResolveFn: nodeResolveHost });
  return NatsConnectionImpl.connect(options);
}
