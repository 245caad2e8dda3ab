// The bus's public surface, from which the JSON Schemas and the AsyncAPI document are generated.
import * as z from 'zod';
import { eventSchema, sidecarEventDataSchema } from './events.ts';
import { podSchema } from './objects.ts';
import { checkpointSchema, stateSchema, stateSchemaOf } from './state.ts';
import { replicaStatusSchema } from './status.ts';
import { eventSubject, rpcSubject, stateSubject, syncSubject } from './subjects.ts';

export interface Channel {
  /** The subject, with `{parameters}`. */
  address: string;
  description: string;
  message: z.ZodType;
  /** Makes `message` the reply to this request. */
  request?: z.ZodType;
}

/** Addresses come from the functions that make the real subjects, so the two cannot drift apart. */
function template(subject: string): string {
  return subject.replace(/[A-Z]+/g, (parameter) => `{${parameter.toLowerCase()}}`);
}

export function channels(): Record<string, Channel> {
  const named = { namespace: 'NAMESPACE', name: 'NAME' };
  return {
    state: {
      address: template(stateSubject('RESOURCE', named)),
      description: "One object's trimmed state, or its tombstone. The stream keeps the latest for each subject.",
      message: stateSchema,
    },
    'pod-state': {
      address: template(stateSubject('pods', named)),
      description: "A pod's state.",
      message: stateSchemaOf(podSchema),
    },
    checkpoint: {
      address: template(syncSubject('RESOURCE', 'NAMESPACE')),
      description: "A feed's checkpoint and heartbeat.",
      message: checkpointSchema,
    },
    event: {
      address: template(eventSubject('TOPIC', 'WHAT', named)),
      description: 'What a service did or noticed, as a CloudEvents 1.0 document.',
      message: eventSchema,
    },
    'sidecar-event': {
      address: template(eventSubject('sidecar', 'WHAT', named)),
      description: "A step in stopping one of a pod's sidecars.",
      message: eventSchema.extend({ data: eventSchema.shape.data.extend(sidecarEventDataSchema.shape) }),
    },
    status: {
      address: template(rpcSubject('SERVICE', 'status')),
      description: 'Every replica of the service answers, so collect replies for a moment.',
      request: z.looseObject({}),
      message: replicaStatusSchema,
    },
  };
}
