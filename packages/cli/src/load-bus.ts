import type * as bus from '@podtender/bus';

/** `explain` and `wait` often run where there is no bus, and start sooner without NATS's client. */
export function loadBus(): Promise<typeof bus> {
  return import('@podtender/bus');
}
