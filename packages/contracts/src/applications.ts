import * as z from 'zod';
import { pageOf, pagingShape, type LookUp } from './look-up.ts';
import { kubeObjectSchema } from './objects.ts';

export const APPLICATIONS = 'applications.podtender.io';
/** The recovery service's own record of each application's pods, in pages. Others use the look-up. */
export const APPLICATION_PODS = 'application-pods.podtender.io';
export const RECOVERY_REPORTS = 'recovery-reports.podtender.io';

export const APPLICATION_STATES = ['Pending', 'Running', 'Succeeded', 'Failed', 'Gone'] as const;
export type ApplicationState = (typeof APPLICATION_STATES)[number];

const count = z.number();

const applicationShape = {
  namespace: z.string(),
  id: z.string(),
  queue: z.string().describe('Empty when no pod names one.'),
  createdAt: z.iso.datetime(),
  originator: z.string().describe('The name of the oldest pod that is not a placeholder.'),
  state: z.string().describe(APPLICATION_STATES.join(', ')),
  pods: z.looseObject({ pending: count, running: count, succeeded: count, failed: count, lost: count }),
  requests: z.record(z.string(), z.string()).describe('Summed over the pending and running pods.'),
};

const applicationSchema = z.looseObject(applicationShape);
export type Application = z.infer<typeof applicationSchema>;

/** An application as state on the bus. `metadata.name` is its id. */
export const applicationObjectSchema = kubeObjectSchema.extend(applicationShape);
export type ApplicationObject = z.infer<typeof applicationObjectSchema>;

const applicationPodSchema = z.looseObject({
  name: z.string(),
  uid: z.string(),
  createdAt: z.iso.datetime(),
  state: z.string().describe('Pending, Running, Succeeded, Failed, Lost or Deleted.'),
  exists: z.boolean().describe('Whether the cluster still has it.'),
});
export type ApplicationPod = z.infer<typeof applicationPodSchema>;

const podNames = z.array(z.string());

export const recoveryReportSchema = z.looseObject({
  id: z.string(),
  from: z.iso.datetime().describe('When the state was last known to be current.'),
  to: z.iso.datetime(),
  gapSeconds: z.number(),
  compared: z.boolean().describe('False when there was no earlier state: a first start, or a wiped bus.'),
  totals: z.looseObject({ applications: count, lost: count, found: count, finished: count }),
  part: z.number().describe('A long report comes in parts, counted from 1, that differ only in `applications`.'),
  parts: z.number(),
  applications: z.array(
    z.looseObject({ namespace: z.string(), id: z.string(), lost: podNames, found: podNames, finished: podNames }),
  ),
});
export type RecoveryReport = z.infer<typeof recoveryReportSchema>;

export const recoveryReportObjectSchema = kubeObjectSchema.extend(recoveryReportSchema.shape);

/** What events of the topic `application` add to `data`. */
export const applicationEventDataSchema = z.looseObject({
  application: applicationSchema,
  previousState: z.string().optional(),
});

const named = { namespace: z.string().min(1).max(63), id: z.string().min(1) };
export const MAX_WAIT_MS = 3_600_000;

export const RECOVERY_LOOK_UPS = {
  applications: {
    service: 'recovery',
    method: 'applications',
    description: 'Applications, oldest first.',
    request: z.looseObject({
      namespace: z.string().optional(),
      queue: z.string().optional(),
      state: z.enum(APPLICATION_STATES).optional(),
      ...pagingShape,
    }),
    reply: pageOf(applicationSchema),
  },
  application: {
    service: 'recovery',
    method: 'application',
    description: 'One application. `train` finds `jobset:train` when nothing else has that name.',
    request: z.looseObject(named),
    reply: applicationSchema,
  },
  pods: {
    service: 'recovery',
    method: 'pods',
    description: "An application's pods, oldest first.",
    request: z.looseObject({ ...named, ...pagingShape }),
    reply: pageOf(applicationPodSchema),
  },
  reports: {
    service: 'recovery',
    method: 'reports',
    description: 'The parts of the last recovery reports, oldest first.',
    request: z.looseObject({ last: z.number().int().min(1).default(1), ...pagingShape }),
    reply: pageOf(recoveryReportSchema),
  },
  wait: {
    service: 'recovery',
    method: 'wait',
    description:
      'Answers once every application is published. At its timeout it refuses, and names what is outstanding.',
    request: z.looseObject({ timeoutMs: z.number().min(0).max(MAX_WAIT_MS).default(30_000) }),
    reply: z.looseObject({ applications: count }),
  },
} satisfies Record<string, LookUp>;
