// Reaching the bus of an installed release with nothing but a kubeconfig.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '@podtender/async';
import type { BusOptions } from '@podtender/bus';
import { CONFIG_MAPS, forwardToPod, pathOf, PODS, SECRETS, unless, type Kube } from '@podtender/kube';
import * as z from 'zod';
import { loadBus } from './load-bus.ts';

const NATS_PORT = 4222;

const busSchema = z.object({
  user: z.string(),
  secret: z.string(),
  /** The bundled NATS pods. Without them, `url` names the user's own NATS. */
  pods: z.array(z.string()).optional(),
  url: z.string().default(''),
  auth: z.string().optional(),
  caSecret: z.string().optional(),
  certSecret: z.string().optional(),
});
export type Release = z.infer<typeof busSchema> & {
  namespace: string;
  /** Helm's name for it. */
  name: string;
  /** JSON about the release's services and rules. Absent if an older chart installed it. */
  description?: string | undefined;
};

export class NotInstalled extends Error {}
export class MayNotLook extends Error {}

const pointersSchema = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ namespace: z.string(), labels: z.record(z.string(), z.string()) }),
      data: z.object({ 'bus.json': z.string(), 'release.json': z.string().optional() }),
    }),
  ),
});

/** Undefined when the user may not look there. */
async function releasesIn(kube: Kube, namespace: string | undefined): Promise<Release[] | undefined> {
  const query = { labelSelector: 'app.kubernetes.io/name=podtender,app.kubernetes.io/component=cli' };
  const found = await unless(kube.read({ path: pathOf(CONFIG_MAPS, namespace), query }, pointersSchema), 403);
  return found?.items.map(({ metadata, data }) => ({
    ...busSchema.parse(JSON.parse(data['bus.json'])),
    namespace: metadata.namespace,
    name: metadata.labels['app.kubernetes.io/instance'] ?? '',
    description: data['release.json'],
  }));
}

export async function findRelease(kube: Kube, namespace: string | undefined): Promise<Release> {
  let releases = await releasesIn(kube, namespace);
  // Without permission to search every namespace, finding none in the likely ones proves nothing.
  for (const likely of namespace ? [] : ['podtender', kube.credentials.namespace ?? 'default']) {
    const found = releases ?? (await releasesIn(kube, likely));
    if (found?.length) releases = found;
  }
  if (!releases)
    throw new MayNotLook(
      "you may not look for podtender's release; pass --own-namespace, and ask to be in the chart's cli.subjects",
    );
  const inContext = releases.filter((each) => each.namespace === kube.credentials.namespace);
  const [release, another] = inContext.length > 0 ? inContext : releases;
  if (!release)
    throw new NotInstalled(
      `podtender is not installed in ${namespace ?? 'this cluster'}; run \`podtender install\`, or pass --nats-url`,
    );
  if (another)
    throw new Error(
      `podtender is installed in ${releases.map((each) => each.namespace).join(' and ')}; choose with --own-namespace`,
    );
  return release;
}

async function readSecret(kube: Kube, namespace: string, name: string, key: string): Promise<string> {
  const secret = await kube.get(
    pathOf(SECRETS, namespace, name),
    z.object({ data: z.record(z.string(), z.string()).optional() }),
  );
  const value = secret?.data?.[key];
  if (value === undefined) throw new Error(`the Secret ${namespace}/${name} is missing, or lacks the key ${key}`);
  return Buffer.from(value, 'base64').toString();
}

type Address = Omit<BusOptions, 'name'>;
type Connect = (address: Address) => Promise<void>;

const readinessSchema = z.object({
  status: z.object({ containerStatuses: z.array(z.object({ ready: z.boolean() })).optional() }),
});

async function readyPod(kube: Kube, { namespace, pods = [] }: Release): Promise<string> {
  for (const name of pods) {
    const pod = await kube.get(pathOf(PODS, namespace, name), readinessSchema);
    if (pod?.status.containerStatuses?.every(({ ready }) => ready)) return name;
  }
  throw new Error(`no NATS pod is ready; see \`kubectl describe pod -n ${namespace} ${pods[0] ?? ''}\``);
}

/** Each connection picks its pod again, so a long watch outlives a restart of NATS. */
async function throughPortForward(kube: Kube, release: Release, address: Address, connect: Connect): Promise<void> {
  let trouble: unknown;
  const forward = async (local: Socket): Promise<void> =>
    forwardToPod(kube, { namespace: release.namespace, pod: await readyPod(kube, release), port: NATS_PORT }, local);
  const server = createServer({ noDelay: true }, (local) => {
    local.on('error', () => undefined);
    void forward(local)
      .catch((error: unknown) => (trouble = error))
      .finally(() => local.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = z.object({ port: z.number() }).parse(server.address());
  try {
    await connect({ ...address, url: `127.0.0.1:${port}` });
  } catch (error) {
    const { BusUnreachable } = await loadBus();
    if (!(error instanceof BusUnreachable) || trouble === undefined) throw error;
    throw new Error(`cannot forward a port to NATS: ${messageOf(trouble)}`, { cause: error });
  } finally {
    server.close();
  }
}

/**
 * Connects to the release's bus. The client needs certificates and credentials as files, so they go in a temp folder.
 */
export async function withReleaseBus(kube: Kube, release: Release, connect: Connect): Promise<void> {
  const credential = await readSecret(kube, release.namespace, release.secret, release.user);
  const dir = mkdtempSync(join(tmpdir(), 'podtender-'));
  const remove = (): void => rmSync(dir, { recursive: true, force: true });
  process.once('exit', remove);
  const save = async (secret: string | undefined, key: string): Promise<string | undefined> => {
    if (!secret) return undefined;
    writeFileSync(join(dir, key), await readSecret(kube, release.namespace, secret, key));
    return join(dir, key);
  };
  const address = {
    url: release.url,
    user: release.user,
    ...(release.auth === 'creds' ? { credsFile: await save(release.secret, release.user) } : { password: credential }),
    caFile: await save(release.caSecret, 'ca.crt'),
    certFile: await save(release.certSecret, 'tls.crt'),
    keyFile: await save(release.certSecret, 'tls.key'),
  };
  return release.pods ? throughPortForward(kube, release, address, connect) : connect(address);
}
