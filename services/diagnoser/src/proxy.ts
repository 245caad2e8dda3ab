import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { hostOf, proxyFromEnvironment } from '@podtender/async/proxy';

type Resolve = (name: string) => Promise<unknown>;

/** Only the cluster's DNS can tell `alertmanager.monitoring` from `example.com`: it knows the first under `.svc`. */
async function isService(host: string, resolve: Resolve): Promise<boolean> {
  if (isIP(host)) return false;
  if (!host.includes('.') || /\.svc(\.cluster\.local\.?)?$/.test(host)) return true;
  // A cluster's domain need not be cluster.local.
  const name = /^(.+)\.svc\./.exec(host)?.[1] ?? host;
  return resolve(`${name}.svc`).then(
    () => true,
    () => false,
  );
}

/** The proxy variables for a sink. A proxy cannot reach the cluster's Services, and few users list those in NO_PROXY. */
export async function proxyEnvironmentFor(
  url: URL,
  env: NodeJS.ProcessEnv,
  resolve: Resolve = lookup,
): Promise<NodeJS.ProcessEnv> {
  if (proxyFromEnvironment(url.origin, env) === undefined) return {};
  return env.KUBERNETES_SERVICE_HOST && (await isService(hostOf(url.origin), resolve)) ? {} : env;
}
