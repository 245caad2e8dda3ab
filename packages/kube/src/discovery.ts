import { splitResource } from '@podtender/contracts';
import * as z from 'zod';
import type { Kube } from './client.ts';
import { apiPath, type ResourceType } from './paths.ts';

export interface DiscoveredType extends ResourceType {
  kind: string;
  singular: string;
  shortNames: string[];
  namespaced: boolean;
}

const versionSchema = z.object({ groupVersion: z.string() });
const groupSchema = z.object({ versions: z.array(versionSchema), preferredVersion: versionSchema.optional() });
const resourceListSchema = z.object({
  resources: z.array(
    z.object({
      name: z.string(),
      kind: z.string(),
      singularName: z.string().optional(),
      shortNames: z.array(z.string()).optional(),
      namespaced: z.boolean(),
    }),
  ),
});

async function versionsOf(kube: Kube, group: string, signal?: AbortSignal): Promise<string[]> {
  if (group === '') return ['v1'];
  const found = await kube.get(`/apis/${group}`, groupSchema, signal);
  const versions = [found?.preferredVersion, ...(found?.versions ?? [])];
  return [...new Set(versions.flatMap((version) => version?.groupVersion ?? []))];
}

/** Finds `deployments.apps` in its group's preferred version, or another. Undefined when the cluster lacks it. */
export async function discover(
  kube: Kube,
  resource: string,
  signal?: AbortSignal,
): Promise<DiscoveredType | undefined> {
  const { plural, group } = splitResource(resource);
  for (const apiVersion of await versionsOf(kube, group, signal)) {
    const served = await kube.get(apiPath(apiVersion), resourceListSchema, signal);
    const found = served?.resources.find(({ name }) => name === plural);
    if (!found) continue;
    const { kind, namespaced, shortNames = [] } = found;
    return { apiVersion, plural, kind, namespaced, shortNames, singular: found.singularName || kind.toLowerCase() };
  }
  return undefined;
}
