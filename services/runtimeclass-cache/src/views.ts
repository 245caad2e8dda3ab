import { Wake } from '@podtender/async';
import { View, type Bus } from '@podtender/bus';
import { RUNTIME_CLASSES, runtimeClassObjectSchema, type RuntimeClassObject } from '@podtender/contracts';
import type * as z from 'zod';
import { nodeFacts, nodeSchema, podFacts, podSchema, type NodeFacts, type PodFacts } from './facts.ts';

/** Classes, nodes, and the pods that name a class. */
export class Views {
  /** Called when anything that is kept has changed, and at each heartbeat of the classes. */
  readonly changed = new Wake();
  readonly classes: View<RuntimeClassObject, RuntimeClassObject>;
  readonly nodes: View<z.infer<typeof nodeSchema>, NodeFacts>;
  readonly pods: View<z.infer<typeof podSchema>, PodFacts>;

  constructor(bus: Bus) {
    const onChange = <T>({ before, after }: { before: T | undefined; after: T | undefined }): void => {
      if (before ?? after) this.changed.call();
    };
    const onHeartbeat = (): void => this.changed.call();
    this.classes = new View(bus, {
      resource: RUNTIME_CLASSES,
      schema: runtimeClassObjectSchema,
      select: (object) => object,
      onChange,
      onHeartbeat,
    });
    this.nodes = new View(bus, { resource: 'nodes', schema: nodeSchema, select: nodeFacts, onChange });
    this.pods = new View(bus, { resource: 'pods', schema: podSchema, select: podFacts, onChange });
  }

  whyStale(): string | undefined {
    return this.classes.whyStale() ?? this.nodes.whyStale() ?? this.pods.whyStale();
  }
}
