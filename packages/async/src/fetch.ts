import { messageOf } from './errors.ts';
import { proxyFromEnvironment } from './proxy.ts';

export interface FetchOptions {
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  redirect?: 'follow' | 'manual';
  signal: AbortSignal;
  /** Where HTTPS_PROXY, HTTP_PROXY and NO_PROXY are read. The process's own by default; `{}` connects directly. */
  env?: NodeJS.ProcessEnv;
}

export type FetchResponse = Pick<Response, 'ok' | 'status' | 'body' | 'text' | 'json'> & {
  headers: Pick<Headers, 'get'>;
};

/** `fetch` that honours the proxy variables, at each redirect too. An error names the origins, never a path or a login. */
export async function fetchWithProxy(url: string | URL, options: FetchOptions): Promise<FetchResponse> {
  const { env = process.env, ...init } = options;
  const { origin } = new URL(url);
  try {
    if (!Object.keys(env).some((name) => /^https?_proxy$/i.test(name) && env[name])) return await fetch(url, init);
    // Only a process that has a proxy spends memory on a second copy of undici.
    const { fetchThroughProxies } = await import('./proxy-agents.ts');
    return await fetchThroughProxies(url, init, env);
  } catch (error) {
    let cause = error;
    while (cause instanceof Error && cause.cause) cause = cause.cause;
    const proxy = proxyFromEnvironment(origin, env);
    const through = proxy && URL.canParse(proxy) ? ` through the proxy ${new URL(proxy).host}` : '';
    throw new Error(`cannot reach ${origin}${through}: ${messageOf(cause)}`, { cause: error });
  }
}
