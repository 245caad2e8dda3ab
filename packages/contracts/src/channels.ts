// The bus's public surface, from which the JSON Schemas and the AsyncAPI document are generated.
import * as z from 'zod';
import {
  applicationEventDataSchema,
  applicationObjectSchema,
  APPLICATIONS,
  RECOVERY_LOOK_UPS,
  RECOVERY_REPORTS,
  recoveryReportObjectSchema,
  recoveryReportSchema,
} from './applications.ts';
import { attachmentEventDataSchema } from './attachments.ts';
import { DISK_LOOK_UPS, diskEventDataSchema } from './disks.ts';
import { eventSchema } from './events.ts';
import { incidentEventDataSchema } from './incidents.ts';
import type { LookUp } from './look-up.ts';
import { migrationEventDataSchema } from './migrations.ts';
import { podSchema } from './objects.ts';
import { RUNTIME_CLASS_LOOK_UPS, runtimeClassEventDataSchema } from './runtime-classes.ts';
import { sidecarEventDataSchema } from './sidecars.ts';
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

const named = { namespace: 'NAMESPACE', name: 'NAME' };

function eventChannel(topic: string, description: string, data: z.ZodObject): Channel {
  const message = eventSchema.extend({ data: eventSchema.shape.data.extend(data.shape) });
  return { address: template(eventSubject(topic, 'WHAT', named)), description, message };
}

function lookUpChannel({ service, method, description, request, reply }: LookUp): [string, Channel] {
  return [`${service}-${method}`, { address: rpcSubject(service, method), description, request, message: reply }];
}

export function channels(): Record<string, Channel> {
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
    'application-state': {
      address: template(stateSubject(APPLICATIONS, named)),
      description: "An application's state. The name is its id.",
      message: stateSchemaOf(applicationObjectSchema),
    },
    'recovery-report-state': {
      address: template(stateSubject(RECOVERY_REPORTS, { name: 'NAME' })),
      description: 'One part of a recovery report.',
      message: stateSchemaOf(recoveryReportObjectSchema),
    },
    'sidecar-event': eventChannel('sidecar', "A step in stopping one of a pod's sidecars.", sidecarEventDataSchema),
    'application-event': eventChannel('application', 'A change to an application.', applicationEventDataSchema),
    'recovery-event': eventChannel(
      'recovery',
      'A report has been published.',
      recoveryReportSchema.pick({ gapSeconds: true, compared: true, totals: true }),
    ),
    'runtime-class-event': eventChannel(
      'runtime-class',
      "A warning about a pod's RuntimeClass, or its end.",
      runtimeClassEventDataSchema,
    ),
    'migration-event': eventChannel('migration', "A step in a Migrator's migration.", migrationEventDataSchema),
    'disk-event': eventChannel('disk', "A step in the life of a claim's disk.", diskEventDataSchema),
    'attachment-event': eventChannel(
      'attachment',
      "A change to a volume's state on a node.",
      attachmentEventDataSchema,
    ),
    'incident-event': eventChannel(
      'incident',
      'A workload has become stuck for one cause, or is free of it.',
      incidentEventDataSchema,
    ),
    ...Object.fromEntries(
      [RECOVERY_LOOK_UPS, RUNTIME_CLASS_LOOK_UPS, DISK_LOOK_UPS].flatMap((lookUps) =>
        Object.values<LookUp>(lookUps).map(lookUpChannel),
      ),
    ),
    status: {
      address: template(rpcSubject('SERVICE', 'status')),
      description: 'Every replica of the service answers, so collect replies for a moment.',
      request: z.looseObject({}),
      message: replicaStatusSchema,
    },
  };
}
