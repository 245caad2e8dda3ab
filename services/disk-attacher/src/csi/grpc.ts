import { chmodSync } from 'node:fs';
import { Server, ServerCredentials, status, type handleUnaryCall, type ServiceDefinition } from '@grpc/grpc-js';
import { messageOf } from '@podtender/async';
import { Refusal, type RefusalCode } from '@podtender/node-disks';

export type Handlers = Record<string, (request: unknown) => Promise<object | void> | object | void>;

/** Called after every call. */
export type OnAnswer = (method: string, code: RefusalCode | 'OK', message?: string) => void;

export async function serveGrpc(
  socket: string,
  services: [ServiceDefinition, Handlers][],
  onAnswer: OnAnswer,
): Promise<Server> {
  const server = new Server({ 'grpc.enable_channelz': 0 });
  const unary =
    (method: string, handle: Handlers[string]): handleUnaryCall<unknown, object> =>
    ({ request }, respond) => {
      void new Promise<object | void>((resolve) => resolve(handle(request))).then(
        (reply) => {
          onAnswer(method, 'OK');
          respond(null, reply ?? {});
        },
        (error: unknown) => {
          const code = error instanceof Refusal ? error.code : 'INTERNAL';
          onAnswer(method, code, messageOf(error));
          respond({ code: status[code], details: messageOf(error) });
        },
      );
    };
  for (const [definition, handlers] of services) {
    const methods = Object.entries(handlers).map(([method, handle]) => [method, unary(method, handle)] as const);
    server.addService(definition, Object.fromEntries(methods));
  }
  await new Promise<void>((resolve, reject) =>
    server.bindAsync(`unix:${socket}`, ServerCredentials.createInsecure(), (error) =>
      error ? reject(error) : resolve(),
    ),
  );
  chmodSync(socket, 0o600);
  return server;
}
