import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

export const FREE_PORTS = { from: 12_000, to: 29_999 };

const handedOut = new Set<number>();
const MAX_TRIES = 100;

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

/**
 * The first of `count` consecutive free ports. They are below the ephemeral range, so that no outgoing connection takes
 * one while its server starts or restarts.
 */
export async function freePort(count = 1): Promise<number> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const first = randomInt(FREE_PORTS.from, FREE_PORTS.to + 2 - count);
    const ports = Array.from({ length: count }, (_, index) => first + index);
    if (ports.some((port) => handedOut.has(port))) continue;
    for (const port of ports) handedOut.add(port);
    if ((await Promise.all(ports.map(canListen))).every(Boolean)) return first;
  }
  throw new Error('found no free port on 127.0.0.1');
}
