// Checks, pushes, installs or upgrades, waits, and rolls back if podtender does not come up.
import { messageOf } from '@podtender/async';
import { claimSchema, VERSION } from '@podtender/contracts';
import { listAll, NAMESPACES, pathOf, PVCS, unless, type Kube } from '@podtender/kube';
import { stringify } from 'yaml';
import { exists, manifestSchema, needsPrivilege, typeOf, type Manifest } from '../check/manifests.ts';
import { checkMountedDisks, hasHolders, podsNeedingHolders } from '../check/mounted-disks.ts';
import { preChecks } from '../check/pre-checks.ts';
import { hasFailed, printResults } from '../check/result.ts';
import { valueFlags, type ChartOptions } from '../commands/chart-options.ts';
import type { ImageOptions } from '../commands/image.ts';
import type { ClusterSession } from '../connect.ts';
import { interruption } from '../exit.ts';
import { print, warn } from '../output.ts';
import { WITHOUT_CLUSTER } from './capabilities.ts';
import { Helm, objectsIn, type ReleaseName } from './helm.ts';
import { DEFAULT_NAME, planRelease, type Plan } from './plan.ts';
import { failingPods, untilWorking } from './proof.ts';
import { chooseImage, pushAndPin } from './release-image.ts';
import { releaseSelector } from './release-pods.ts';

export interface InstallOptions extends ChartOptions, ImageOptions {
  registry?: string;
  timeout: number;
  rollback: boolean;
}

const PASSWORDS = 'podtender-passwords';

function namespaceFor(name: string, objects: Manifest[]): object {
  const labels = needsPrivilege(objects) ? { 'pod-security.kubernetes.io/enforce': 'privileged' } : undefined;
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}

/** Whether the object exists, with the replicas that the chart gives it. */
async function isInPlace(kube: Kube, object: Manifest): Promise<boolean> {
  const { metadata, spec } = object;
  if (typeof spec?.replicas !== 'number') return exists(kube, object);
  const live = await unless(kube.get(pathOf(typeOf(object), metadata.namespace, metadata.name), manifestSchema), 403);
  return live?.spec?.replicas === spec.replicas;
}

async function isIntact({ helm, earlier }: Plan, objects: Manifest[], kube: Kube): Promise<boolean> {
  if (earlier?.status !== 'deployed' || !(await helm.isUpToDate())) return false;
  return (await Promise.all(objects.map((object) => isInPlace(kube, object)))).every(Boolean);
}

/** Deletes NATS's unbound claims, which Helm leaves behind. They hold no data, and would hang the next install too. */
async function removeUnboundClaims(kube: Kube, release: ReleaseName): Promise<void> {
  const [{ namespace }, labelSelector] = [release, releaseSelector(release)];
  for (const { metadata, spec } of await listAll(kube, { path: pathOf(PVCS, namespace), labelSelector }, (item) =>
    claimSchema.parse(item),
  )) {
    const body = { preconditions: { resourceVersion: metadata.resourceVersion } };
    if (!spec.volumeName) await kube.send({ method: 'DELETE', path: pathOf(PVCS, namespace, metadata.name), body });
  }
}

interface RollbackResult {
  /** The release's state afterwards, as a sentence for the user. */
  state: string;
  /** Whether everything that this command created is gone. */
  isClean: boolean;
}

const LEFT: RollbackResult = { state: 'The release is left as it is; see: podtender check', isClean: false };

/**
 * Rolls back a failed upgrade, or uninstalls a failed first install. A release that existed before is never removed.
 */
async function undo(
  { helm, earlier }: Plan,
  kube: Kube,
  { mayUndo, hadHolders }: { mayUndo: boolean; hadHolders: boolean },
): Promise<RollbackResult> {
  const last = (await helm.history()).findLast(({ status }) => status !== 'uninstalled');
  if (last?.revision === earlier?.revision) return { state: 'Nothing was changed', isClean: true };
  if (!mayUndo || (earlier && earlier.lastDeployed === undefined)) return LEFT;
  // Going back would remove the disk-holders, and disks may have been mounted since they started.
  const users = hadHolders ? '' : await podsNeedingHolders(kube, helm.release);
  if (users) return { ...LEFT, state: `Rolling it back would break the mounted disks of ${users}. ${LEFT.state}` };
  await helm.undo(earlier?.lastDeployed);
  if (earlier) return { state: 'The release is back as it was', isClean: true };
  await removeUnboundClaims(kube, helm.release);
  return { state: 'Nothing is left installed', isClean: true };
}

async function applyOrUndo(
  plan: Plan,
  objects: Manifest[],
  options: InstallOptions,
  session: ClusterSession,
): Promise<void> {
  const { helm, earlier } = plan;
  const { kube, signal } = session;
  const { name, namespace } = helm.release;
  // Check again, since the push can take minutes.
  const disks = await checkMountedDisks(kube, objects, helm.release);
  if (disks.status === 'failed') throw new Error(`${disks.message}. ${disks.remedy ?? ''} Nothing was changed`);
  const [alreadyFailing, hadHolders] = await Promise.all([
    failingPods(kube, helm.release),
    hasHolders(kube, helm.release),
  ]);
  const isNew = !(await exists(kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }));
  if (isNew) await kube.send({ method: 'POST', path: pathOf(NAMESPACES), body: namespaceFor(namespace, objects) });
  try {
    warn(`${earlier ? 'upgrading' : 'installing'} the release ${name} in ${namespace}`);
    await helm.apply();
    await untilWorking(helm.release, objects, session, { timeoutMs: options.timeout, alreadyFailing });
  } catch (error) {
    const mayUndo = options.rollback && !signal.aborted;
    const { state, isClean } = await undo(plan, kube, { mayUndo, hadHolders }).catch((failure: unknown) => ({
      state: `It could not be rolled back: ${messageOf(failure)}`,
      isClean: false,
    }));
    if (isNew && isClean) await kube.send({ method: 'DELETE', path: pathOf(NAMESPACES, undefined, namespace) });
    throw new Error(`${messageOf(error)}. ${state}`, { cause: error });
  }
}

export async function install(options: InstallOptions, session: ClusterSession): Promise<void> {
  const plan = await planRelease(options, session);
  const { helm, earlier } = plan;
  const { namespace } = helm.release;
  const image = await chooseImage(helm, options.registry);
  const results = await preChecks(plan, session);
  printResults(results);
  if (hasFailed(results)) throw new Error('the cluster is not ready for podtender, so nothing was pushed or installed');
  if (earlier && /^pending|^uninstalling/.test(earlier.status)) {
    const remedy = helm.commandToUndo(earlier.lastDeployed);
    throw new Error(`the release is ${earlier.status}. If no one else is working on it, run: ${remedy}`);
  }
  await pushAndPin(helm, image, { ...options, signal: session.signal, kube: session.kube }, plan.values);
  const objects = await plan.objects();
  const unchanged = await isIntact(plan, objects, session.kube);
  await (unchanged
    ? untilWorking(helm.release, objects, session, { timeoutMs: options.timeout })
    : applyOrUndo(plan, objects, options, session));
  const state = unchanged
    ? `was already installed in ${namespace}, and nothing was changed`
    : `is installed in ${namespace}`;
  print(
    `\npodtender ${VERSION} ${state}. To see a hung Job finish:\n\n  podtender example fuse-job | kubectl apply -f -`,
  );
}

/** Prints the manifests, without a cluster. The same input gives the same output, which holds no password. */
export async function exportManifests(options: InstallOptions): Promise<void> {
  const signal = interruption();
  const { namespace = DEFAULT_NAME, release: name = DEFAULT_NAME } = options;
  const helm = await Helm.open({ name, namespace }, WITHOUT_CLUSTER, signal);
  helm.startFrom({ nats: { existingSecret: PASSWORDS } });
  helm.addFlags(valueFlags(options));
  await pushAndPin(helm, await chooseImage(helm, options.registry), { ...options, signal });
  const yaml = await helm.template();
  const note = `The pods wait for NATS's passwords, which do not belong in Git. Make them once:\n  podtender nats secret | kubectl create -n ${namespace} -f -`;
  const needsPasswords = yaml.includes(PASSWORDS);
  if (needsPasswords) print(note.replace(/^/gm, '# '));
  print(`---\n${stringify(namespaceFor(namespace, objectsIn(yaml)))}${yaml.trimEnd()}`);
  if (needsPasswords) for (const line of note.split('\n')) warn(line);
}
