import type { Guard } from '@podtender/async';
import type { Call, Kube } from '@podtender/kube';
import type { EventRecorder } from '@podtender/runtime';
import type { Settings } from './config.ts';

/** What one reconcile works with. The guard only avoids needless calls; each write's precondition makes it safe. */
export interface ReconcileContext extends Guard {
  kube: Kube;
  settings: Settings;
  events: EventRecorder;
}

export function write(context: ReconcileContext, call: Call): Promise<string> {
  context.assertActive();
  return context.kube.send({ ...call, signal: context.signal });
}
