import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { json } from 'node:stream/consumers';
import { messageOf } from '@podtender/async';
import type { OwnStatus } from '@podtender/contracts';
import { CONTROL_CALLS, Refusal } from '@podtender/node-disks';
import type { Volumes } from './volumes.ts';

async function answer(volumes: Volumes, ownStatus: () => OwnStatus, request: IncomingMessage): Promise<object | void> {
  const body = await json(request);
  const { attach, formatted, authorize, grow, detach } = CONTROL_CALLS;
  switch (request.url ?? '') {
    case '/v1/attach':
      return volumes.attach(attach.request.parse(body));
    case '/v1/formatted':
      return volumes.formatted(formatted.request.parse(body).uri);
    case '/v1/authorize': {
      const { uri, sasToken } = authorize.request.parse(body);
      return volumes.authorize(uri, sasToken);
    }
    case '/v1/grow': {
      const { uri, sizeBytes } = grow.request.parse(body);
      return volumes.grow(uri, sizeBytes);
    }
    case '/v1/detach':
      return volumes.detach(detach.request.parse(body).uri);
    case '/v1/list':
      // In a rollback, the server of 0.1.0 does not take over mounted disks unless it is told `resumable`.
      return { volumes: volumes.all.map(({ status }) => status), server: ownStatus(), resumable: true };
    default:
      throw new Refusal('FAILED_PRECONDITION', "this node's disk-server is older than its attacher; upgrade it");
  }
}

export async function serveControl(volumes: Volumes, ownStatus: () => OwnStatus, socket: string): Promise<Server> {
  const server = createServer((request, response) => {
    answer(volumes, ownStatus, request).then(
      (reply) => response.end(JSON.stringify(reply ?? {})),
      (error: unknown) => {
        const code = error instanceof Refusal ? error.code : 'INTERNAL';
        response.writeHead(500).end(JSON.stringify({ code, message: messageOf(error) }));
      },
    );
  });
  await once(server.listen(socket), 'listening');
  chmodSync(socket, 0o600);
  return server;
}
