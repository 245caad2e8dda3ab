import { runtimeClassObjectSchema } from '@podtender/contracts';
import { NODES } from '@podtender/kube';
import { nodeFacts, nodeSchema, podFacts, troubleOf } from '@podtender/runtime-classes';
import { sentence, type Finding, type Sources } from '../finding.ts';
import type { Pod } from '../objects.ts';
import { UNSEEN } from '../reader.ts';

const RUNTIME_CLASSES = { apiVersion: 'node.k8s.io/v1', plural: 'runtimeclasses' };

/** Findings about the pod's RuntimeClass, which matters only until the pod has a sandbox. */
export async function runtimeClassCauses(pod: Pod, { reader }: Sources): Promise<Finding[]> {
  const { namespace, name, uid, creationTimestamp } = pod.metadata;
  const since = creationTimestamp ?? undefined;
  const facts = podFacts({ ...pod, metadata: { namespace, name, uid, creationTimestamp: since } });
  const started = [...pod.status.initContainerStatuses, ...pod.status.containerStatuses].some(
    ({ state }) => state?.running,
  );
  if (!facts || pod.status.phase !== 'Pending' || started) return [];
  const [runtimeClass, node] = await Promise.all([
    reader.get(RUNTIME_CLASSES, runtimeClassObjectSchema, { name: facts.runtimeClass }),
    facts.node === undefined ? undefined : reader.get(NODES, nodeSchema, { name: facts.node }),
  ]);
  if (runtimeClass === UNSEEN) return [];
  const trouble = troubleOf({
    pod: facts,
    runtimeClass,
    node: node && node !== UNSEEN ? nodeFacts(node) : undefined,
    // A recreated class blocks nothing: the pod starts with the class's current handler.
    origin: runtimeClass && { uid: runtimeClass.metadata.uid, handler: runtimeClass.handler },
  });
  if (!trouble) return [];
  if (trouble.what === 'deleted') {
    const why = `RuntimeClass ${facts.runtimeClass} has been deleted, so the pod cannot get a sandbox.`;
    return [{ cause: 'runtime-class-deleted', concerns: 'podtender', why, next: ['Create the class again.'], since }];
  }
  const [why = '', ...next] = trouble.message.split('; ').map(sentence);
  return [{ cause: 'runtime-handler-missing', concerns: 'podtender', why, next, since }];
}
