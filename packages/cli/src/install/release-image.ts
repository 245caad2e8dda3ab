// Pushes the image that a release's values name, and pins the release to it.
import { VERSION } from '@podtender/contracts';
import type { Kube } from '@podtender/kube';
import * as z from 'zod';
import { podsIn } from '../check/manifests.ts';
import type { ImageOptions } from '../commands/image.ts';
import { EXIT, Failure } from '../exit.ts';
import { warn } from '../output.ts';
import { objectsIn, type Helm } from './helm.ts';
import { pushImage } from './image.ts';
import { requireNodeImage } from './node-image.ts';
import { parseReference, type Reference } from './registry.ts';

const earlierSchema = z.object({ builtFrom: z.object({ base: z.string(), platforms: z.string() }) });

/**
 * Applies `--registry`, and returns the image that the values then name. Without the flag they must name a registry.
 */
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

/**
 * Pushes the image and pins its digest. `earlier`, the installed release's values, supplies the default base and
 * platforms.
 */
export async function pushAndPin(
  helm: Helm,
  image: Reference,
  given: ImageOptions & { signal: AbortSignal; kube?: Kube },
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
