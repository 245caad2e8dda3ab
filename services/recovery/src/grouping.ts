// Which application a pod belongs to, and which queue it names.
import { hash } from 'node:crypto';
import { lenientObject } from '@podtender/runtime/settings';
import * as z from 'zod';
import type { PodMetadata } from './pod.ts';

const key = z
  .string()
  .trim()
  .regex(/^([-a-z0-9.]+\/)?[-\w.]+$/, 'expected a key such as example.com/run')
  .optional();

/** One entry of the rules file. */
export const ruleSchema = lenientObject({
  name: z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^[a-z0-9][-a-z0-9]{0,62}$/, 'expected letters, digits and dashes'),
  label: key,
  annotation: key,
  queueLabel: key,
  queueAnnotation: key,
}).refine(({ label, annotation }) => label ?? annotation, 'a rule needs a `label` or an `annotation` to group by');
export type Rule = z.infer<typeof ruleSchema>;

export interface Grouping {
  rules: Rule[];
  uniqueIds: boolean;
}

/** The value of a label, else of an annotation. An empty one counts as absent. */
export function read({ labels, annotations }: PodMetadata, label?: string, annotation?: string): string | undefined {
  const value = (label && labels?.[label]) || (annotation && annotations?.[annotation]);
  return typeof value === 'string' && value !== '' ? value : undefined;
}

const both = (pod: PodMetadata, name: string): string | undefined => read(pod, name, name);

export function jobOf(pod: PodMetadata): string | undefined {
  return read(pod, 'batch.kubernetes.io/job-name') ?? read(pod, 'job-name');
}

function airflowRun(pod: PodMetadata): string | undefined {
  const [dag, run] = [read(pod, 'dag_id'), read(pod, 'run_id')];
  return dag && run && `${dag}:${run}`;
}

const FRAMEWORKS = Object.entries<(pod: PodMetadata) => string | undefined>({
  'spark-operator': (pod) => read(pod, 'sparkoperator.k8s.io/app-name'),
  jobset: (pod) => read(pod, 'jobset.sigs.k8s.io/jobset-name'),
  kubeflow: (pod) => read(pod, 'training.kubeflow.org/job-name'),
  ray: (pod) => read(pod, 'ray.io/cluster'),
  workflow: (pod) => read(pod, 'workflows.argoproj.io/workflow'),
  airflow: airflowRun,
  volcano: (pod) => both(pod, 'volcano.sh/job-name') ?? read(pod, undefined, 'scheduling.k8s.io/group-name'),
  kueue: (pod) => both(pod, 'kueue.x-k8s.io/pod-group-name'),
  job: jobOf,
});

const APP_ID = 'yunikorn.apache.org/app-id';

function fallbackId({ namespace }: PodMetadata): string {
  return `yunikorn-${namespace}-autogen`.slice(0, 63);
}

function yunikornId(pod: PodMetadata): string | undefined {
  const given = [
    read(pod, APP_ID),
    read(pod, undefined, APP_ID),
    read(pod, 'applicationId'),
    read(pod, 'spark-app-selector'),
  ];
  // Ignore YuniKorn's fallback id, which it gives to every pod that has none.
  const id = given.find((each) => each !== undefined && each !== fallbackId(pod));
  return id?.endsWith('-uniqueautogen') ? id.slice(0, -'uniqueautogen'.length) + pod.uid : id;
}

/** The id is prefixed with its rule's name, so that a Job and a Workflow of the same name stay apart. */
function ruledId(pod: PodMetadata, rules: Rule[]): string | undefined {
  for (const [framework, nameOf] of FRAMEWORKS) {
    const name = nameOf(pod);
    if (name) return `${framework}:${name}`;
  }
  for (const rule of rules) {
    const name = read(pod, rule.label, rule.annotation);
    if (name) return `${rule.name}:${name}`;
  }
  const instance = read(pod, 'app.kubernetes.io/instance');
  return instance && `instance:${instance}`;
}

/** A ReplicaSet is named for its Deployment or Rollout, with a hash that changes at each rollout. */
const TEMPLATE_HASHES = Object.entries({ deployment: 'pod-template-hash', rollout: 'rollouts-pod-template-hash' });

function ownerId(pod: PodMetadata): string | undefined {
  const owner = pod.ownerReferences?.find(({ controller }) => controller);
  for (const [kind, label] of owner?.kind === 'ReplicaSet' ? TEMPLATE_HASHES : []) {
    const suffix = `-${read(pod, label) ?? '/'}`;
    if (owner?.name.endsWith(suffix)) return `${kind}:${owner.name.slice(0, -suffix.length)}`;
  }
  return owner && `${owner.kind.toLowerCase()}:${owner.name}`;
}

const MAX_BYTES = 253;

/** An annotation can be far longer than a subject may be. A long value keeps its start, and gets a hash. */
export function shortened(text: string): string {
  if (text.length * 3 <= MAX_BYTES || Buffer.byteLength(text) <= MAX_BYTES) return text;
  return `${[...text.slice(0, 100)].slice(0, 50).join('')}-${hash('sha256', text).slice(0, 32)}`;
}

export function applicationIdOf(pod: PodMetadata, { rules, uniqueIds }: Grouping): string {
  const id = yunikornId(pod) ?? ruledId(pod, rules) ?? ownerId(pod);
  if (id !== undefined) return shortened(id);
  return uniqueIds ? `${pod.namespace.slice(0, 26)}-${pod.uid}` : fallbackId(pod);
}

const QUEUES: [label: string | undefined, annotation?: string][] = [
  ['yunikorn.apache.org/queue', 'yunikorn.apache.org/queue'],
  ['queue'],
  ['volcano.sh/queue-name', 'volcano.sh/queue-name'],
  [undefined, 'scheduling.volcano.sh/queue-name'],
  ['kueue.x-k8s.io/queue-name'],
  ['kueue.x-k8s.io/local-queue-name'],
];

export function queueOf(pod: PodMetadata, { rules }: Grouping): string | undefined {
  let queue: string | undefined;
  for (const [label, annotation] of QUEUES) queue ??= read(pod, label, annotation);
  for (const rule of rules) queue ??= read(pod, rule.queueLabel, rule.queueAnnotation);
  return queue && shortened(queue);
}

export function roleOf(pod: PodMetadata): 'placeholder' | 'driver' | undefined {
  const placeholder =
    pod.annotations?.['internal.yunikorn.apache.org/placeholder'] ??
    pod.annotations?.['yunikorn.apache.org/placeholder'];
  if (placeholder?.toLowerCase() === 'true') return 'placeholder';
  // Kubeflow's master, chief or launcher also decides the outcome, since parameter servers keep running.
  const leads = /^(master|launcher)$/.test(read(pod, 'training.kubeflow.org/job-role') ?? '');
  return leads || read(pod, 'spark-role') === 'driver' ? 'driver' : undefined;
}
