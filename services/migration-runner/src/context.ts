import type { Guard } from '@podtender/async';
import type { Call, Kube } from '@podtender/kube';
import type { EventRecorder } from '@podtender/runtime';
import type { Settings } from './config.ts';

/** What one reconcile works with. Its guard only spares calls: the real fence is the precondition on each write. */
export interface ReconcileContext extends Guard {
  kube: Kube;
  settings: Settings;
  events: EventRecorder;
}

export function write(context: ReconcileContext, call: Call): Promise<string> {
  context.assertActive();
  return context.kube.send({ ...call, signal: context.signal });
}
