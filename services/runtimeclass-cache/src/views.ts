import {
  RUNTIME_CLASSES,
  runtimeClassObjectSchema,
  type KubeObject,
  type RuntimeClassObject,
} from '@podtender/contracts';
import type { Manager, View } from '@podtender/runtime';
import { nodeFacts, nodeSchema, podFacts, podSchema, type NodeFacts, type PodFacts } from '@podtender/runtime-classes';

export interface Views {
  classes: View<KubeObject, RuntimeClassObject>;
  nodes: View<KubeObject, NodeFacts>;
  /** Only the unfinished pods that name a RuntimeClass. */
  pods: View<KubeObject, PodFacts>;
  whyStale: () => string | undefined;
}

export function openViews(manager: Manager): Views {
  const classes = manager.view({
    resource: RUNTIME_CLASSES,
    schema: runtimeClassObjectSchema,
    select: (object) => object,
  });
  const nodes = manager.view({ resource: 'nodes', schema: nodeSchema, select: nodeFacts });
  const pods = manager.view({ resource: 'pods', schema: podSchema, select: podFacts });
  return { classes, nodes, pods, whyStale: () => classes.whyStale() ?? nodes.whyStale() ?? pods.whyStale() };
}
