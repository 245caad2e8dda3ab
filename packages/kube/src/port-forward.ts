import type { Duplex } from 'node:stream';
import type { Kube } from './client.ts';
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
  const error = await ended;
  socket.terminate();
  if (error) throw error;
}
