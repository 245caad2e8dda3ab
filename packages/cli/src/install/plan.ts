// Which release a command is about, and with which values. `install` and `check --pre` must agree on both.
import type { Manifest } from '../check/manifests.ts';
import { valueFlags, type ChartOptions } from '../commands/chart-options.ts';
import type { ClusterSession } from '../connect.ts';
import { findRelease, MayNotLook, NotInstalled } from '../release.ts';
import { readCapabilities } from './capabilities.ts';
import { Helm, objectsIn, type ReleaseName } from './helm.ts';

export const DEFAULT_NAME = 'podtender';

export interface Plan {
  helm: Helm;
  /** The release's last revision, if any. Its pods may be running even if no revision has the status `deployed`. */
  earlier: { revision: number; status: string; lastDeployed: number | undefined } | undefined;
  /** The installed release's values, which an upgrade keeps. */
  values: object | undefined;
  /** Why the release's own values are not known. */
  doubt: unknown;
  objects: () => Promise<Manifest[]>;
}

/** Without `-n` and `--release`, uses the installed release, so that an upgrade does not create a second one. */
async function nameOf(options: ChartOptions, { kube, ownNamespace }: ClusterSession): Promise<ReleaseName> {
  const given = options.namespace ?? ownNamespace;
  const found = await findRelease(kube, given).catch((error: unknown) => {
    if (error instanceof NotInstalled || error instanceof MayNotLook) return undefined;
    throw error;
  });
  return {
    name: options.release ?? found?.name ?? DEFAULT_NAME,
    namespace: given ?? found?.namespace ?? DEFAULT_NAME,
  };
}

export async function planRelease(options: ChartOptions, session: ClusterSession): Promise<Plan> {
  const [release, capabilities] = await Promise.all([nameOf(options, session), readCapabilities(session.kube)]);
  const helm = await Helm.open(release, { ...session.cluster, ...capabilities }, session.signal);
  helm.addFlags(valueFlags(options));
  let doubt: unknown;
  const history = await helm.history().catch((error: unknown) => void (doubt = error));
  const last = history?.at(-1);
  const lastDeployed = history?.findLast(({ status }) => status === 'deployed')?.revision;
  const earlier = last && last.status !== 'uninstalled' ? { ...last, lastDeployed } : undefined;
  const values = earlier && !options.resetValues ? await helm.valuesOf(lastDeployed ?? earlier.revision) : undefined;
  if (values) helm.startFrom(values);
  return { helm, earlier, values, doubt, objects: async () => objectsIn(await helm.template()) };
}
