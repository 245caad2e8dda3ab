// Checks, pushes, installs or upgrades, waits, and takes it all back if podtender does not come up.
import { formatDuration, messageOf, shellQuote, waitFor } from '@podtender/async';
import { VERSION } from '@podtender/contracts';
import { NAMESPACES, pathOf } from '@podtender/kube';
import { stringify } from 'yaml';
import * as z from 'zod';
import { exists, needsPrivilege, podsIn, targetsIn, type Manifest } from '../check/manifests.ts';
import { preChecks } from '../check/pre-checks.ts';
import { hasFailed, printResults } from '../check/result.ts';
import { checkWebhook } from '../check/webhook.ts';
import { valueFlags, type ChartOptions } from '../commands/chart-options.ts';
import type { ImageOptions } from '../commands/image.ts';
import type { ClusterSession } from '../connect.ts';
import { EXIT, Failure, interruption } from '../exit.ts';
import { withEvidence } from '../explain/evidence.ts';
import { Installation } from '../explain/installation.ts';
import { printAnswer } from '../explain/render.ts';
import { print, warn } from '../output.ts';
import { followRollouts } from '../rollouts.ts';
import { DIST_DIR } from '../services.ts';
import { Helm, objectsIn } from './helm.ts';
import { pushImage } from './image.ts';
import { DEFAULT_NAME, planRelease, type Plan } from './plan.ts';
import { NoSuchImage, parseReference, Registries } from './registry.ts';

export interface InstallOptions extends ChartOptions, ImageOptions {
  registry?: string;
  timeout: number;
  rollback: boolean;
}

/** The image has just been pushed, so a node that cannot pull it for this long never will. */
const PULL_PATIENCE_MS = 45_000;
/** The injector needs a moment to publish its certificate, and the node to route to it. */
const WEBHOOK_PATIENCE_MS = 60_000;
const PASSWORDS = 'podtender-passwords';

function registryFrom(given: string | undefined, values: unknown): string {
  const registry =
    given ?? z.object({ image: z.object({ registry: z.string() }) }).safeParse(values).data?.image.registry;
  if (!registry)
    throw new Failure(
      'name a registry that you can push to and the cluster can pull from, as --registry registry.example.com/team',
      EXIT.usage,
    );
  return parseReference(`${registry.trim().replace(/\/+$/, '')}/podtender`).repository.replace(/\/podtender$/, '');
}

/** It needs packages from Debian, which only a build can add. */
async function requireNodeImage(
  objects: Manifest[],
  registry: string,
  options: InstallOptions,
  signal: AbortSignal,
): Promise<void> {
  const image = podsIn(objects).find(({ kind }) => kind === 'DaemonSet')?.spec.containers[0]?.image;
  if (!image?.startsWith(`${registry}/`)) return;
  const registries = await Registries.open({ ...options, signal, progress: warn });
  await registries.run(image, ['digest', image]).catch((error: unknown) => {
    if (!(error instanceof NoSuchImage)) throw error;
    const build = `buildah build -f ${shellQuote(`${DIST_DIR}../deploy/Dockerfile.node`)} -t ${image} ${shellQuote(DIST_DIR)}`;
    throw new Error(
      `mounting disks needs the image ${image}, which has file-system tools and must be built. With buildah, podman or docker:\n  ${build}\n  buildah push ${image}`,
    );
  });
}

async function pushFor(helm: Helm, registry: string, options: InstallOptions, signal: AbortSignal): Promise<void> {
  const objects = objectsIn(await helm.template());
  await requireNodeImage(objects, registry, options, signal);
  // The values may rename the image.
  const named = podsIn(objects).find(({ kind }) => kind === 'Deployment')?.spec.containers[0]?.image;
  const { repository, tag = VERSION } = parseReference(named ?? `${registry}/podtender`);
  const { digest } = await pushImage(`${repository}:${tag}`, { ...options, signal, progress: warn });
  helm.addFlags([`--set-string=image.digest=${digest}`]);
}

function namespaceFor(name: string, objects: Manifest[]): object {
  const labels = needsPrivilege(objects) ? { 'pod-security.kubernetes.io/enforce': 'privileged' } : undefined;
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}

/** Throws, after printing the cause, unless every pod is up and the API server reaches the webhook. */
async function untilWorking(
  { helm }: Plan,
  objects: Manifest[],
  { kube, signal }: ClusterSession,
  timeoutMs: number,
): Promise<void> {
  const podtender = new Installation({}, []);
  const endings = await followRollouts(targetsIn(objects, helm.release.namespace), {
    ...{ kube, podtender, signal, timeoutMs, tell: warn },
    patienceFor: ({ cause }) => (cause === 'container-waiting' ? PULL_PATIENCE_MS : Infinity),
  });
  signal.throwIfAborted();
  const unwell = endings.filter(({ outcome }) => outcome !== 'done' && outcome !== 'abandoned');
  // The services wait for NATS, so its trouble is the root of theirs.
  const first = unwell.find(({ target }) => target.kind === 'statefulset') ?? unwell[0];
  if (first) {
    const { reader } = podtender.sourcesIn(kube, first.target.namespace, signal);
    printAnswer(
      await withEvidence(
        { explanation: first.verdict.explanation, podUids: [] },
        { reader, bus: undefined, notes: [] },
      ),
    );
    throw new Error(
      `${first.target.kind}/${first.target.name} did not come up${first.outcome === 'timed-out' ? ` within ${formatDuration(timeoutMs)}` : ''}`,
    );
  }
  let result = await checkWebhook(kube, helm.release);
  const answers = async (): Promise<boolean> => !hasFailed([(result = await checkWebhook(kube, helm.release))]);
  if (hasFailed([result]))
    await waitFor('the webhook', answers, {
      timeoutMs: Math.min(timeoutMs, WEBHOOK_PATIENCE_MS),
      intervalMs: 1000,
      signal,
    }).catch(() => signal.throwIfAborted());
  printResults([result]);
  if (hasFailed([result])) throw new Error('the API server cannot reach the webhook');
}

async function isIntact(plan: Plan, objects: Manifest[], { kube }: ClusterSession): Promise<boolean> {
  if (!plan.deployed || plan.status !== 'deployed' || !(await plan.helm.isUpToDate())) return false;
  const present = await Promise.all(objects.map((object) => exists(kube, object)));
  return present.every(Boolean);
}

async function applyOrUndo(
  plan: Plan,
  objects: Manifest[],
  options: InstallOptions,
  session: ClusterSession,
): Promise<void> {
  const { helm, deployed } = plan;
  const { kube, signal } = session;
  const { namespace } = helm.release;
  const isNew =
    !deployed && !(await exists(kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }));
  if (isNew) await kube.send({ method: 'POST', path: pathOf(NAMESPACES), body: namespaceFor(namespace, objects) });
  try {
    warn(`${deployed ? 'upgrading' : 'installing'} the release ${helm.release.name} in ${namespace}`);
    await helm.apply();
    await untilWorking(plan, objects, session, options.timeout);
  } catch (error) {
    const last = (await helm.history()).at(-1)?.revision;
    const hasChanged = last !== deployed?.revision;
    if (hasChanged && (!options.rollback || signal.aborted))
      throw new Error(`${messageOf(error)}. The release is left as it is; see: podtender check`, { cause: error });
    if (hasChanged) await helm.undo(deployed?.revision);
    if (isNew) await kube.send({ method: 'DELETE', path: pathOf(NAMESPACES, undefined, namespace) });
    throw new Error(
      `${messageOf(error)}. ${deployed ? 'The release is back as it was' : 'Nothing is left installed'}`,
      { cause: error },
    );
  }
}

export async function install(options: InstallOptions, session: ClusterSession): Promise<void> {
  const plan = await planRelease(options, session);
  const { helm, deployed, status = '' } = plan;
  const { name, namespace } = helm.release;
  const registry = registryFrom(options.registry, deployed?.values);
  helm.addFlags([`--set-string=image.registry=${registry}`]);
  const results = await preChecks(plan, session);
  printResults(results);
  if (hasFailed(results)) throw new Error('the cluster is not ready for podtender, so nothing was pushed or installed');
  if (/^pending|^uninstalling/.test(status))
    throw new Error(
      `the release is ${status}. If no one else is at work on it, run: helm ${deployed ? 'rollback' : 'uninstall'} -n ${namespace} ${name}`,
    );
  await pushFor(helm, registry, options, session.signal);
  const objects = await plan.objects();
  const unchanged = await isIntact(plan, objects, session);
  await (unchanged
    ? untilWorking(plan, objects, session, options.timeout)
    : applyOrUndo(plan, objects, options, session));
  print(
    `\npodtender ${VERSION} ${unchanged ? 'was already' : 'is'} installed in ${namespace}${unchanged ? ', and nothing was changed' : ''}. To see a hung Job finish:\n`,
  );
  print('  podtender example fuse-job | kubectl apply -f -');
}

/** Needs no cluster. The same input gives the same text, and it holds no password. */
export async function exportManifests(options: InstallOptions): Promise<void> {
  const signal = interruption();
  const { namespace = DEFAULT_NAME, release: name = DEFAULT_NAME } = options;
  const registry = registryFrom(options.registry, undefined);
  const helm = await Helm.open({ name, namespace }, {}, signal);
  helm.startFrom({ nats: { existingSecret: PASSWORDS } });
  helm.addFlags([...valueFlags(options), `--set-string=image.registry=${registry}`]);
  await pushFor(helm, registry, options, signal);
  const yaml = await helm.template();
  const note = `The pods wait for NATS's passwords, which do not belong in Git. Make them once:\n  podtender nats secret | kubectl create -n ${namespace} -f -`;
  const needsPasswords = yaml.includes(PASSWORDS);
  if (needsPasswords) print(note.replace(/^/gm, '# '));
  print(`---\n${stringify(namespaceFor(namespace, objectsIn(yaml)))}${yaml.trimEnd()}`);
  if (needsPasswords) for (const line of note.split('\n')) warn(line);
}
