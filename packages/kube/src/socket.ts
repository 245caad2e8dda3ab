import type { IncomingMessage } from 'node:http';
import type { WebSocket } from 'ws';
import { readBody, type Kube } from './client.ts';
import { ApiError, parseStatus } from './errors.ts';

export interface ChannelListener {
  onOpen?(): void;
  /** Each frame starts with the number of its channel. */
  onFrame(channel: number, data: Buffer): void;
  /** Called at least once, with an ApiError when the server refused the upgrade. */
  onEnd(error?: Error): void;
}

/** Opens one of the API server's streaming endpoints, such as `exec`. */
export async function openChannels(kube: Kube, target: string, listener: ChannelListener): Promise<WebSocket> {
  // Imported lazily: most commands open no WebSocket, and start faster without the library.
  const { WebSocket } = await import('ws');
  const { auth, headers, ...rest } = await kube.credentials.requestOptions();
  // ws passes these on to Node.js, though its types name only some.
  const tls: object = rest;
  const socket = new WebSocket(kube.credentials.server + target, 'v4.channel.k8s.io', {
    ...tls,
    ...(auth && { auth }),
    headers: Object.assign({ 'User-Agent': kube.userAgent }, headers),
    perMessageDeflate: false,
    handshakeTimeout: kube.timeoutMs,
  });
  const refused = async (response: IncomingMessage): Promise<void> => {
    const text = await readBody(response).catch(() => '');
    listener.onEnd(new ApiError(response.statusCode ?? 0, parseStatus(text)));
    socket.terminate();
  };
  return socket
    .on('unexpected-response', (_, response) => void refused(response))
    .on('open', () => listener.onOpen?.())
    .on('message', (frame: Buffer) => listener.onFrame(frame[0] ?? -1, frame.subarray(1)))
    .on('error', (error) => listener.onEnd(error))
    .on('close', () => listener.onEnd());
}
