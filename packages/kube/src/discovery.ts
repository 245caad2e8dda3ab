import { splitResource } from '@podtender/contracts';
import * as z from 'zod';
import { unless } from './errors.ts';
import { apiPath, type ResourceType } from './paths.ts';
import type { KubeReads } from './reads.ts';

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

async function versionsOf(kube: KubeReads, group: string, signal?: AbortSignal): Promise<string[]> {
  if (group === '') return ['v1'];
  const found = await kube.get(`/apis/${group}`, groupSchema, signal);
  const versions = [found?.preferredVersion, ...(found?.versions ?? [])];
  return [...new Set(versions.flatMap((version) => version?.groupVersion ?? []))];
}

/** The version's resources, less their subresources. */
async function typesOf(kube: KubeReads, apiVersion: string, signal?: AbortSignal): Promise<DiscoveredType[]> {
  const { resources = [] } = (await kube.get(apiPath(apiVersion), resourceListSchema, signal)) ?? {};
  return resources.flatMap(({ name: plural, kind, namespaced, shortNames = [], singularName }) =>
    plural.includes('/')
      ? []
      : { apiVersion, plural, kind, namespaced, shortNames, singular: singularName || kind.toLowerCase() },
  );
}

/** Finds a kind, in any letter case. Undefined when the cluster lacks it. */
export async function discoverKind(
  kube: KubeReads,
  apiVersion: string,
  kind: string,
  signal?: AbortSignal,
): Promise<DiscoveredType | undefined> {
  return (await typesOf(kube, apiVersion, signal)).find((type) => type.kind.toLowerCase() === kind.toLowerCase());
}

/** Finds `deployments.apps` in its group's preferred version, or another. Undefined when the cluster lacks it. */
export async function discover(
  kube: KubeReads,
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

const groupsSchema = z.object({ groups: z.array(groupSchema) });

/** Finds what kubectl would for `cert`, `Certificate` or `certificates.cert-manager.io`. Undefined when nothing fits. */
export async function discoverBySpelling(
  kube: KubeReads,
  spelling: string,
  signal?: AbortSignal,
): Promise<DiscoveredType | undefined> {
  const { plural: word, group } = splitResource(spelling.toLowerCase());
  const everyGroup = async (): Promise<string[]> => {
    const { groups = [] } = (await kube.get('/apis', groupsSchema, signal)) ?? {};
    return ['v1', ...groups.flatMap(({ preferredVersion }) => preferredVersion?.groupVersion ?? [])];
  };
  const versions = await (group ? versionsOf(kube, group.replace(/^v\d\w*\./, ''), signal) : everyGroup());
  // An aggregated API that is down must not hide the others.
  const lists = await Promise.all(versions.map((each) => unless(typesOf(kube, each, signal), 503)));
  return lists
    .flatMap((types) => types ?? [])
    .find(({ plural, singular, kind, shortNames }) =>
      [plural, singular, kind.toLowerCase(), ...shortNames].includes(word),
    );
}
