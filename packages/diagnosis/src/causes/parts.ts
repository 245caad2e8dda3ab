// Causes in a pod with several containers, when one of them has failed.
import { hasEndedForGood, SIDECARS_ANNOTATION, type Sidecar } from '@podtender/sidecars';
import { kubectl, listed, type Finding } from '../finding.ts';
import { controllerOf, type Pod } from '../objects.ts';
import { endOf, logOf, neverRan } from './crashes.ts';

/** Guesses whether this is the pod's main container, from kubectl's annotation or the usual names. */
export function isApplication({ metadata }: Pod, container: string): boolean {
  const named = metadata.annotations?.['kubectl.kubernetes.io/default-container'];
  return named ? container === named : /^(app|application|main)$/.test(container);
}

/** Tekton and Argo run a pod's containers one after another, and end the rest themselves. */
export function isRunInSteps({ metadata: { labels = {} } }: Pod): boolean {
  return 'tekton.dev/taskRun' in labels || 'workflows.argoproj.io/workflow' in labels;
}

/** Findings for containers that have failed permanently while those in `working` still run, and may wait for them. */
export function failedParts(pod: Pod, working: string[]): Finding[] {
  const { metadata, spec, status } = pod;
  return spec.containers.flatMap((container) => {
    const { name } = container;
    const end = status.containerStatuses.find((each) => each.name === name)?.state?.terminated;
    if (!end?.exitCode || !hasEndedForGood(pod, container) || isApplication(pod, name)) return [];
    const { how, remedy } = endOf(pod, name, end);
    const retry = controllerOf(metadata)
      ? ['Deleting the pod stops what still runs, and its controller tries again:', kubectl('delete', 'pod', metadata)]
      : ['Then delete the pod, and create it again.'];
    const unsure = !working.some((each) => isApplication(pod, each));
    const other = `If ${name} was the pod's work, and the rest only serve it, name them in the annotation ${SIDECARS_ANNOTATION}.`;
    return {
      cause: 'container-failed',
      concerns: 'kubernetes',
      why: `Container ${name} has failed${neverRan(end) ? ':' : ' with'} ${how}. It is not restarted, and ${listed(working)} may be waiting for it.`,
      next: [remedy, ...retry, ...(unsure ? [other] : [])],
      since: end.finishedAt ?? undefined,
      logOf: logOf(pod, name),
    };
  });
}

/** Findings for sidecars in back-off after the work is done. A sidecar can be stopped only while it runs. */
export function restartingSidecars(pod: Pod, sidecars: Sidecar[]): Finding[] {
  return pod.status.containerStatuses.flatMap(({ name, state, lastState }) => {
    const end = state?.terminated ?? lastState?.terminated;
    if (state?.running || !end || !sidecars.some(({ container }) => container === name)) return [];
    const { how, remedy } = endOf(pod, name, end);
    return {
      cause: 'sidecar-restarting',
      concerns: 'podtender',
      why: `The work is done, but sidecar ${name} is in back-off after ${how}, and the kubelet will start it again.`,
      next: [
        remedy,
        'The pod ends only when it exits with 0. With restartPolicy: Never, or as a native sidecar, it would not hold the pod.',
      ],
      logOf: logOf(pod, name, !state?.terminated),
    };
  });
}
