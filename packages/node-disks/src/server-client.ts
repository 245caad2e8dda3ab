import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { messageOf } from '@podtender/async';
import type { OwnStatus } from '@podtender/contracts';
import { CONTROL_CALLS, refusalSchema, type Attached, type AttachRequest, type VolumeStatus } from './control.ts';
import { Refusal } from './refusal.ts';
import { nobodyListens } from './sockets.ts';

/** The server gives up on its own steps well before this. */
const STEP_TIMEOUT_MS = 600_000;
const QUESTION_TIMEOUT_MS = 20_000;

/** No disk-server is listening on the socket. I/O to the node's disks waits until one starts. */
export class ServerAbsent extends Refusal {
  constructor() {
    super('UNAVAILABLE', 'no disk-server is running on this node; see the pods of its DaemonSet');
  }
}

/** This node's disk-server. Every method throws Refusal. */
export class DiskServer {
  /** The server's own status from the last `list`. Undefined if that call failed. */
  lastStatus: OwnStatus | undefined;

  constructor(private readonly socketPath: string) {}

  async attach(body: AttachRequest): Promise<Attached> {
    return CONTROL_CALLS.attach.reply.parse(await this.#call('attach', body, STEP_TIMEOUT_MS));
  }

  async formatted(uri: string): Promise<void> {
    await this.#call('formatted', { uri }, STEP_TIMEOUT_MS);
  }

  async authorize(uri: string, sasToken: string): Promise<void> {
    await this.#call('authorize', { uri, sasToken }, QUESTION_TIMEOUT_MS);
  }

  /** Makes the blob and its device at least this large. */
  async grow(uri: string, sizeBytes: number): Promise<VolumeStatus> {
    return CONTROL_CALLS.grow.reply.parse(await this.#call('grow', { uri, sizeBytes }, STEP_TIMEOUT_MS));
  }

  async detach(uri: string): Promise<void> {
    await this.#call('detach', { uri }, STEP_TIMEOUT_MS);
  }

  async list(): Promise<VolumeStatus[]> {
    try {
      const { volumes, server } = CONTROL_CALLS.list.reply.parse(await this.#call('list', {}, QUESTION_TIMEOUT_MS));
      this.lastStatus = server;
      return volumes;
    } catch (error) {
      this.lastStatus = undefined;
      throw error;
    }
  }

  /** Undefined when the disk is not attached. */
  async statusOf(uri: string): Promise<VolumeStatus | undefined> {
    return (await this.list()).find((each) => each.uri === uri);
  }

  #call(name: keyof typeof CONTROL_CALLS, body: object, timeoutMs: number): Promise<unknown> {
    const options = { socketPath: this.socketPath, method: 'POST', path: `/v1/${name}`, agent: false };
    return new Promise((resolve, reject) => {
      const lost = (error: unknown): void => {
        const silent = new Refusal('UNAVAILABLE', `this node's disk-server does not answer: ${messageOf(error)}`);
        reject(nobodyListens(error) ? new ServerAbsent() : silent);
      };
      const call = request({ ...options, signal: AbortSignal.timeout(timeoutMs) }, (response) => {
        json(response)
          .then((reply) => {
            if (response.statusCode === 200) return resolve(reply);
            const { code, message } = refusalSchema.parse(reply);
            reject(new Refusal(code, message));
          })
          .catch(lost);
      });
      call.on('error', lost).end(JSON.stringify(body));
    });
  }
}
