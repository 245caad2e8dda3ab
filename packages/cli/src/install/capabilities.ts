// The cluster's version and APIs, for rendering the chart. By default `helm template` assumes Helm's built-in ones.
import type { Kube } from '@podtender/kube';
import * as z from 'zod';

/** The first version that enables native sidecars by default, and can register the plugin that mounts disks. */
export const OLDEST_KUBERNETES = '1.29';

export interface Capabilities {
  kubeVersion: string;
  apiVersions: string[];
}

export const WITHOUT_CLUSTER: Capabilities = { kubeVersion: `${OLDEST_KUBERNETES}.0`, apiVersions: [] };

const groupsSchema = z.object({
  groups: z.array(z.object({ versions: z.array(z.object({ groupVersion: z.string() })) })),
});

export async function readKubeVersion(kube: Kube): Promise<{ version: string; isSupported: boolean }> {
  const { gitVersion } = await kube.read({ path: '/version' }, z.object({ gitVersion: z.string() }));
  const minorOf = (version: string): number => Number(/^v?1\.(\d+)/.exec(version)?.[1] ?? Infinity);
  return { version: gitVersion, isSupported: minorOf(gitVersion) >= minorOf(OLDEST_KUBERNETES) };
}

export async function readCapabilities(kube: Kube): Promise<Capabilities> {
  const [{ version, isSupported }, { groups }] = await Promise.all([
    readKubeVersion(kube),
    kube.read({ path: '/apis' }, groupsSchema),
  ]);
  return {
    // The chart refuses to render for an old cluster, and then no check could run. The `version` check reports it instead.
    kubeVersion: isSupported ? version : WITHOUT_CLUSTER.kubeVersion,
    apiVersions: groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => groupVersion)),
  };
}
