import { messageOf } from '@podtender/async';
import { BusConnection } from '@podtender/bus';
import { Kube } from '@podtender/kube';
import { badSetting, type BusAddress, type CommonSettings } from './settings.ts';

export function openKube(service: string, settings: CommonSettings): Kube {
  const { kubeconfig, context, apiTimeout } = settings;
  try {
    return new Kube({ name: `podtender-${service}`, kubeconfig, context, timeoutMs: apiTimeout });
  } catch (error) {
    throw badSetting('kubeconfig', messageOf(error));
  }
}

interface Shared {
  connection: BusConnection;
  users: number;
  close(): Promise<void>;
}

const byHost = new WeakMap<object, Map<string, Shared>>();

function openShared(address: BusAddress, name: string): Shared {
  const connection = new BusConnection({ ...address, name });
  const closing = new AbortController();
  const closed = connection.keepOpen(closing.signal);
  const close = (): Promise<void> => {
    // Wait for the close only if connected, since a dial may hang. That connection is closed when the dial ends.
    const flushing = connection.whyDown === undefined;
    closing.abort();
    return flushing ? closed : Promise.resolve();
  };
  return { connection, users: 0, close };
}

/** Runs `work` with a connection to NATS. Services of one host that have the same address and credentials share it. */
export async function withBusConnection(
  { host, name }: { host: object; name: string },
  address: BusAddress,
  work: (connection: BusConnection) => Promise<void>,
): Promise<void> {
  const pool = byHost.get(host) ?? new Map<string, Shared>();
  const key = JSON.stringify(address);
  const shared = pool.get(key) ?? openShared(address, name);
  byHost.set(host, pool.set(key, shared));
  shared.users++;
  try {
    await work(shared.connection);
  } finally {
    if (--shared.users === 0 && pool.delete(key)) await shared.close();
  }
}
