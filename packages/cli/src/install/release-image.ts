// Pushes the image that a release's values name, and pins the release to it.
import { shellQuote } from '@podtender/async';
import { VERSION } from '@podtender/contracts';
import * as z from 'zod';
import { podsIn, type Manifest } from '../check/manifests.ts';
import type { ImageOptions } from '../commands/image.ts';
import { EXIT, Failure } from '../exit.ts';
import { warn } from '../output.ts';
import { DIST_DIR } from '../services.ts';
import { objectsIn, type Helm } from './helm.ts';
import { pushImage } from './image.ts';
import { NoSuchImage, parseReference, Registries, type Reference, type RegistryOptions } from './registry.ts';

const earlierSchema = z.object({ builtFrom: z.object({ base: z.string(), platforms: z.string() }) });

/** Gives the image that the values then name. Without `--registry`, they must have one of their own. */
export async function chooseImage(helm: Helm, registry: string | undefined): Promise<Reference> {
  if (registry) {
    const { repository } = parseReference(`${registry.trim().replace(/\/+$/, '')}/podtender`);
    helm.addFlags([`--set-string=image.registry=${repository.replace(/\/podtender$/, '')}`]);
  }
  const named = podsIn(objectsIn(await helm.template())).find(({ kind }) => kind === 'Deployment')?.spec.containers[0];
  if (named?.image.includes('/')) return parseReference(named.image);
  throw new Failure(
    'name a registry that you can push to and the cluster can pull from, as --registry registry.example.com/team',
    EXIT.usage,
  );
}

/** It needs packages from Debian, which only a build can add. One in another registry is left to the cluster. */
async function requireNodeImage(
  objects: Manifest[],
  { repository }: Reference,
  options: RegistryOptions,
): Promise<void> {
  const image = podsIn(objects).find(({ kind }) => kind === 'DaemonSet')?.spec.containers[0]?.image;
  if (!image?.startsWith(repository.replace(/[^/]*$/, ''))) return;
  await (await Registries.open(options)).run(image, ['digest', image]).catch((error: unknown) => {
    if (!(error instanceof NoSuchImage)) throw error;
    const build = `buildah build -f ${shellQuote(`${DIST_DIR}../deploy/Dockerfile.node`)} -t ${image} ${shellQuote(DIST_DIR)}`;
    throw new Error(
      `mounting disks needs the image ${image}, which has file-system tools and must be built. With buildah, podman or docker:\n  ${build}\n  buildah push ${image}`,
    );
  });
}

/** `earlier` are the installed release's values, which remember a base and platforms that were chosen. */
export async function pushAndPin(
  helm: Helm,
  image: Reference,
  given: ImageOptions & { signal: AbortSignal },
  earlier?: unknown,
): Promise<void> {
  const { builtFrom } = earlierSchema.safeParse(earlier).data ?? {};
  const base = given.base ?? (builtFrom?.base || undefined);
  const platform = given.platform ?? (builtFrom?.platforms ? [builtFrom.platforms] : undefined);
  const options = { ...given, base, platform, progress: warn };
  await requireNodeImage(objectsIn(await helm.template()), image, options);
  const { digest } = await pushImage(`${image.repository}:${image.tag ?? VERSION}`, options);
  const chosen = JSON.stringify({ base: base ?? '', platforms: platform?.join() ?? '' });
  helm.addFlags([`--set-string=image.digest=${digest}`, `--set-json=builtFrom=${chosen}`]);
}
