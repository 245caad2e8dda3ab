import { NODES } from '@podtender/kube';
import { command, type Found, type Sources } from '../finding.ts';
import { nodeSchema, quoted, type Node } from '../objects.ts';
import { seen } from '../reader.ts';

export function whyDown({ metadata: { name }, status }: Node): Found | undefined {
  const ready = status.conditions.find(({ type }) => type === 'Ready');
  if (!ready || ready.status === 'True') return undefined;
  const remedy =
    ready.status === 'Unknown'
      ? 'Its kubelet is not reporting. Start that machine, or its kubelet.'
      : 'Fix that on the node.';
  const since = ready.lastTransitionTime ?? undefined;
  return { cause: 'node-not-ready', why: `Node ${name} is not ready: ${quoted(ready)}`, since, next: [remedy] };
}

export async function nodeTrouble(name: string, { reader }: Sources): Promise<Found | undefined> {
  const node = seen(await reader.get(NODES, nodeSchema, { name }));
  return node && whyDown(node);
}

/** The taint deletes a dead node's pods and frees its volumes, which Kubernetes will not do by itself. */
export function outOfService(node: string): string[] {
  return [
    'Only once you know that the node is off, have its pods and volumes taken from it. If it still writes, the data may be corrupted:',
    command('kubectl', 'taint', 'node', node, 'node.kubernetes.io/out-of-service=nodeshutdown:NoExecute'),
  ];
}
