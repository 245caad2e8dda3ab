import { once } from 'node:events';
import { createServer, type Server, type ServerResponse } from 'node:http';
import { messageOf } from '@podtender/async';
import { AggregatorRegistry, Registry } from 'prom-client';
import { listenOn } from './listen.ts';
import { badSetting } from './settings.ts';

export interface Probed {
  name: string;
  waitingFor: string[];
  registries: Registry[];
}

function answerReadiness(services: Probed[], response: ServerResponse): void {
  const lines = services.flatMap(({ name, waitingFor }) =>
    waitingFor.map((wait) => `${services.length > 1 ? `${name} is ` : ''}waiting for ${wait}\n`),
  );
  response.statusCode = lines.length > 0 ? 503 : 200;
  response.end(lines.join('') || 'ok\n');
}

/** Where services share a process, the label `component` tells their series apart. */
async function metricsOf(services: Probed[], shared: Registry[]): Promise<string> {
  const own = services.flatMap(({ registries }) => registries);
  if (services.length === 1) return Registry.merge([...shared, ...own]).metrics();
  for (const { name, registries } of services)
    for (const each of registries) each.setDefaultLabels({ component: name });
  return AggregatorRegistry.aggregate(
    await Promise.all([...shared, ...own].map((each) => each.getMetricsAsJSON())),
  ).metrics();
}

/** Serves /healthz, /readyz, /readyz/<service> and /metrics. `shared` are the metrics of the process itself. */
export async function serveProbes(
  { host, port }: { host: string; port: number },
  services: Probed[],
  shared: Registry[],
): Promise<{ server: Server; address: string }> {
  const server = createServer({ requestTimeout: 10_000 }, (request, response) => {
    const [path] = (request.url ?? '').split('?');
    const asked = services.filter(({ name }) => path === '/readyz' || path === `/readyz/${name}`);
    response.setHeader(
      'content-type',
      path === '/metrics' ? Registry.PROMETHEUS_CONTENT_TYPE : 'text/plain; charset=utf-8',
    );
    // Liveness ignores NATS and the API server: a restart would not bring them back.
    if (path === '/healthz') response.end('ok\n');
    else if (asked.length > 0) answerReadiness(asked, response);
    else if (path !== '/metrics') response.writeHead(404).end('not found\n');
    else {
      metricsOf(services, shared).then(
        (text) => response.end(text),
        (error: unknown) => response.writeHead(500).end(messageOf(error)),
      );
    }
  });
  await listenOn(host, (each) => once(server.listen(port, each), 'listening')).catch((error: unknown) => {
    throw badSetting(/EADDRINUSE|EACCES/.test(messageOf(error)) ? 'httpPort' : 'httpHost', messageOf(error));
  });
  const bound = server.address();
  const place = typeof bound === 'object' && bound ? bound : { address: host, port };
  return {
    server,
    address: `http://${place.address.includes(':') ? `[${place.address}]` : place.address}:${place.port}`,
  };
}
