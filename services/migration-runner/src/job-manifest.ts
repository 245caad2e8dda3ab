import type { Pod } from '@podtender/contracts';
import { keyMatcher } from '@podtender/kube';
import {
  applicationOf,
  JOB_ALIAS,
  JOB_HASH,
  JOB_LEFT_OUT,
  JOB_MODEL,
  JOB_RELEASE,
  JOB_RERUN,
  JOB_SPEC_HASH,
  JOB_UNSTARTED,
  jobHashOf,
  jobName,
  labelValue,
  MIGRATION_POD,
  MIGRATOR_TYPE,
  NO_WAIT,
  optionsOf,
  postJobName,
  releaseOf,
  specHashOf,
  workloadOf,
  type Migrator,
  type Order,
} from '@podtender/migrations';
import { asSubmitted, podSpecOf } from './job-pod.ts';
import { templateSchema, type Template } from './template.ts';

export interface JobSource extends Omit<Order, 'template'> {
  migrator: Migrator;
  /** Whether it is the step after the rollout. */
  post: boolean;
  pod: Pod;
  /** What the pod was made from, if that is known. */
  template: Template | undefined;
  /** What every Job inherits, besides what its Migrator names. */
  inherit: { inheritLabels: string[]; inheritAnnotations: string[] };
}

/** What controllers and injectors write on a pod. On the Job's it would claim the pod, or stop its injection. */
const NEVER_INHERITED =
  /^(pod-template-hash|controller-revision-hash|controller-uid|job-name|batch\.kubernetes\.io\/.*|podtender\.io\/releases|migrations\.coderanger\.net\/.*|sidecar\.istio\.io\/status|vault\.hashicorp\.com\/agent-inject-status|done\..*\/inject|container\.apparmor\.security\.beta\.kubernetes\.io\/.*)$/;

function inherited(from: Record<string, string> = {}, patterns: string[]): Record<string, string> {
  const allowed = keyMatcher(patterns);
  return Object.fromEntries(Object.entries(from).filter(([key]) => allowed(key) && !NEVER_INHERITED.test(key)));
}

/** The Job of one release. It is made suspended, and started only once the Migrator has been read again. */
export function jobManifest({ migrator, release, work, rerun, post, pod, template, inherit }: JobSource): object {
  const { name, namespace, uid, labels } = migrator.metadata;
  const options = optionsOf(migrator);
  const live = templateSchema.parse(pod);
  const application = applicationOf(live, migrator.spec?.container);
  if (!application) throw new Error(`the pod ${pod.metadata.name} has no container`);
  const usable = template?.spec.containers.some((container) => container.name === application.name);
  const job = migrator.spec?.job ?? {};
  const kept = [application.name, ...(job.sidecars ?? [])];
  const model = template && usable ? template : asSubmitted(live, kept);
  const leftOut = model.spec.containers.flatMap((container) => (kept.includes(container.name) ? [] : container.name));
  const alias = releaseOf(pod, migrator.spec);
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      name: post ? postJobName(name) : jobName(name),
      namespace,
      labels,
      annotations: {
        [JOB_RELEASE]: release,
        [JOB_UNSTARTED]: 'true',
        [JOB_SPEC_HASH]: specHashOf(work),
        [JOB_HASH]: jobHashOf(migrator, work),
        [JOB_MODEL]: workloadOf(pod),
        [JOB_RERUN]: rerun,
        [JOB_LEFT_OUT]: leftOut.join(', ') || undefined,
        [JOB_ALIAS]: alias === release ? undefined : alias,
      },
      ownerReferences: [{ apiVersion: MIGRATOR_TYPE.apiVersion, kind: 'Migrator', name, uid, controller: true }],
    },
    spec: {
      suspend: true,
      // By default a pod is replaced as soon as it is told to stop, and the two would overlap.
      podReplacementPolicy: 'Failed',
      backoffLimit: options.backoffLimit,
      activeDeadlineSeconds: options.deadlineMs && Math.ceil(options.deadlineMs / 1000),
      template: {
        metadata: {
          labels: {
            ...inherited(model.metadata.labels, [...inherit.inheritLabels, ...options.inheritLabels]),
            migrations: labelValue(name),
            ...migrator.spec?.labels,
            [MIGRATION_POD]: labelValue(name),
          },
          annotations: {
            ...inherited(model.metadata.annotations, [...inherit.inheritAnnotations, ...options.inheritAnnotations]),
            [NO_WAIT]: 'true',
            ...migrator.spec?.annotations,
          },
        },
        spec: podSpecOf({ model, live, application, work, job }),
      },
    },
  };
}
