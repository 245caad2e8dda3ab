import type { RuntimeClass, RuntimeClassObject, RuntimeClassSupport } from '@podtender/contracts';
import type { NodeFacts, PodFacts } from './facts.ts';

export function verdictOn(node: NodeFacts, handler: string): 'supported' | 'unsupported' | 'unknown' {
  if (node.handlers.length === 0) return 'unknown';
  return node.handlers.includes(handler) ? 'supported' : 'unsupported';
}

/** Judges the nodes that the class's selector allows, and those that hold one of its pods anyway. */
export function supportOf(runtimeClass: RuntimeClass, nodes: NodeFacts[], pods: PodFacts[]): RuntimeClassSupport {
  const selector = Object.entries(runtimeClass.scheduling?.nodeSelector ?? {});
  const holding = new Set(pods.flatMap((pod) => (pod.runtimeClass === runtimeClass.name ? pod.node : [])));
  const verdicts: RuntimeClassSupport['nodes'] = { supported: [], unsupported: [], unknown: [] };
  for (const node of nodes.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    const eligible = selector.every(([label, value]) => node.labels[label] === value);
    if (eligible || holding.has(node.name)) verdicts[verdictOn(node, runtimeClass.handler)].push(node.name);
  }
  return { ...runtimeClass, nodes: verdicts };
}

/** The class that a pod was admitted under. The pod itself holds only the name. */
export interface Origin {
  uid: string;
  handler: string | undefined;
}

export interface Situation {
  pod: PodFacts;
  runtimeClass: RuntimeClassObject | undefined;
  node: NodeFacts | undefined;
  /** Known only if this replica saw the pod while that class existed. */
  origin: Origin | undefined;
}

export interface Trouble {
  what: 'unsupported' | 'deleted' | 'replaced';
  message: string;
}

/** Admission needs the class to exist, so a pod that is older than its class was admitted under another. */
export function predates({ pod, runtimeClass, origin }: Omit<Situation, 'node'>): boolean {
  const createdAt = runtimeClass?.metadata.creationTimestamp ?? '';
  // Timestamps have whole seconds. On a tie, the pod is older only if we saw it under the earlier class.
  return pod.createdAt === createdAt
    ? origin !== undefined && origin.uid !== runtimeClass?.metadata.uid
    : pod.createdAt < createdAt;
}

export function troubleOf(situation: Situation): Trouble | undefined {
  const { pod, runtimeClass, node, origin } = situation;
  const named = `RuntimeClass ${pod.runtimeClass}`;
  if (!runtimeClass) {
    return {
      what: 'deleted',
      message: `${named} has been deleted. Pod ${pod.name} keeps running, but cannot get a new sandbox; create the class again`,
    };
  }
  const { handler } = runtimeClass;
  if (handler && predates(situation) && origin?.handler !== handler) {
    const change = origin?.handler
      ? `would switch from handler ${origin.handler} to ${handler}`
      : `would use handler ${handler}, which may be another,`;
    return {
      what: 'replaced',
      message: `${named} was replaced after pod ${pod.name} was made. The pod ${change} on a new sandbox; recreate it when that suits you`,
    };
  }
  if (handler && node && verdictOn(node, handler) === 'unsupported') {
    const remedy = "install it there, or set the class's scheduling.nodeSelector";
    return {
      what: 'unsupported',
      message: `Node ${node.name} lacks handler ${handler}, which pod ${pod.name} needs for ${named}; ${remedy}`,
    };
  }
  return undefined;
}
