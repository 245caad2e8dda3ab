import { messageOf, supervise, untilAborted } from '@podtender/async';
import {
  BadRequest,
  firstIssue,
  NotSynced,
  Refusal,
  refusalOf,
  replicaStatusSchema,
  rpcSubject,
  VERSION,
  type LookUp,
  type ReplicaStatus,
} from '@podtender/contracts';
import { ErrorCode, NatsError, RequestStrategy, ServiceError, type Service, type ServiceMsg } from 'nats';
import type * as z from 'zod';
import type { Bus } from './bus.ts';
import { decode } from './decode.ts';

export type Answer<Request extends z.ZodType, Reply extends z.ZodType> = (
  request: z.output<Request>,
) => z.output<Reply> | Promise<z.output<Reply>>;

const MAX_IN_FLIGHT = 1000;
const MAX_HEADER_LENGTH = 2000;

function readRequest<Request extends z.ZodType>(schema: Request, text: string): z.output<Request> {
  let json: unknown;
  try {
    json = JSON.parse(text || '{}');
  } catch {
    throw new BadRequest('the request is not JSON');
  }
  const parsed = schema.safeParse(json);
  if (!parsed.success) throw new BadRequest(firstIssue(parsed.error));
  return parsed.data;
}

/** Answers a replica's `status` and its look-ups, through the NATS services API. */
export class Responder {
  readonly #endpoints: ((service: Service) => void)[] = [];
  #registered: Service | undefined;
  #inFlight = 0;

  constructor(
    private readonly bus: Bus,
    private readonly status: () => ReplicaStatus,
    private readonly onAnswered: (method: string, code: number) => void,
  ) {}

  /** Serves a look-up, sharing its requests with the other replicas. `answer` throws a Refusal to reply with an error. */
  answer<Request extends z.ZodType, Reply extends z.ZodType>(
    { service, method, request }: LookUp<Request, Reply>,
    answer: Answer<Request, Reply>,
  ): void {
    const add = (registered: Service): void =>
      void registered.addEndpoint(method, {
        subject: rpcSubject(service, method),
        handler: (error, message) =>
          void (error ?? this.#reply(method, message, () => answer(readRequest(request, message.string())))),
      });
    this.#endpoints.push(add);
    if (this.#registered) add(this.#registered);
  }

  /** Answers until the signal aborts. Requests then go to the other replicas. */
  run(signal: AbortSignal): Promise<void> {
    const { bus } = this;
    const { service, replica } = this.status();
    const topic = 'its requests';
    return supervise({ signal, onFailure: (reason) => bus.observer.waiting(topic, reason) }, async () => {
      await bus.whenConnected(signal);
      const registered = await bus.connection.services.add({ name: `podtender-${service}`, version: VERSION });
      registered.addEndpoint('status', {
        subject: rpcSubject(service, 'status'),
        // A queue group of its own, so that every replica answers.
        queue: replica,
        handler: (error, message) => void (error ?? message.respond(JSON.stringify(this.status()))),
      });
      for (const add of this.#endpoints) add(registered);
      this.#registered = registered;
      bus.observer.settled(topic);
      const error = await Promise.race([registered.stopped, untilAborted(signal)]);
      this.#registered = undefined;
      if (!signal.aborted) throw error ?? new Error('the connection was closed');
      await bus.call(() => registered.stop());
    });
  }

  async #reply(method: string, message: ServiceMsg, answer: () => unknown): Promise<void> {
    try {
      if (++this.#inFlight > MAX_IN_FLIGHT)
        throw new NotSynced(`this replica has ${MAX_IN_FLIGHT} requests in flight; try again later`);
      message.respond(Buffer.from(JSON.stringify(await answer())));
      this.onAnswered(method, 200);
    } catch (error) {
      const refusal = {
        code: error instanceof Refusal ? error.code : 500,
        message: messageOf(error).slice(0, MAX_HEADER_LENGTH),
      };
      const header = refusal.message.replace(/[^ -~]/g, '?');
      if (this.bus.connected)
        message.respondError(refusal.code, header, Buffer.from(JSON.stringify({ error: refusal })));
      this.onAnswered(method, refusal.code);
    } finally {
      this.#inFlight--;
    }
  }
}

function hasNoResponders(error: unknown): boolean {
  return error instanceof NatsError && error.code === String(ErrorCode.NoResponders);
}

/** Asks one replica, and throws its Refusal. A service that is not running counts as not synced. */
export async function ask<Request extends z.ZodType, Reply extends z.ZodType>(
  bus: Bus,
  { service, method, reply }: LookUp<Request, Reply>,
  request: z.input<Request>,
  timeout = bus.timeoutMs,
): Promise<z.output<Reply>> {
  const answer = await bus.call(() =>
    bus.connection
      .request(rpcSubject(service, method), Buffer.from(JSON.stringify(request)), { timeout })
      .catch((error: unknown) => {
        throw hasNoResponders(error) ? new NotSynced(`the service ${service} is not running`) : error;
      }),
  );
  const refused = ServiceError.toServiceError(answer);
  if (refused) throw refusalOf(refused.code, refused.message);
  const parsed = reply.safeParse(answer.json());
  if (!parsed.success) throw new Error(`the answer of ${service} is not as expected: ${firstIssue(parsed.error)}`);
  return parsed.data;
}

/** The status of each replica that answers within `windowMs`. */
export async function askEveryReplica(bus: Bus, service: string, windowMs: number): Promise<ReplicaStatus[]> {
  const subject = rpcSubject(service, 'status');
  const replies = await bus.connection.requestMany(subject, '', { strategy: RequestStrategy.Timer, maxWait: windowMs });
  const replicas: ReplicaStatus[] = [];
  try {
    for await (const reply of replies) {
      const status = decode(bus, { subject, text: reply.string() }, replicaStatusSchema);
      if (status) replicas.push(status);
    }
  } catch (error) {
    if (!hasNoResponders(error)) throw error;
  }
  return replicas;
}
