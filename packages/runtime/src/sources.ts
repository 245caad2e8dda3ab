import { untilAborted } from '@podtender/async';
import { shareWork, type Bus, type Change, type SharedWork, type View } from '@podtender/bus';
import type { KubeObject, State } from '@podtender/contracts';
import type * as z from 'zod';
import type { Controller, Source } from './controller.ts';

/** A source that passes each change of a view to `onChange`, which queues the affected keys. */
export function watch<O extends KubeObject, T, Key>(
  view: View<O, T>,
  onChange: (change: Change<O, T>, controller: Controller<Key>) => void,
): Source<Key> {
  return {
    whyStale: () => view.whyStale(),
    async run(controller, signal) {
      const listener = { onChange: (change: Change<O, T>) => onChange(change, controller) };
      view.listeners.add(listener);
      await untilAborted(signal);
      view.listeners.delete(listener);
    },
  };
}

export interface SharedChanges<O, Key> {
  resource: string;
  schema: z.ZodType<O>;
  /** The key of an object, if it can have one. */
  keyOf(metadata: KubeObject['metadata']): Key | undefined;
  /** Whether this state is worth a reconcile. An object that is too large for the bus always is. */
  wants(state: State<O>, isResync: boolean): boolean;
  resyncMs: number;
  /** A resync looks only at the messages with this text in them. */
  resyncOnly: string;
  /** Sees every change without consuming it, so the replicas that share changes still get it. For a dry run. */
  observeOnly?: boolean;
}

/** Gives each change of a resource to one replica. No replica keeps the objects in memory. */
export function sharedChanges<O extends KubeObject, Key>(
  { name: service, bus }: { name: string; bus: Bus },
  options: SharedChanges<O, Key>,
): Source<Key> {
  return {
    run(controller, signal) {
      const add: SharedWork<O>['onOversize'] = ({ metadata }, priority) => {
        const key = options.keyOf(metadata);
        return key === undefined ? undefined : controller.add(key, priority);
      };
      const onState: SharedWork<O>['onState'] = (state, priority) =>
        options.wants(state, priority === 'resync') ? add(state.object, priority) : undefined;
      return shareWork(bus, { ...options, service, onState, onOversize: add }, signal);
    },
  };
}
