// The node services' image needs packages from Debian, which only a build can add. So the user builds it.
import { join } from 'node:path';
import { shellQuote } from '@podtender/async';
import { listed } from '@podtender/diagnosis';
import type { Kube } from '@podtender/kube';
import { podsIn, type Manifest } from '../check/manifests.ts';
import { DIST_DIR } from '../services.ts';
import { imagesOf, platformsIn, runsOn, type PushOptions } from './image.ts';
import { nodesSelectedBy } from './nodes.ts';
import { NoSuchImage, Registries, type Reference } from './registry.ts';

function howToBuild(image: string, platforms: string[]): string {
  const dockerfile = shellQuote(join(DIST_DIR, '..', 'deploy', 'Dockerfile.node'));
  const flags = `--platform ${shellQuote(platforms.join())} -f ${dockerfile}`;
  const [name, context] = [shellQuote(image), shellQuote(DIST_DIR)];
  return [
    'With docker:',
    `  docker buildx build ${flags} -t ${name} --push ${context}`,
    'With buildah or podman:',
    `  buildah build ${flags} --manifest ${name} ${context}`,
    `  buildah manifest push --all ${name} ${shellQuote(`docker://${image}`)}`,
  ].join('\n');
}

/** The platforms of the selected nodes; empty when they are not known. */
async function platformsOfNodes(kube: Kube | undefined, selector: Record<string, string> = {}): Promise<string[]> {
  const nodes = (kube && (await nodesSelectedBy(kube, selector))) ?? [];
  return platformsIn(nodes.flatMap(({ labels }) => labels['kubernetes.io/arch'] ?? []));
}

/**
 * Throws, with build instructions, if the node image is missing or fits no node. One in another registry is unchecked.
 */
export async function requireNodeImage(
  objects: Manifest[],
  { repository }: Reference,
  options: PushOptions & { kube?: Kube },
): Promise<void> {
  const { spec } = podsIn(objects).find(({ kind }) => kind === 'DaemonSet') ?? {};
  const image = spec?.containers[0]?.image;
  if (!image?.startsWith(repository.replace(/[^/]*$/, ''))) return;
  const needed = await platformsOfNodes(options.kube, spec?.nodeSelector);
  const build = howToBuild(image, needed.length > 0 ? needed : platformsIn(options.platform));
  const offered = await imagesOf(image, await Registries.open(options)).catch((error: unknown) => {
    if (!(error instanceof NoSuchImage)) throw error;
    const cause = `mounting disks needs the image ${image}, which has file-system tools and must be built`;
    throw new Error(`${cause}. The registry said: ${error.answer}\n${build}`);
  });
  const missing = needed.filter((platform) => !offered.some((each) => runsOn(each, platform)));
  if (missing.length === 0) return;
  const has = listed(offered.map(({ platform }) => platform)) || 'no Linux platform';
  const mismatch = `the image ${image} is built for ${has}, and does not run on the ${listed(missing)} nodes`;
  // An affinity or a taint may keep the pods off some of the nodes.
  if (missing.length < needed.length) options.progress(`note: ${mismatch}`);
  else throw new Error(`${mismatch}. Build it again.\n${build}`);
}
