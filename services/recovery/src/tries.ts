// How each framework marks retries, and which of a pod's containers decide its outcome.
import { jobOf, read, shortened } from './grouping.ts';
import type { Pod, PodMetadata } from './pod.ts';

/** Identifies a pod's task: pods with the same task are retries. Undefined if the task is the whole Job, or unknown. */
export function taskOf(pod: PodMetadata): string | undefined {
  const index = read(pod, 'batch.kubernetes.io/job-completion-index');
  if (index) return `${jobOf(pod) ?? ''}/${index}`;
  // Argo numbers a step's tries as `load(1)`, and its items as `load(0:a)`.
  const step = read(pod, undefined, 'workflows.argoproj.io/node-name')?.replace(/\(\d+\)/g, '');
  if (step) return shortened(step);
  const task = read(pod, 'dag_id') && read(pod, 'task_id');
  if (task) return `${task}/${read(pod, 'map_index') ?? ''}`;
  const place = read(pod, 'kueue.x-k8s.io/pod-group-pod-index') ?? read(pod, 'training.kubeflow.org/replica-index');
  return place && !jobOf(pod) ? `${read(pod, 'training.kubeflow.org/replica-type') ?? ''}/${place}` : undefined;
}

const DECIDING: [label: string, containers: RegExp][] = [
  ['workflows.argoproj.io/workflow', /^(main|wait)$/],
  ['spark-role', /^spark-kubernetes-(driver|executor)$/],
  ['dag_id', /^base$/],
];

/**
 * How the framework's own containers have ended, if they have. These frameworks end a pod's other containers with a
 * signal, which fails the pod and not its work, or leave them running, which keeps the pod Running for ever.
 */
export function outcomeOfWork({ metadata, spec, status }: Pod): 'Succeeded' | 'Failed' | undefined {
  const [label, names] = DECIDING.find(([each]) => read(metadata, each)) ?? [];
  if (!names) return undefined;
  const { phase, containerStatuses = [] } = status ?? {};
  const own = containerStatuses.filter(({ name = '' }) => names.test(name));
  const { restartPolicy = '' } = spec ?? {};
  const codes = own.map(({ state }) => state?.terminated?.exitCode);
  if (!own.some(({ name }) => name !== 'wait') || codes.includes(undefined)) return undefined;
  const hasSucceeded = codes.every((code) => code === 0);
  const staysEnded = label === 'spark-role' && (hasSucceeded ? /^(Never|OnFailure)$/ : /^Never$/).test(restartPolicy);
  if (phase !== 'Failed' && !staysEnded) return undefined;
  return hasSucceeded ? 'Succeeded' : 'Failed';
}
