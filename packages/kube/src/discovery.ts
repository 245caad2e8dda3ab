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

/** The version's resources, less their subresources. */
async function typesOf(kube: Kube, apiVersion: string, signal?: AbortSignal): Promise<DiscoveredType[]> {
  const { resources = [] } = (await kube.get(apiPath(apiVersion), resourceListSchema, signal)) ?? {};
  return resources.flatMap(({ name: plural, kind, namespaced, shortNames = [], singularName }) =>
    plural.includes('/')
      ? []
      : { apiVersion, plural, kind, namespaced, shortNames, singular: singularName || kind.toLowerCase() },
  );
}

/** Finds a kind, in any letter case. Undefined when the cluster lacks it. */
export async function discoverKind(
  kube: Kube,
  apiVersion: string,
  kind: string,
  signal?: AbortSignal,
): Promise<DiscoveredType | undefined> {
  return (await typesOf(kube, apiVersion, signal)).find((type) => type.kind.toLowerCase() === kind.toLowerCase());
}

/** Finds `deployments.apps` in its group's preferred version, or another. Undefined when the cluster lacks it. */
export async function discover(
  kube: Kube,
  resource: string,
  signal?: AbortSignal,
): Promise<DiscoveredType | undefined> {
  const { plural, group } = splitResource(resource);
  for (const apiVersion of await versionsOf(kube, group, signal)) {
    const found = (await typesOf(kube, apiVersion, signal)).find((type) => type.plural === plural);
    if (found) return found;
  }
  return undefined;
}
