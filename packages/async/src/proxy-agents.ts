import { Agent, fetch, Pool, ProxyAgent, type Dispatcher, type RequestInit, type Response } from 'undici';
import { proxyFromEnvironment } from './proxy.ts';

/** An agent keeps its connections, so there is one for each environment. */
const agents = new WeakMap<NodeJS.ProcessEnv, Agent>();

/** When a proxy hangs up on CONNECT, undici retries for ever with no delay. Throwing an error with no code stops it. */
function connectionsToProxy(origin: URL, options: object): Dispatcher {
  const pool = new Pool(origin, options);
  const connect = (request: Dispatcher.ConnectOptions): Promise<Dispatcher.ConnectData> =>
    openTunnel(request).catch((cause: unknown) => {
      throw new Error('the proxy opened no tunnel', { cause });
    });
  const openTunnel = pool.connect.bind(pool);
  return Object.assign(pool, { connect });
}

function dispatcherFor(origin: string | URL, env: NodeJS.ProcessEnv): Dispatcher {
  const uri = proxyFromEnvironment(String(origin), env);
  if (uri === undefined) return new Pool(origin);
  if (!/^https?:/i.test(uri) || !URL.canParse(uri))
    throw new Error('HTTPS_PROXY and HTTP_PROXY must be URLs such as http://proxy.example.com:3128');
  // Many proxies open tunnels only to port 443, so plain HTTP is forwarded, as curl and Go do.
  return new ProxyAgent({ uri, proxyTunnel: false, clientFactory: connectionsToProxy });
}

export function fetchThroughProxies(url: string | URL, init: RequestInit, env: NodeJS.ProcessEnv): Promise<Response> {
  const dispatcher = agents.get(env) ?? new Agent({ factory: (origin) => dispatcherFor(origin, env) });
  agents.set(env, dispatcher);
  return fetch(url, { ...init, dispatcher });
}
