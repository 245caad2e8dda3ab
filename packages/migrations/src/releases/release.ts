// Which release and which revision a pod is.
import * as z from 'zod';
import { RELEASE_ID, RELEASES } from '../api/names.ts';

interface Named {
  name: string;
  image?: string | undefined;
}

export interface PodOutline<C extends Named = Named> {
  metadata: {
    labels?: Record<string, string> | undefined;
    annotations?: Record<string, string> | undefined;
    ownerReferences?: { kind: string; name: string; controller?: boolean | undefined }[] | undefined;
  };
  spec: { containers: C[] };
}

/** Containers that webhooks are known to add to pods, sometimes ahead of the application's own. */
const INJECTED =
  /^(istio-(proxy|init|validation)|linkerd-(proxy|init|network-validator)|(init-)?fluid-fuse(-\d+)?|jfs-mount(-.+)?|gke-gcsfuse-(sidecar|metadata-prefetch)|vault-agent(-init)?|daprd)$/;

export function isInjected(container: string): boolean {
  return INJECTED.test(container);
}

/** The container that `spec.container` names; if there is none, the first that is no sidecar. */
export function applicationOf<C extends Named>(
  { metadata, spec }: PodOutline<C>,
  named: string | undefined,
): C | undefined {
  const sidecars = metadata.annotations?.['podtender.io/sidecars']
    ?.split(',')
    .map((entry) => entry.replace(/=.*/, '').trim());
  return (
    spec.containers.find(({ name }) => name === named) ??
    spec.containers.find(({ name }) => !isInjected(name) && !sidecars?.includes(name)) ??
    spec.containers[0]
  );
}

/** The release that the pod's present image gives. */
export function imageReleaseOf(pod: PodOutline, container: string | undefined): string {
  const image = applicationOf(pod, container)?.image ?? '';
  const id = pod.metadata.annotations?.[RELEASE_ID];
  return id ? `${image}#${id}` : image;
}

/** The fields of a Migrator's spec that say what a release is called. */
export interface Naming {
  container?: string | undefined;
  releaseLabel?: string | undefined;
}

export function labelledReleaseOf({ metadata }: PodOutline, { releaseLabel }: Naming = {}): string | undefined {
  return (releaseLabel && metadata.labels?.[releaseLabel]) || undefined;
}

export function releaseOf(pod: PodOutline, naming: Naming | undefined): string {
  return labelledReleaseOf(pod, naming) ?? imageReleaseOf(pod, naming?.container);
}

/** The name of the pod's ReplicaSet or ControllerRevision. Undefined for other pods, where only the release counts. */
export function revisionOf({
  metadata: { labels, ownerReferences },
}: Pick<PodOutline, 'metadata'>): string | undefined {
  const owner = ownerReferences?.find(({ controller }) => controller);
  const hash = labels?.['controller-revision-hash'];
  if (owner?.kind === 'ReplicaSet') return owner.name;
  if (owner?.kind === 'StatefulSet') return hash;
  return hash && owner?.kind === 'DaemonSet' ? `${owner.name}-${hash}` : undefined;
}

const withoutRegistry = (release: string): string => release.replace(/^[^#]*\//, '');

/** Whether a manifest means this release, whose image a webhook may since have moved to a mirror or pinned to a digest. */
export function isWrittenAs(release: string, written: string): boolean {
  const name = withoutRegistry(release);
  return [name, name.replace(/@[^#]+/, '')].includes(withoutRegistry(written));
}

/** The last part of the image's name, without its tag. */
export function repositoryOf(pod: PodOutline, container: string | undefined): string {
  return withoutRegistry(imageReleaseOf(pod, container)).replace(/[:@#].*/, '');
}

const releasesSchema = z.record(z.string(), z.string());

/** What the pod was told to wait for when it was admitted, by the Migrator's name. */
export function awaitedReleases({ metadata }: Pick<PodOutline, 'metadata'>): Map<string, string> {
  const text = metadata.annotations?.[RELEASES];
  try {
    return new Map(text ? Object.entries(releasesSchema.parse(JSON.parse(text))) : []);
  } catch {
    return new Map();
  }
}
