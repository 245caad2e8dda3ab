import { hasErrno } from '@podtender/async';

/** Calls `listen`, falling back from `::` (all addresses, IPv4 and IPv6) to `0.0.0.0` if IPv6 is disabled. */
export async function listenOn<T>(host: string, listen: (host: string) => Promise<T>): Promise<T> {
  try {
    return await listen(host);
  } catch (error) {
    if (host === '::' && hasErrno(error, 'EAFNOSUPPORT', 'EADDRNOTAVAIL')) return listen('0.0.0.0');
    throw error;
  }
}
