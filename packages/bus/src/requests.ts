import { replicaStatusSchema, rpcSubject, VERSION, type ReplicaStatus } from '@podtender/contracts';
import { ErrorCode, NatsError, RequestStrategy } from 'nats';
import type { Bus } from './bus.ts';
import { decode } from './decode.ts';

/** Registers a replica with the NATS services API, and answers `status`. */
export async function serve(bus: Bus, status: () => ReplicaStatus): Promise<void> {
  const { service, replica } = status();
  const registered = await bus.connection.services.add({ name: `podtender-${service}`, version: VERSION });
  registered.addEndpoint('status', {
    subject: rpcSubject(service, 'status'),
    // A queue group of its own, so that every replica answers.
    queue: replica,
    handler: (error, message) => {
      if (!error) message.respond(JSON.stringify(status()));
    },
  });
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
    if (!(error instanceof NatsError && error.code === String(ErrorCode.NoResponders))) throw error;
  }
  return replicas;
}
