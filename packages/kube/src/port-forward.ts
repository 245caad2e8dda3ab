import { request } from 'node:http';
import { duplexPair, type Duplex } from 'node:stream';
import { messageOf } from '@podtender/async';
import type { Kube } from './client.ts';
import { ApiError } from './errors.ts';
import { pathOf, PODS } from './paths.ts';
import { openChannels } from './socket.ts';

export interface PodPort {
  namespace: string;
  pod: string;
  port: number;
}

const DATA = 0;
/** Each channel's first frame only names the port. */
const PORT_BYTES = 2;

/** Joins a stream to a port on a pod's loopback. Resolves when either side has closed, and rejects if it is refused. */
export async function forwardToPod(kube: Kube, { namespace, pod, port }: PodPort, local: Duplex): Promise<void> {
  const greeted = new Set<number>();
  let settle: (error?: Error) => void = () => undefined;
  const ended = new Promise<Error | undefined>((resolve) => (settle = resolve));
  const socket = await openChannels(kube, `${pathOf(PODS, namespace, pod)}/portforward?ports=${port}`, {
    onOpen: () => local.on('data', (chunk: Buffer) => socket.send(Buffer.concat([Buffer.of(DATA), chunk]))),
    onFrame(channel, frame) {
      const data = greeted.has(channel) ? frame : frame.subarray(PORT_BYTES);
      greeted.add(channel);
      if (data.length === 0) return;
      if (channel !== DATA) settle(new Error(data.toString()));
      else if (!local.write(data)) socket.pause();
    },
    onEnd: settle,
  });
  local
    .on('drain', () => socket.resume())
    .on('close', () => settle())
    .on('error', () => settle());
  if (local.destroyed) settle();
  const error = await ended;
  socket.terminate();
  if (error) throw error;
}

export interface PodRequest extends PodPort {
  method: string;
  path: string;
  headers?: Record<string, string> | undefined;
  timeoutMs: number;
}

export type CallResult =
  | { kind: 'answered'; status: number }
  /** The connection was made, and closed with no answer. */
  | { kind: 'hung-up' }
  /** The API server or the kubelet would not forward the port. */
  | { kind: 'refused'; code: number; message: string }
  | { kind: 'timed-out' }
  /** Nothing listens on the port, or the connection to the pod broke. */
  | { kind: 'cut-off'; message: string };

function notAnswered(error: unknown): CallResult {
  if (error instanceof ApiError) return { kind: 'refused', code: error.code, message: error.status.message ?? '' };
  return { kind: 'cut-off', message: messageOf(error) };
}

/** Makes one HTTP request, with no body, to a pod's loopback. It follows no redirect, and never rejects. */
export function callPod(kube: Kube, call: PodRequest): Promise<CallResult> {
  const { port, method, path, headers } = call;
  const [near, far] = duplexPair();
  return new Promise((resolve) => {
    const finish = (result: CallResult): void => {
      clearTimeout(timer);
      resolve(result);
      near.destroy();
      far.destroy();
    };
    const timer = setTimeout(() => finish({ kind: 'timed-out' }), call.timeoutMs);
    request({ host: 'localhost', port, method, path, headers, createConnection: () => near })
      .on('response', (response) => finish({ kind: 'answered', status: response.statusCode ?? 0 }))
      .on('error', (error) =>
        finish(far.writableEnded ? { kind: 'hung-up' } : { kind: 'cut-off', message: messageOf(error) }),
      )
      .end();
    forwardToPod(kube, call, far).then(
      () => far.end(),
      // Deferred, so that a response that arrived just before the error is read first.
      (error: unknown) => setImmediate(() => finish(notAnswered(error))),
    );
  });
}
