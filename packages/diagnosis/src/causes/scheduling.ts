// Why a pod has no node.
import { formatQuantity, podRequests, whyNotStarted } from '@podtender/kube';
import { GATE } from '@podtender/migrations';
import { listed, patch, type Found, type Sources } from '../finding.ts';
import { quoted, type Pod } from '../objects.ts';
import { reasonsOnSelectedNodes } from './node-pools.ts';

function gated({ metadata }: Pod, gates: string[]): Found {
  const foreign = gates.filter((name) => name !== GATE);
  if (foreign.length === 0)
    return {
      cause: 'unscheduled',
      concerns: 'podtender',
      why: `It is held by the scheduling gate ${GATE}.`,
      next: ['If this lasts, see: podtender status'],
      passing: true,
    };
  // Queues keep pods waiting on purpose, as they do suspended Jobs.
  if (foreign.every((name) => /(kueue\.x-k8s\.io|volcano\.sh)\//.test(name)))
    return {
      cause: 'gated',
      why: `It waits in a queue, by the gate ${listed(foreign)}.`,
      passing: true,
      since: undefined,
    };
  const schedulingGates = gates.filter((name) => name === GATE).map((name) => ({ name }));
  const next = [
    'The controller that set it removes it, as a queue does when it has room. To bypass it and start the pod:',
    patch('pod', metadata, { spec: { schedulingGates } }),
  ];
  const needs = [{ operation: 'UPDATE' as const, resource: 'pods', labels: metadata.labels }];
  return { cause: 'gated', why: `It is held by the scheduling gate ${listed(foreign)}.`, next, needs };
}

function lackOf(message: string, { spec }: Pod): string[] {
  const requests = podRequests(spec);
  const amounts = [
    ...new Set([...message.matchAll(/Insufficient ([-\w./]*\w)/g)].map(([, resource = '']) => resource)),
  ].map((resource) => `${formatQuantity(resource, requests.get(resource) ?? 0n)} ${resource}`);
  return amounts.length > 0
    ? [`It asks for ${listed(amounts)}. Ask for less, or add a node that has that much free.`]
    : [];
}

function remediesFor(message: string, pod: Pod): string[] {
  const selector = Object.entries(pod.spec.nodeSelector ?? {}).map((pair) => pair.join('='));
  const remedies: [RegExp, string][] = [
    [
      /node affinity\/selector/,
      `No node has the labels that it selects${selector.length > 0 ? ` (${selector.join()})` : ''}. Correct its nodeSelector or affinity, or label a node.`,
    ],
    [/untolerated taint/, 'Give it a toleration for that taint, or add a node without it.'],
    [/were unschedulable/, 'Uncordon a node.'],
    [
      /pod (anti-)?affinity|anti-affinity rules|topology spread/,
      'Its rules on where other pods run leave no node. Add a node, or make them preferences.',
    ],
    [/free ports/, 'Another pod has its hostPort. Drop the hostPort, or add a node.'],
    [
      /volume node affinity|PersistentVolume's node affinity/,
      'Its volume is tied to a zone or a node. Add or free a node there.',
    ],
    [/ReadWriteOncePod/, 'Its claim is ReadWriteOncePod, so the pod that has it must go first.'],
    [/Too many pods|max volume count|no nodes available/, 'Add a node.'],
  ];
  const found = [...lackOf(message, pod), ...remedies.flatMap(([sign, remedy]) => (sign.test(message) ? remedy : []))];
  return found.length > 0 ? found : ['Change what the pod asks for, or add a node that suits it.'];
}

async function refused(pod: Pod, refusal: { reason: string; message: string }, sources: Sources): Promise<Found> {
  const { reason, message } = refusal;
  const forClaims = /unbound immediate PersistentVolumeClaims|persistentvolumeclaim "/.test(message);
  const relevant = await reasonsOnSelectedNodes(pod, message, sources);
  const why = relevant ? `${reason}: ${relevant}. The scheduler says: ${message}` : quoted(refusal);
  const summary = relevant ? `${reason}: ${relevant}.` : why.replace(/ (no new claims|preemption:).*/, '');
  return {
    cause: forClaims ? 'unscheduled' : 'unschedulable',
    why,
    summary,
    next: remediesFor(relevant ?? message, pod),
  };
}

export async function schedulingCause(pod: Pod, sources: Sources): Promise<Found> {
  const obstacle = whyNotStarted(pod);
  if (obstacle?.cause === 'gated') return gated(pod, obstacle.gates);
  if (obstacle?.cause === 'unschedulable') return refused(pod, obstacle, sources);
  return {
    cause: 'unscheduled',
    why: `The scheduler ${pod.spec.schedulerName ?? ''} has not looked at it.`,
    next: ['If this lasts, start that scheduler, or correct schedulerName.'],
    passing: true,
  };
}
