import { keyMatcher } from '@podtender/kube';
import { MIGRATOR_TYPE, type Migrator } from '../api/migrator.ts';
import { jobName, labelValue, MIGRATION_POD, NO_WAIT, postJobName } from '../api/names.ts';
import { optionsOf } from '../api/options.ts';
import { jobHashOf, specHashOf } from '../api/spec.ts';
import { applicationOf, releaseOf } from '../releases/release.ts';
import { placementOf } from './placement.ts';
import { asSubmitted, podSpecOf } from './pod.ts';
import type { JobRequest } from './request.ts';
import {
  JOB_ALIAS,
  JOB_ATTEMPT,
  JOB_HASH,
  JOB_LEFT_OUT,
  JOB_MODEL,
  JOB_PLACEMENT,
  JOB_RELEASE,
  JOB_RERUN,
  JOB_REVISIONS,
  JOB_SPEC_HASH,
  JOB_UNSTARTED,
} from './run.ts';
import type { Template } from './template.ts';

export interface JobSource extends JobRequest {
  migrator: Migrator;
  /** Whether it is the step after the rollout. */
  post: boolean;
  accessModes: Record<string, string[]>;
  /** The labels and annotations that every Job inherits, besides those that its Migrator names. */
  inherit: { inheritLabels: string[]; inheritAnnotations: string[] };
}

/** Karpenter and the cluster autoscaler leave a node alone while it has such a pod. */
const DO_NOT_DISRUPT = {
  'karpenter.sh/do-not-disrupt': 'true',
  'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
};

/**
 * Each try of a migration is its own Job, so that the runner decides on retries. A post step is protected by its fence,
 * so its Job may retry by itself. A disruption, such as an eviction, uses up no try.
 */
function retriesOf(post: boolean, backoffLimit: number): object {
  const rule = { action: post ? 'Ignore' : 'FailJob', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] };
  return { backoffLimit: post ? backoffLimit : 0, podFailurePolicy: { rules: [rule] } };
}

/** Keys that controllers and injectors set. Inherited, they would get the Job's pod adopted, or stop its injection. */
const NEVER_INHERITED =
  /^(pod-template-hash|controller-revision-hash|controller-uid|job-name|batch\.kubernetes\.io\/.*|podtender\.io\/releases|migrations\.coderanger\.net\/.*|sidecar\.istio\.io\/status|vault\.hashicorp\.com\/agent-inject-status|done\..*\/inject|container\.apparmor\.security\.beta\.kubernetes\.io\/.*)$/;

function inherited(from: Record<string, string> = {}, patterns: string[]): Record<string, string> {
  const allowed = keyMatcher(patterns);
  return Object.fromEntries(Object.entries(from).filter(([key]) => allowed(key) && !NEVER_INHERITED.test(key)));
}

function podMetadataOf(model: Template, { migrator, inherit }: JobSource): object {
  const { name } = migrator.metadata;
  const options = optionsOf(migrator);
  return {
    labels: {
      ...inherited(model.metadata.labels, [...inherit.inheritLabels, ...options.inheritLabels]),
      migrations: labelValue(name),
      ...migrator.spec?.labels,
      [MIGRATION_POD]: labelValue(name),
    },
    annotations: {
      ...inherited(model.metadata.annotations, [...inherit.inheritAnnotations, ...options.inheritAnnotations]),
      [NO_WAIT]: 'true',
      ...DO_NOT_DISRUPT,
      ...migrator.spec?.annotations,
    },
  };
}

/** The Job of one release. It is made suspended, and started only once the status says that it runs. */
export function jobManifest(source: JobSource): object {
  const { migrator, release, work, post, accessModes } = source;
  const { template, pod: live } = source.model;
  const { name, namespace, uid, labels } = migrator.metadata;
  const options = optionsOf(migrator);
  const application = applicationOf(live, migrator.spec?.container);
  if (!application) throw new Error(`${source.model.name} has no container`);
  const usable = template?.spec.containers.some((container) => container.name === application.name);
  const job = migrator.spec?.job ?? {};
  const kept = [application.name, ...(job.sidecars ?? [])];
  const model = template && usable ? template : asSubmitted(live, kept);
  const leftOut = model.spec.containers.flatMap((container) => (kept.includes(container.name) ? [] : container.name));
  const alias = releaseOf(live, migrator.spec);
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
        [JOB_MODEL]: source.model.name,
        [JOB_PLACEMENT]: placementOf(live),
        [JOB_RERUN]: source.rerun,
        [JOB_REVISIONS]: source.revisions?.join(),
        [JOB_ATTEMPT]: source.attempt,
        [JOB_LEFT_OUT]: leftOut.join(', ') || undefined,
        [JOB_ALIAS]: alias === release ? undefined : alias,
      },
      ownerReferences: [{ apiVersion: MIGRATOR_TYPE.apiVersion, kind: 'Migrator', name, uid, controller: true }],
    },
    spec: {
      suspend: true,
      // By default a pod is replaced as soon as it is told to stop, and the two would overlap.
      podReplacementPolicy: 'Failed',
      ...retriesOf(post, options.backoffLimit),
      activeDeadlineSeconds: options.deadlineMs && Math.ceil(options.deadlineMs / 1000),
      template: {
        metadata: podMetadataOf(model, source),
        spec: podSpecOf({ model, live, application, work, job, accessModes }),
      },
    },
  };
}
