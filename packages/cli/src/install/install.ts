// Checks, pushes, installs or upgrades, waits, and takes it all back if podtender does not come up.
import { messageOf } from '@podtender/async';
import { claimSchema, VERSION } from '@podtender/contracts';
import { listAll, NAMESPACES, pathOf, PVCS, type Kube } from '@podtender/kube';
import { stringify } from 'yaml';
import { exists, needsPrivilege, type Manifest } from '../check/manifests.ts';
import { preChecks } from '../check/pre-checks.ts';
import { hasFailed, printResults } from '../check/result.ts';
import { valueFlags, type ChartOptions } from '../commands/chart-options.ts';
import type { ImageOptions } from '../commands/image.ts';
import type { ClusterSession } from '../connect.ts';
import { interruption } from '../exit.ts';
import { print, warn } from '../output.ts';
import { Helm, objectsIn, type ReleaseName } from './helm.ts';
import { DEFAULT_NAME, planRelease, type Plan } from './plan.ts';
import { untilWorking } from './proof.ts';
import { chooseImage, pushAndPin } from './release-image.ts';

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

async function isIntact({ helm, earlier }: Plan, objects: Manifest[], kube: Kube): Promise<boolean> {
  if (earlier?.status !== 'deployed' || !(await helm.isUpToDate())) return false;
  return (await Promise.all(objects.map((object) => exists(kube, object)))).every(Boolean);
}

/** Helm leaves NATS's claims. One that never got a volume holds nothing, and would hang the next install too. */
async function removeUnboundClaims(kube: Kube, { name, namespace }: ReleaseName): Promise<void> {
  const labelSelector = `app.kubernetes.io/name=podtender,app.kubernetes.io/instance=${name}`;
  for (const { metadata, spec } of await listAll(kube, { path: pathOf(PVCS, namespace), labelSelector }, (item) =>
    claimSchema.parse(item),
  )) {
    const body = { preconditions: { resourceVersion: metadata.resourceVersion } };
    if (!spec.volumeName) await kube.send({ method: 'DELETE', path: pathOf(PVCS, namespace, metadata.name), body });
  }
}

/** Gives the state that the release is then in. One that was there before is never removed. */
async function undo({ helm, earlier }: Plan, kube: Kube, mayUndo: boolean): Promise<string> {
  const last = (await helm.history()).findLast(({ status }) => status !== 'uninstalled');
  if (last?.revision === earlier?.revision) return 'Nothing was changed';
  if (!mayUndo || (earlier && earlier.lastDeployed === undefined))
    return 'The release is left as it is; see: podtender check';
  await helm.undo(earlier?.lastDeployed);
  if (earlier) return 'The release is back as it was';
  await removeUnboundClaims(kube, helm.release);
  return 'Nothing is left installed';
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
  const isNew = !(await exists(kube, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }));
  if (isNew) await kube.send({ method: 'POST', path: pathOf(NAMESPACES), body: namespaceFor(namespace, objects) });
  try {
    warn(`${earlier ? 'upgrading' : 'installing'} the release ${name} in ${namespace}`);
    await helm.apply();
    await untilWorking(helm.release, objects, session, options.timeout);
  } catch (error) {
    const mayUndo = options.rollback && !signal.aborted;
    const state = await undo(plan, kube, mayUndo).catch(
      (failure: unknown) => `It could not be taken back: ${messageOf(failure)}`,
    );
    if (isNew && state.startsWith('Nothing'))
      await kube.send({ method: 'DELETE', path: pathOf(NAMESPACES, undefined, namespace) });
    throw new Error(`${messageOf(error)}. ${state}`, { cause: error });
  }
}

export async function install(options: InstallOptions, session: ClusterSession): Promise<void> {
  const plan = await planRelease(options, session);
  const { helm, earlier } = plan;
  const { name, namespace } = helm.release;
  const image = await chooseImage(helm, options.registry);
  const results = await preChecks(plan, session);
  printResults(results);
  if (hasFailed(results)) throw new Error('the cluster is not ready for podtender, so nothing was pushed or installed');
  if (earlier && /^pending|^uninstalling/.test(earlier.status)) {
    const remedy = `helm ${earlier.lastDeployed ? 'rollback' : 'uninstall'} -n ${namespace} ${name}`;
    throw new Error(`the release is ${earlier.status}. If no one else is at work on it, run: ${remedy}`);
  }
  await pushAndPin(helm, image, { ...options, signal: session.signal }, plan.values);
  const objects = await plan.objects();
  const unchanged = await isIntact(plan, objects, session.kube);
  await (unchanged
    ? untilWorking(helm.release, objects, session, options.timeout)
    : applyOrUndo(plan, objects, options, session));
  const state = unchanged
    ? `was already installed in ${namespace}, and nothing was changed`
    : `is installed in ${namespace}`;
  print(
    `\npodtender ${VERSION} ${state}. To see a hung Job finish:\n\n  podtender example fuse-job | kubectl apply -f -`,
  );
}

/** Needs no cluster. The same input gives the same text, and it holds no password. */
export async function exportManifests(options: InstallOptions): Promise<void> {
  const signal = interruption();
  const { namespace = DEFAULT_NAME, release: name = DEFAULT_NAME } = options;
  const helm = await Helm.open({ name, namespace }, {}, signal);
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
