import { hasErrno } from '@podtender/async';

/** `::` is every address of both families. A kernel with IPv6 switched off refuses it, and there `0.0.0.0` says the same. */
export async function listenOn<T>(host: string, listen: (host: string) => Promise<T>): Promise<T> {
  try {
    return await listen(host);
  } catch (error) {
    if (host === '::' && hasErrno(error, 'EAFNOSUPPORT', 'EADDRNOTAVAIL')) return listen('0.0.0.0');
    throw error;
  }
}
