import { readFileSync } from 'node:fs';
import { connect, Server } from 'node:net';
import { join } from 'node:path';
import { withTimeout } from '@podtender/async';
import type { Processes } from '../processes.ts';

/** A script that listens inside the node's network and passes the socket to its parent process. */
const LISTENER = `const server = require('node:net').createServer();
server.listen(Number(process.argv[1]), '0.0.0.0', () => process.send('open', server, () => process.exit()));`;

/**
 * Makes a port on the host's loopback reachable inside the sandbox in `dir`: at NODE_ADDRESS, and on the first node's
 * loopback. A port from `freePort` is on the second node's loopback too. It lasts until the returned server is closed, or
 * this process ends.
 */
export async function reachHost(processes: Processes, dir: string, port: number): Promise<Server> {
  const pid = readFileSync(join(dir, 'data', 'node', 'pid'), 'utf8').trim();
  const command = ['nsenter', `--target=${pid}`, '--net', process.execPath, '-e', LISTENER, String(port)] as const;
  const listener = processes.start('listener', command, { ipc: true });
  const handedOver = new Promise<Server>((resolve) =>
    listener.child.once('message', (_, handle) => handle instanceof Server && resolve(handle)),
  );
  const server = await withTimeout(handedOver, 60_000, `opening port ${port} in the node (see ${listener.logFile})`);
  server.on('connection', (inside) => {
    const outside = connect({ port, host: '127.0.0.1', noDelay: true });
    const drop = (): void => void [inside, outside].forEach((socket) => socket.destroy());
    inside.setNoDelay().on('error', drop).pipe(outside).on('error', drop).pipe(inside);
  });
  return server.unref();
}
