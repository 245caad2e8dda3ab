// Which release a command is about, and with which values. `install` and `check --pre` must agree on both.
import type { Manifest } from '../check/manifests.ts';
import { valueFlags, type ChartOptions } from '../commands/chart-options.ts';
import type { ClusterSession } from '../connect.ts';
import { findRelease, MayNotLook, NotInstalled } from '../release.ts';
import { Helm, objectsIn } from './helm.ts';

export const DEFAULT_NAME = 'podtender';

export interface Plan {
  helm: Helm;
  /** The revision that is deployed, and the values that it was given. */
  deployed: { revision: number; values: Record<string, unknown> } | undefined;
  /** The status of the last revision. */
  status: string | undefined;
  /** Why the release's own values are not known. */
  doubt: unknown;
  objects: () => Promise<Manifest[]>;
}

/** Without `-n` and `--release`, it is the release that the cluster has, so that an upgrade makes no second one. */
export async function planRelease(options: ChartOptions, session: ClusterSession): Promise<Plan> {
  const { kube, cluster, signal } = session;
  const given = options.namespace ?? session.ownNamespace;
  const found = await findRelease(kube, given).catch((error: unknown) => {
    if (error instanceof NotInstalled || error instanceof MayNotLook) return undefined;
    throw error;
  });
  const release = {
    name: options.release ?? found?.name ?? DEFAULT_NAME,
    namespace: given ?? found?.namespace ?? DEFAULT_NAME,
  };
  const helm = await Helm.open(release, cluster, signal);
  helm.addFlags(valueFlags(options));
  let doubt: unknown;
  const history = await helm.history().catch((error: unknown) => void (doubt = error));
  const revision = history?.findLast(({ status }) => status === 'deployed')?.revision;
  const deployed = revision === undefined ? undefined : { revision, values: await helm.valuesOf(revision) };
  if (deployed && !options.resetValues) helm.startFrom(deployed.values);
  return {
    helm,
    deployed,
    status: history?.at(-1)?.status,
    doubt,
    objects: async () => objectsIn(await helm.template()),
  };
}
