import { sleep, Wake, type Readiness } from '@podtender/async';
import { DISK_DRIVER } from '@podtender/contracts';
import * as z from 'zod';
import { REGISTRATION } from './definitions.ts';
import { serveGrpc, type Handlers, type OnAnswer } from './grpc.ts';

const TOPIC = 'the kubelet';
const RETRY_MS = 5000;
const ANSWER_MS = 10_000;
const IDLE_MS = 3_600_000;
const statusSchema = z.object({ pluginRegistered: z.boolean(), error: z.string() });

/** The kubelet registers the plugin when it sees a new socket, and after its own restart. */
export class Registration {
  readonly #readiness: Readiness;
  readonly #handlers: Handlers;
  readonly #answered = new Wake();
  #refused = false;

  constructor(csiSocket: string, readiness: Readiness) {
    readiness.expect(TOPIC, 'it has not registered this plugin yet; if it never does, check --kubelet-dir');
    this.#readiness = readiness;
    this.#handlers = {
      GetInfo: () => ({ type: 'CSIPlugin', name: DISK_DRIVER, endpoint: csiSocket, supportedVersions: ['1.0.0'] }),
      NotifyRegistrationStatus: (request) => this.#hear(statusSchema.parse(request)),
    };
  }

  /** Makes the socket again after each refusal, since a kubelet may never try the same one again (kubernetes#133725). */
  async serve(socket: string, onAnswer: OnAnswer, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const server = await serveGrpc(socket, [[REGISTRATION, this.#handlers]], onAnswer);
      await this.#untilRefusalStands(signal);
      // Closing a socket removes its file, which is what deregisters the plugin.
      server.forceShutdown();
    }
  }

  #hear({ pluginRegistered, error }: z.infer<typeof statusSchema>): void {
    this.#refused = !pluginRegistered;
    if (pluginRegistered) this.#readiness.settled(TOPIC);
    else this.#readiness.waiting(TOPIC, `it refused this plugin: ${error}`);
    this.#answered.call();
  }

  async #untilRefusalStands(signal: AbortSignal): Promise<void> {
    do {
      // Also recreate the socket if the kubelet, after a refusal, does not answer on the new one.
      await this.#answered.wait(this.#refused ? ANSWER_MS : IDLE_MS, signal);
      if (this.#refused) await sleep(RETRY_MS, signal);
    } while (!this.#refused && !signal.aborted);
  }
}
