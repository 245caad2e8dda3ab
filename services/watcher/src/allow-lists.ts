import { MIGRATORS } from '@podtender/contracts';
import { under, type AllowList } from './allow-lists/paths.ts';
import { OCCASIONAL_POD_FIELDS } from './allow-lists/pods.ts';
import { STORAGE } from './allow-lists/storage.ts';

export type { AllowList };

/** The fields that are kept for every resource. */
export const METADATA: AllowList = {
  fields: [
    ...under('metadata', 'name', 'namespace', 'uid', 'creationTimestamp', 'deletionTimestamp', 'labels'),
    ...under('metadata.ownerReferences', 'apiVersion', 'kind', 'name', 'uid', 'controller'),
  ],
  annotations: ['podtender.io/*'],
};

const CONTAINER = ['name', 'image', 'restartPolicy', 'restartPolicyRules', 'resources.requests'];

// A termination message is the container's own output, so only these parts of a state are kept.
const CONTAINER_STATUS = [
  'name',
  'ready',
  'restartCount',
  'state.waiting.reason',
  'state.running.startedAt',
  ...under('state.terminated', 'exitCode', 'reason', 'finishedAt'),
];

const CONDITIONS = under('status.conditions', 'type', 'status', 'reason');

const ROLLOUT = ['metadata.generation', 'spec.template.metadata.labels', 'status.observedGeneration'];

const REPLICAS = [
  'spec.replicas',
  ...under('status', 'replicas', 'readyReplicas', 'availableReplicas', 'updatedReplicas'),
];

export const BUILT_IN: Record<string, AllowList> = {
  pods: {
    fields: [
      ...under('spec', 'nodeName', 'restartPolicy', 'runtimeClassName', 'overhead', 'resources.requests'),
      'spec.schedulingGates',
      ...under('spec.containers', ...CONTAINER),
      ...under('spec.initContainers', ...CONTAINER),
      ...under('status', 'phase', 'reason'),
      ...under('status.containerStatuses', ...CONTAINER_STATUS),
      ...under('status.initContainerStatuses', ...CONTAINER_STATUS),
    ],
    annotations: [
      'serverless.fluid.io/platform',
      'migrations.coderanger.net/no-wait',
      'nrmitchi.com/sidecars',
      'lemonade.com/sidecars',
      ...['app-id', 'queue', 'placeholder'].map((name) => `yunikorn.apache.org/${name}`),
      'internal.yunikorn.apache.org/placeholder',
      'volcano.sh/job-name',
      'volcano.sh/queue-name',
      'scheduling.k8s.io/group-name',
      'scheduling.volcano.sh/queue-name',
      'kueue.x-k8s.io/pod-group-name',
      'workflows.argoproj.io/node-name',
    ],
    occasional: OCCASIONAL_POD_FIELDS,
  },
  'runtimeclasses.node.k8s.io': { fields: ['handler', 'overhead', 'scheduling'], annotations: [] },
  nodes: {
    fields: ['spec.unschedulable', 'spec.taints.key', 'status.allocatable', 'status.runtimeHandlers', ...CONDITIONS],
    annotations: [],
  },
  'jobs.batch': {
    fields: [
      ...under('spec', 'suspend', 'parallelism', 'completions'),
      ...under('status', 'active', 'succeeded', 'failed', 'completionTime', 'conditions.lastTransitionTime'),
      ...under('status.uncountedTerminatedPods', 'succeeded', 'failed'),
      ...CONDITIONS,
    ],
    annotations: [],
  },
  [MIGRATORS]: {
    fields: [
      'metadata.generation',
      ...under('spec', 'selector', 'templateSelector', 'container', 'releaseLabel', 'forRelease', 'post.rollback'),
      ...under('status', 'observedGeneration', 'release', 'lastSuccessfulMigration', 'conditions.lastTransitionTime'),
      ...under('status', 'releaseLabel', 'settling.until', 'exclusiveClaim', 'exclusive'),
      'spec.exclusive',
      ...under('status.history', 'release', 'alsoKnownAs', 'result', 'time', 'partOf', 'unlabelled', 'fencedBy'),
      ...under('status.history', 'post.state', 'revisions', 'rolledBack'),
      ...CONDITIONS,
    ],
    annotations: [],
  },
  'deployments.apps': { fields: ['spec.paused', ...REPLICAS, ...ROLLOUT, ...CONDITIONS], annotations: [] },
  'replicasets.apps': { fields: REPLICAS, annotations: [] },
  replicationcontrollers: { fields: REPLICAS, annotations: [] },
  'statefulsets.apps': { fields: [...REPLICAS, ...ROLLOUT], annotations: [] },
  'daemonsets.apps': {
    fields: [
      ...ROLLOUT,
      ...under('status', 'desiredNumberScheduled', 'currentNumberScheduled', 'updatedNumberScheduled'),
      ...under('status', 'numberReady', 'numberAvailable'),
    ],
    annotations: [],
  },
  'cronjobs.batch': {
    fields: ['metadata.generation', ...under('spec', 'schedule', 'timeZone', 'suspend'), 'status.lastScheduleTime'],
    annotations: [],
  },
  ...STORAGE,
};
